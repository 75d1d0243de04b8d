"""Resolving what the user asked for into one checked config, scenario and method."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import torch

from magail.algo import distributed
from magail.algo.config import LEARNER_OPTIONS
from magail.algo.learner import Learner, StateDict, read_model
from magail.algo.magail import MAGAIL
from magail.base.errors import InputError, require
from magail.base.options import flag, read_value
from magail.base.plugins import qualified_name
from magail.base.text import Keyed, keyed
from magail.config.methods import method_of
from magail.config.parts import with_clips
from magail.config.run import PATH_OPTIONS, Config, RunConfig, checked, preset, read_config
from magail.envs.body.file import MODEL_SUFFIXES, is_same_body, read_body, revision_of, stored_body
from magail.envs.body.signature import check_signature
from magail.envs.source import EnvLike, EnvSource, env_name
from magail.envs.tasks.commands import GOALS
from magail.envs.tasks.randomise import Randomisation
from magail.envs.tasks.registry import ROBOT
from magail.envs.teams.source import source_of
from magail.experts.load import as_sources
from magail.policy import Model
from magail.scenarios.base import RunPlan, Scenario
from magail.scenarios.choice import scenario_of

# What a resumed run may change. Its data is compared by hash instead, so the files may move.
ADJUSTABLE = {
    *("steps", "minutes", "patience", "out", "resume"),
    *("threads", "device", "deterministic", "physics", "warp_contacts"),
    *("quiet", "check", "diagnose", "tracker", "keep_every", "eval_every", "save_seconds"),
    *("discriminators", *PATH_OPTIONS),
}
OF_THE_ENV = {"physics", "warp_contacts", "reward", *Randomisation.__dataclass_fields__}
SPEED_ERROR_ENVS = ("CharacterHeading-v0", "HumanoidDirection-v0")
CONTINUED_CLONING = {"rehearse": 30_000, "rehearse_coef": 3.0}
ENDLESS = 2**62  # steps
DAC_BY_DEFAULT = (
    "this env has no preset, so the method is dac, which needs the fewest env steps. Pass "
    "--algo magail for PPO."
)


class Request:
    """What the user asked for, from the keywords of `magail.train`.

    Attributes:
        values: The options that they set, in a config file or directly.
        objects: The Python objects that they gave as `env`, `algo` or `expert`, in place of names.
    """

    def __init__(self, **given: object) -> None:
        options: Keyed = {key: value for key, value in given.items() if value is not None}
        self.objects: Keyed = {}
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


@dataclass(frozen=True, kw_only=True)
class Settings(RunPlan):
    """A checked run, whose data is yet to be read."""

    scenario: Scenario
    steps_done: int = 0  # by the run that is resumed
    ignored: tuple[str, ...] = ()  # a warning for each option that has no effect
    chosen: frozenset[str] = frozenset()  # the options that the user or their method set
    changed: tuple[str, ...] = ()  # those that the user set to another value than the preset's

    @property
    def source(self) -> EnvSource:
        """Makes the env."""
        return self.scenario.source


def resolve(request: Request, saved: StateDict | None = None) -> Settings:
    """Lay the request over its preset, or over the config of the `saved` run that it resumes."""
    resumes = saved is not None
    saved = saved or {}
    stored = saved.get("config", saved)
    given = dict(request.values)
    _gather_body(given)
    if resumes:
        _require_imports(given, stored)
    else:
        _imply_env_and_method(given)

    known = vars(RunConfig()) | stored | given
    scenario = _scenario(request.objects.get("env", known["env"]), known, given, saved)
    if not resumes and "algo" not in given and _suits_dac(scenario, given):
        known["algo"] = "dac"
        scenario = scenario.noting(DAC_BY_DEFAULT)
    method = method_of(request.objects.get("algo", known["algo"]))
    method_options = _take_method_options(method, given, stored.get("method_options", {}))
    given["env"] = scenario.source.name
    given["algo"] = known["algo"] if ":" in known["algo"] else known["algo"].lower()
    if given.get("minutes"):
        given.setdefault("steps", ENDLESS)

    if resumes:
        _refuse_changes(given, stored)
        base = stored
    else:
        base = _preset(scenario.source, method, known["preset"])
        _imply_options(given)
        if given.get("init"):
            model = Model(given["init"], method)
            scenario = _take_shape_of(model, scenario, given)
            given = _cloning_after(model, method, base) | given
        base = base | scenario.fitted_defaults(Config.of(base).flat())
    if "steps" in given:
        given.setdefault("patience", 0)

    config = Config.of(base | given | {"method_options": method_options})
    _check(config, scenario, method, given)
    usual = Config.of(base).flat()
    changed = tuple(key for key in request.values if key in usual and given.get(key) != usual[key])
    return Settings(
        config=config,
        scenario=scenario.configured(config.run),
        method=method,
        expert=request.objects.get("expert", list(config.run.expert)),
        resumes=resumes,
        recorded=saved.get("data", ()),
        steps_done=saved.get("steps", 0),
        ignored=_ignored(request.values, base, config, method),
        chosen=frozenset({*request.values, *method.defaults}),
        changed=changed,
    )


# What the user left unsaid


def _gather_body(given: Keyed) -> None:
    """Bring each way of giving a body to the option `body`."""
    if given.get("env", "").lower().endswith(MODEL_SUFFIXES):
        given["body"] = given.pop("env")
    takes_body = given.get("env", "").lower().startswith(("character", "robot"))
    if takes_body and "body" in given.get("env_kwargs", {}):
        given["env_kwargs"] = dict(given["env_kwargs"])
        given["body"] = str(given["env_kwargs"].pop("body"))


def _imply_env_and_method(given: Keyed) -> None:
    """Let a new run's method or body choose its env, and its env the method."""
    if given.get("discriminators"):
        given.setdefault("algo", "iccgan")
    algo = given.get("algo", "").lower()
    body = given.get("body", "")
    if algo in ("track", "add") or body.lower().endswith(".urdf"):
        given.setdefault("env", "Robot" if body else "Character")
    if body or algo == "iccgan":
        given.setdefault("env", "Character")
    if given.get("env", "").lower() in ("robot", ROBOT.lower()):
        given.setdefault("algo", "track")


