"""Resolving what the user asked for into one checked config, env and method."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from magail.algo import distributed
from magail.algo.config import DISC_OPTIONS, PPO_OPTIONS
from magail.algo.learner import Learner
from magail.base.errors import InputError, require
from magail.base.options import flag, read_value
from magail.base.plugins import qualified_name
from magail.base.text import keyed
from magail.config.methods import method_of
from magail.config.parts import with_clips
from magail.config.run import PATH_OPTIONS, Config, RunConfig, checked, preset, read_config
from magail.envs.body.file import MODEL_SUFFIXES, is_same_body, stored_body
from magail.envs.source import EnvSource, env_name
from magail.envs.tasks.goals import GOALS
from magail.envs.tasks.randomise import Randomisation
from magail.envs.tasks.registry import CHARACTER, ROBOT
from magail.envs.teams.scene import Scene
from magail.envs.teams.source import CrowdSource, TeamSource, source_of
from magail.experts.load import as_sources
from magail.policy import Model
from magail.training.teams import check_team_options

# What a resumed run may change. Its data is compared by hash instead, so the files may move.
ADJUSTABLE = {"steps", "minutes", "threads", "device", "deterministic", "out", "resume", "quiet"}
ADJUSTABLE |= {"physics", "warp_contacts", "check", "diagnose", "discriminators", *PATH_OPTIONS}
ADJUSTABLE |= {"keep_every", "eval_every", "save_seconds", "patience", "tracker"}
OF_THE_ENV = {"physics", "warp_contacts", "reward", *Randomisation.__dataclass_fields__}
ENDLESS = 2**62


class Request:
    """The options that the user set, and the Python objects given in place of names."""

    def __init__(self, **options: Any) -> None:
        options = {key: value for key, value in options.items() if value is not None}
        self.objects: dict[str, Any] = {}
        for key in ("env", "algo"):
            if key in options and not isinstance(options[key], str | Path):
                self.objects[key] = options[key]
                options[key] = qualified_name(options[key])
        if "expert" in options:
            sources = as_sources(options.pop("expert"))
            if all(isinstance(one, str | Path) for one in sources):
                options["expert"] = sources
            else:
                self.objects["expert"] = sources
        file = options.pop("config", None)
        method = self.objects.get("algo", options.get("algo"))
        self.values = read_config(Path(file), method) if file else {}
        self.values |= checked(options, "options", 0, method or self.values.get("algo"))


@dataclass(frozen=True)
class Settings:
    config: Config
    source: EnvSource
    method: type[Learner]
    expert: list[Any]  # paths, or data in memory
    steps_done: int = 0  # by the run that is resumed
    ignored: tuple[str, ...] = ()  # a warning for each option that has no effect
    recorded: Sequence[dict[str, str]] = ()  # the data of the run that is resumed
    resumes: bool = False
    chosen: frozenset[str] = frozenset()  # the options that the user or their method set


def resolve(request: Request, saved: dict[str, Any] | None = None) -> Settings:
    """Lay the request over its preset, or over the config of the `saved` run that it resumes."""
    given, stored = dict(request.values), saved and saved.get("config", saved)
    _name_body(given, stored is None)
    for key in ("env", "algo"):
        if stored and ":" in stored[key] and key not in given:
            raise InputError(
                f"This run used {flag(key)} {stored[key]}, and a checkpoint never causes an "
                "import. Pass that option again."
            )
    known: dict[str, Any] = vars(RunConfig()) | (stored or {}) | given
    source = _source(request.objects.get("env", known["env"]), known, given, saved)
    if saved and "spec" in saved:
        source = source.narrowed(saved["spec"]["state_dim"])
    method = method_of(request.objects.get("algo", known["algo"]))
    own = _method_options(method, given, (stored or {}).get("method_options", {}))
    given.pop("method_options", None)
    given["env"] = source.name
    given["algo"] = known["algo"] if ":" in known["algo"] else known["algo"].lower()
    if given.get("minutes") and "steps" not in given:
        given["steps"] = ENDLESS
    if stored is not None:
        _refuse_changes(given, stored)
    base = stored or _preset(source, method, known["preset"])
    if stored is None and "playback_speed" in given:
        given.setdefault("capture_speed", 1.0)
    if stored is None and given.get("task_weight") == 0:
        given.setdefault("speed_error_coef", 0.0)
        given.setdefault("vary_speed", False)
    if stored is None and given.get("init"):
        given["rehearse"] = 0  # it would undo what that model knows
        given.setdefault("hold_actions", 1)
        given.setdefault("hidden", (model := Model(given["init"], method)).actors[0].hidden)
        source = source.narrowed(model.spec.state_dim)
    if "steps" in given:
        given.setdefault("patience", 0)
    if source.robot and "action_delay" not in given:
        base["action_delay"] = min(base["action_delay"], source.spec.dt)
    config = Config.of(base | given | {"method_options": own})
    _check(config, source, method, given)
    if isinstance(source, TeamSource):
        source = source.arranged(
            config.run.teams, config.run.share_policy, config.run.central_critic
        )
    expert = request.objects.get("expert", list(config.run.expert))
    ignored = tuple(_ignored(request.values, base, config, method))
    done, recorded = (saved.get("steps", 0), saved.get("data", ())) if saved else (0, ())
    resumes = saved is not None
    chosen = frozenset({*request.values, *method.defaults})
    return Settings(config, source, method, expert, done, ignored, recorded, resumes, chosen)


def _preset(source: EnvSource, method: type[Learner], size: str) -> dict[str, Any]:
    return preset(source.preset_name, method.preset_sections.split(), size, method.defaults)


def unread_options(method: type[Learner]) -> frozenset[str]:
    unread = (PPO_OPTIONS | DISC_OPTIONS) - method.options - {"method_options"}
    return unread if method.uses_env else unread | OF_THE_ENV


def _ignored(
    given: dict[str, Any], base: dict[str, Any], config: Config, method: type[Learner]
) -> list[str]:
    """A warning for each option that the user changed and the method does not read."""
    unread, usual = unread_options(method), Config.of(base).flat()
    changed = [key for key in given if key in unread and given[key] != usual[key]]
    return [f"{config.run.algo} has no use for {flag(key)}, and ignores it." for key in changed]


def _name_body(given: dict[str, Any], fresh: bool) -> None:
    """Bring each way of giving a body to `body`, and let a method or a body choose the env."""
    if given.get("env", "").lower().endswith(MODEL_SUFFIXES):
        given["body"] = given.pop("env")
    has_body = given.get("env", "").lower().startswith(("character", "robot"))
    if has_body and "body" in given.get("env_kwargs", {}):
        given["env_kwargs"] = dict(given["env_kwargs"])
        given["body"] = str(given["env_kwargs"].pop("body"))
    if fresh and given.get("discriminators"):
        given.setdefault("algo", "iccgan")
    tracks = given.get("algo", "").lower() in ("track", "add")
    if fresh and (tracks or given.get("body", "").lower().endswith(".urdf")):
        given.setdefault("env", "Robot" if given.get("body") else "Character")
    if fresh and given.get("env", "").lower() in ("robot", ROBOT.lower()):
        given.setdefault("algo", "track")
    if fresh and (given.get("body") or given.get("algo", "").lower() == "iccgan"):
        given.setdefault("env", "Character")


def _source(
    env: Any, known: dict[str, Any], given: dict[str, Any], saved: dict[str, Any] | None
) -> EnvSource:
    embedded = None
    if saved:
        embedded = stored_body(saved) if saved.get("env_id") in GOALS else saved.get("body")
    body = given.get("body") or embedded
    if not body:
        source = source_of(env, known.get("env_kwargs"))
        if saved and isinstance(source, CrowdSource) and "scene" in saved:
            source.scene = Scene.from_dict(saved["scene"])
        return source
    name = env_name(env)
    if name not in (*GOALS, ROBOT):
        raise InputError(
            f"--body is for Robot and the Character envs, not {name}. Use --env Robot or Character."
        )
    if saved and given.get("body"):
        if not (embedded and is_same_body(given["body"], embedded)):
            raise InputError(
                "The run to resume has another body. Leave --body out: it holds its own."
            )
        body = embedded  # as it was read then
    rate = {"control_rate": known["control_rate"]} if name == ROBOT else {}
    return EnvSource(env, rate | known.get("env_kwargs", {}) | {"body": body})


def _method_options(
    method: type[Learner], given: dict[str, Any], stored: dict[str, Any]
) -> dict[str, Any]:
    """Takes the options that the method declares out of `given`, and adds the rest of them."""
    own = keyed(given.get("method_options", {}), method.declared, "--method-options")
    own |= {name: given.pop(name) for name in method.declared if name in given}
    own = {name: read_value(method.declared[name], value) for name, value in own.items()}
    _refuse_changes(own, stored)
    usual = {name: method.defaults.get(name, one.default) for name, one in method.declared.items()}
    return usual | stored | own


def _refuse_changes(given: dict[str, Any], stored: dict[str, Any]) -> None:
    if "discriminators" in given:
        both = (each.get("discriminators", {}) for each in (given, stored))
        ours, theirs = (with_clips(parts, lambda _: "") for parts in both)
        if ours != theirs:
            raise InputError(
                "The run to resume has other discriminators. Start a new one with --init."
            )
    for key in sorted((given.keys() & stored.keys()) - ADJUSTABLE):
        if given[key] != stored[key]:
            raise InputError(
                f"The run to resume has {flag(key)} {stored[key]}, not {given[key]}. Leave that "
                "option out, or start a new run from its model with --init."
            )


def _check(config: Config, source: EnvSource, method: type[Learner], given: dict[str, Any]) -> None:
    run, spec = config.run, source.spec
    _check_device(run.device)
    if run.tracker != "none" and not find_spec(run.tracker):  # importing it takes seconds
        require(run.tracker, run.tracker, f"--tracker {run.tracker}")
    if config.ppo.expert_start_prob and not spec.settable:
        raise InputError(f"{spec.id} cannot start from a given state. Use --expert-start-prob 0.")
    if config.disc.disc_speed_gain != 1 and not spec.position_dim:
        raise InputError(f"--disc-speed-gain is for the batched MuJoCo envs, not {spec.id}.")
    if spec.goal_dim and method.acts_on_expert_states:
        raise InputError(
            f"--algo {run.algo} runs the policy on the expert's states, and those lack the goal "
            f"of {spec.id}. Use --algo amp."
        )
    check_team_options(config, source, method)
    _check_policy(config, source, method)
    _check_task(config, source, method)
    if "discriminators" not in method.options and (run.discriminators or run.preset != "cpu"):
        option = "discriminators" if run.discriminators else "--preset"
        raise InputError(f"{run.algo} has no use for {option}. Use --algo iccgan.")
    method.check(spec, config.disc, given)


def _check_task(config: Config, source: EnvSource, method: type[Learner]) -> None:
    run, spec = config.run, source.spec
    tracks = method.expert_kind == "reference"
    if tracks and source.name not in (CHARACTER, ROBOT):
        raise InputError(f"--algo {run.algo} is for --env Character or Robot, not {spec.id}.")
    if source.robot and (method.expert_kind == "parts" or method.acts_on_expert_states):
        raise InputError(f"--algo {run.algo} cannot drive a Robot. Use track, add, amp or ppo.")
    ppo = config.ppo
    if (source.robot or tracks) and (ppo.history > 1 or ppo.gru):
        whose = "A Robot's" if source.robot else "A tracking"
        raise InputError(f"{whose} policy has no --history or --gru. Leave them out.")
    if source.robot is None and run.control_rate != RunConfig.control_rate:
        raise InputError(f"--control-rate is for --env Robot: {spec.id} has its own. Leave it out.")
    for key in Randomisation.__dataclass_fields__:
        if getattr(run, key) and not spec.settable:
            raise InputError(f"{flag(key)} is for the batched MuJoCo envs, not {spec.id}.")
    if run.speed_error_coef and source.name not in ("CharacterHeading-v0", "HumanoidDirection-v0"):
        raise InputError("--speed-error-coef is for CharacterHeading and HumanoidDirection.")
    if run.cadence_coef and (tracks or source.rig is None):
        raise InputError("--cadence-coef is for a body with legs that tracks no clip.")
    if run.vary_speed and (source.speeds is None or method.expert_kind == "parts"):
        raise InputError(
            "--vary-speed is for an env that commands a speed, and not for ICCGAN, whose "
            "discriminators have a `playback_speed`. Leave it out."
        )
    if run.action_delay > spec.dt * (1 + 1e-6):
        raise InputError(f"--action-delay may be one step at most, which is {spec.dt:g} s here.")


def _check_policy(config: Config, source: EnvSource, method: type[Learner]) -> None:
    ppo = config.ppo
    if source.character is None and ppo.observe == "links":
        raise InputError(
            f"--observe links is for the Character envs, not {source.name}. Leave it out."
        )
    if ppo.rehearse and not (source.spec.settable or isinstance(source, TeamSource)):
        raise InputError(f"--rehearse is for the batched envs, not {source.name}. Leave it out.")
    if (ppo.history > 1 or ppo.gru or ppo.observe == "links") and method.acts_on_expert_states:
        raise InputError(
            f"--algo {config.run.algo} runs the policy on single expert states, so it cannot have "
            "--history, --gru or --observe links. Leave them out."
        )


def _check_device(name: str) -> None:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"--device must be cpu, cuda or cuda:N, but got {name!r}.")
    index = distributed.local_rank_and_size()[0] if device.index is None else device.index
    shared = distributed.local_rank_and_size()[1] > 1 and torch.cuda.device_count() > 1
    if device.type == "cuda" and device.index is not None and shared:
        raise InputError(
            f"--device {name} would put all of this machine's ranks on one GPU. Use --device cuda, "
            "which gives each its own."
        )
    if device.type == "cuda" and index >= torch.cuda.device_count():
        raise InputError(
            f"--device {name} needs a CUDA GPU with the index {index}, and this torch finds "
            f"{torch.cuda.device_count()}. Use --device cpu, or install a CUDA build of torch."
        )