def _suits_dac(scenario: Scenario, given: Keyed) -> bool:
    """Whether the env has no preset, and the user has set no option that DAC would ignore."""
    if scenario.has_preset or given.get("preset", "cpu") != "cpu":
        return False
    return not given.keys() & unread_options(method_of("dac"))


def _imply_options(given: Keyed) -> None:
    """Switch off what a new run's preset would set against the user's own options."""
    if "playback_speed" in given:
        given.setdefault("capture_speed", 1.0)
    if given.get("task_weight") == 0:
        given.setdefault("speed_error_coef", 0.0)
        given.setdefault("vary_speed", False)


def _take_shape_of(model: Model, scenario: Scenario, given: Keyed) -> Scenario:
    """For `--init`: set the options that suit that model, and return the env as it knew it."""
    if scenario.source.robot:
        check_signature(scenario.source.robot, model.saved, str(model.path))
    given.setdefault("hold_actions", 1)
    given.setdefault("hidden", model.actors[0].hidden)
    return scenario.narrowed(model.spec.state_dim)


def _cloning_after(model: Model, method: type[Learner], base: Keyed) -> Keyed:
    """For `--init`: PPO's noisy updates would undo a clone, unless the cloning goes on.

    Any other model has learned more than cloning teaches, and cloning would undo that.
    """
    if not (model.is_clone and method.expert_kind == "steps" and "rehearse" in method.options):
        return {"rehearse": 0}
    return {} if base.get("rehearse_coef") else dict(CONTINUED_CLONING)


def _preset(source: EnvSource, method: type[Learner], size: str) -> Keyed:
    return preset(source.preset_name, method.preset_sections.split(), size, method.defaults)


def _take_method_options(method: type[Learner], given: Keyed, stored: Keyed) -> Keyed:
    """Take the options that the method declares out of `given`, and add the rest of them."""
    own = keyed(given.pop("method_options", {}), method.declared, "--method-options")
    own |= {name: given.pop(name) for name in method.declared if name in given}
    own = {name: read_value(method.declared[name], value) for name, value in own.items()}
    _refuse_changes(own, stored)
    usual = {name: method.defaults.get(name, one.default) for name, one in method.declared.items()}
    return usual | stored | own


# The env


def _scenario(env: EnvLike, known: Keyed, given: Keyed, saved: StateDict) -> Scenario:
    scenario = scenario_of(_source(env, known, given.get("body"), saved)).restored(saved)
    if "spec" in saved:
        return scenario.narrowed(saved["spec"]["state_dim"])
    return scenario


def _source(env: EnvLike, known: Keyed, body_path: str | None, saved: StateDict) -> EnvSource:
    embedded = stored_body(saved) if saved.get("env_id") in GOALS else saved.get("body")
    if not (body_path or embedded):
        return source_of(env, known.get("env_kwargs"))
    name = env_name(env)
    if name not in (*GOALS, ROBOT):
        raise InputError(
            f"--body is for Robot and the Character envs, not {name}. Use --env Robot or Character."
        )
    if saved and body_path and not (embedded and is_same_body(body_path, embedded)):
        raise InputError("The run to resume has another body. Leave --body out: it holds its own.")
    body: object = embedded or body_path
    if known["init"] and not saved:  # that model's policy must meet the gains that it knows
        body = read_body(body, revision_of(read_model(Path(known["init"]))))
    rate = {"control_rate": known["control_rate"]} if name == ROBOT else {}
    return EnvSource(env, rate | known.get("env_kwargs", {}) | {"body": body})


# Resuming


def _require_imports(given: Keyed, stored: Keyed) -> None:
    for key in ("env", "algo"):
        if ":" in stored[key] and key not in given:
            raise InputError(
                f"This run used {flag(key)} {stored[key]}, and a checkpoint never causes an "
                "import. Pass that option again."
            )


def _refuse_changes(given: Keyed, stored: Keyed) -> None:
    if "discriminators" in given and _without_clips(given) != _without_clips(stored):
        raise InputError("The run to resume has other discriminators. Start a new one with --init.")
    for key in sorted((given.keys() & stored.keys()) - ADJUSTABLE):
        if given[key] != stored[key]:
            raise InputError(
                f"The run to resume has {flag(key)} {stored[key]}, not {given[key]}. Leave that "
                "option out, or start a new run from its model with --init."
            )


def _without_clips(options: Keyed) -> Keyed:
    return with_clips(options.get("discriminators", {}), lambda _: "")


# Checks


def unread_options(method: type[Learner]) -> frozenset[str]:
    """The options that make no difference to a run of this method."""
    unread = LEARNER_OPTIONS - method.options - {"method_options"}
    return unread if method.uses_env else unread | OF_THE_ENV


def _ignored(given: Keyed, base: Keyed, config: Config, method: type[Learner]) -> tuple[str, ...]:
    """A warning for each option that the user changed and the method does not read."""
    unread = unread_options(method)
    usual = Config.of(base).flat()
    changed = [key for key in given if key in unread and given[key] != usual[key]]
    algo = config.run.algo
    return tuple(f"{algo} has no use for {flag(key)}, and ignores it." for key in changed)


def _check(config: Config, scenario: Scenario, method: type[Learner], given: Keyed) -> None:
    run = config.run
    _check_device(run.device)
    if run.tracker != "none" and not find_spec(run.tracker):  # importing it takes seconds
        require(run.tracker, run.tracker, f"--tracker {run.tracker}")
    scenario.check(config, method)
    _check_method(config, scenario.source, method)
    _check_env_options(config, scenario.source, method)
    method.check(scenario.source.spec, config.disc, given)


def _check_method(config: Config, source: EnvSource, method: type[Learner]) -> None:
    run = config.run
    ppo = config.ppo
    if method.acts_on_expert_states and source.spec.goal_dim:
        raise InputError(
            f"--algo {run.algo} runs the policy on the expert's states, and those lack the goal "
            f"of {source.spec.id}. Use --algo amp."
        )
    if method.acts_on_expert_states and (ppo.history > 1 or ppo.gru or ppo.observe == "links"):
        raise InputError(
            f"--algo {run.algo} runs the policy on single expert states, so it cannot have "
            "--history, --gru or --observe links. Leave them out."
        )
    if method.needs_actions and run.expert_actions == "ignore":
        raise InputError(
            f"--algo {run.algo} needs the expert's actions, so --expert-actions cannot be ignore. "
            "Use --algo dac or magail to learn from states alone."
        )
    if run.preset == "paper" and not issubclass(method, MAGAIL):
        raise InputError(f"--preset paper is for magail, gail, airl and amp, not {run.algo}.")
    if "discriminators" not in method.options and (run.discriminators or run.preset == "published"):
        option = "discriminators" if run.discriminators else "--preset"
        raise InputError(f"{run.algo} has no use for {option}. Use --algo iccgan.")


def _check_env_options(config: Config, source: EnvSource, method: type[Learner]) -> None:
    """Refuse an option that needs something which this env lacks."""
    run = config.run
    spec = source.spec
    if config.ppo.expert_start_prob and not spec.settable:
        raise InputError(f"{spec.id} cannot start from a given state. Use --expert-start-prob 0.")
    if config.disc.disc_speed_gain != 1 and not spec.position_dim:
        raise InputError(f"--disc-speed-gain is for the batched MuJoCo envs, not {spec.id}.")
    values = config.flat()
    for key in Randomisation.__dataclass_fields__:
        if values[key] and not spec.settable:
            raise InputError(f"{flag(key)} is for the batched MuJoCo envs, not {spec.id}.")
    if run.speed_error_coef and source.name not in SPEED_ERROR_ENVS:
        raise InputError("--speed-error-coef is for CharacterHeading and HumanoidDirection.")
    if run.cadence_coef and (method.expert_kind == "reference" or source.rig is None):
        raise InputError("--cadence-coef is for a body with legs that tracks no clip.")
    if run.vary_speed and (source.speeds is None or method.expert_kind == "parts"):
        raise InputError(
            "--vary-speed is for an env that commands a speed, and not for ICCGAN, whose "
            "discriminators have a `playback_speed`. Leave it out."
        )
    if run.action_delay > spec.dt * (1 + 1e-6):
        raise InputError(f"--action-delay may be one step at most, which is {spec.dt:g} s here.")


def _check_device(name: str) -> None:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"--device must be cpu, cuda or cuda:N, but got {name!r}.")
    if device.type == "cpu":
        return
    local_rank, local_ranks = distributed.local_rank_and_size()
    gpus = torch.cuda.device_count()
    if device.index is not None and local_ranks > 1 and gpus > 1:
        raise InputError(
            f"--device {name} would put all of this machine's ranks on one GPU. Use --device cuda, "
            "which gives each its own."
        )
    index = local_rank if device.index is None else device.index
    if index >= gpus:
        raise InputError(
            f"--device {name} needs a CUDA GPU with the index {index}, and this torch finds "
            f"{gpus}. Use --device cpu, or install a CUDA build of torch."
        )
