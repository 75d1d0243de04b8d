"""A run's options, and their layers: defaults, the preset, a config file, then flags."""

import dataclasses
import functools
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from magail.algo.config import DiscConfig, PPOConfig
from magail.base import limits, text
from magail.base.errors import InputError
from magail.base.migrations import current_env_name, upgraded
from magail.base.options import Options, option, read_value
from magail.config.methods import declared_by
from magail.config.parts import with_clips

CONFIG_VERSION = 1


@dataclass(frozen=True)
class RunConfig(Options):
    """What to train, for how long, and where."""

    env: str = option("Humanoid", "A short name, a Gymnasium id, module:Id or module:factory.")
    env_kwargs: dict[str, Any] = option({}, "Keyword arguments of the env, as JSON.")
    body: str = option("", "An MJCF, a URDF or a body config, for Robot or a Character env.")
    algo: str = option(
        "magail", "magail, ppo, gail, airl, bc, amp, iccgan, track, add, module:Class."
    )
    preset: str = option("cpu", "ICCGAN's size.", choices=("cpu", "published"))
    discriminators: dict[str, Any] = option({}, "ICCGAN: the links and clips of each, by name.")
    expert: tuple[str, ...] = option((), "Files, folders or clip lists; by default the env's own.")
    expert_episodes: int = option(0, "Use only the first N episodes; 0 is all.", low=0)
    expert_actions: str = option(
        "auto",
        "The recorded actions' units: the env's, or [-1, 1].",
        choices=("auto", "env", "unit"),
    )
    mapping: str = option("", "A YAML file naming the joints of an unknown skeleton.")
    mirror: bool = option(False, "Also learn from the clips' left-right mirror images.")
    playback_speed: float = option(1.0, "Play the clips this many times as fast.", low=0.1, high=10)
    capture_speed: float = option(1.0, "The same, for retargeted clips alone.", low=0.1, high=10)
    skip_bad: bool = option(False, "Go on without the files that cannot be used.")
    steps: int = option(1_000_000, "Env steps in all, those before a resume included.", low=1)
    minutes: float = option(0.0, "Stop after this much training time; 0 is no limit.", low=0)
    physics: str = option(
        "fast", "Cheaper steps, the env's own, or MuJoCo Warp.", choices=("fast", "exact", "warp")
    )
    warp_contacts: int = option(
        32, "Contacts that Warp has room for, in each env.", low=1, high=limits.CONTACTS
    )
    device: str = option("cpu", "Where the networks run: cpu, cuda or cuda:N.")
    deterministic: bool = option(False, "Use only deterministic CUDA kernels.")
    threads: int = option(
        0, "Threads for physics and torch; 0 is every usable core.", low=0, high=limits.THREADS
    )
    out: str = option("", "The run folder; by default a new one under runs/.")
    resume: bool = option(False, "Continue the run in --out, if there is one.")
    init: str = option("", "Start from this model's policy.")
    reward: str = option("", "Learn from this AIRL model's reward in place of the env's.")
    select: str = option(
        "auto",
        "Which policy becomes model.pth; auto is return, or imitation with --task-weight 0.",
        choices=("auto", "return", "imitation", "success", "last"),
    )
    eval_every: int = option(50_000, "Env steps between evaluations.", low=1)
    eval_episodes: int = option(10, "Episodes in each evaluation.", low=1, high=limits.EPISODES)
    confirm_episodes: int = option(
        0, "More episodes, played if it looks the best so far.", low=0, high=limits.EPISODES
    )
    keep_every: int = option(0, "Also keep a model every N steps; 0 is never.", low=0)
    save_seconds: float = option(20.0, "Seconds between saves of last.pth.", low=0)
    check: str = option(
        "warn", "What faults in the expert's data lead to.", choices=("warn", "strict", "off")
    )
    diagnose: bool = option(True, "Watch the run for the ways in which it can fail.")
    quiet: bool = option(False, "Print no progress.")
    trial_episodes: int = option(
        0, "Short episodes that count a would-be best model's falls.", low=0, high=limits.ENVS
    )
    trial_steps: int = option(300, "The env steps of each.", low=1)
    patience: int = option(
        0, "Stop after this many steps with no better model; 0, or --steps alone, is never.", low=0
    )
    control_rate: float = option(50.0, "Robot: actions a second.", low=1, high=10_000)
    clip_fps: float = option(
        0.0, "Frames a second of clips and tracks that do not state it.", low=0, high=10_000
    )
    random_friction: float = option(
        0.0, "Each env's friction differs by up to this share.", low=0, high=0.99
    )
    random_mass: float = option(0.0, "Likewise each link's mass.", low=0, high=0.99)
    random_gains: float = option(0.0, "Likewise each actuator's gains.", low=0, high=0.99)
    random_com: float = option(
        0.0, "The trunk's centre of mass, by up to these metres.", low=0, high=1
    )
    random_joint_zero: float = option(
        0.0, "Each encoder's zero, by up to these radians.", low=0, high=1
    )
    sensor_noise: float = option(
        0.0, "On observations; 1 is that of a real robot.", low=0, high=100
    )
    action_delay: float = option(
        0.0, "Seconds, up to one step, by which actions come late.", low=0, high=1
    )
    action_rate_coef: float = option(0.0, "Penalty on the mean squared change of action.", low=0)
    joint_limit_coef: float = option(0.0, "Penalty on each radian at a joint's limit.", low=0)
    tracker: str = option(
        "none", "Also send the config, log, video and model.", choices=("none", "wandb", "mlflow")
    )
    teams: dict[str, Any] = option({}, 'Agents that share a policy: {"red": ["red_*"]}.')
    share_policy: bool = option(True, "Other agents share one if their spaces are alike.")
    central_disc: bool = option(False, "One discriminator on all agents, not one for each team.")
    central_critic: bool = option(False, "Each team's critic sees all agents' observations.")
    max_agents: int = option(
        0, "Of a team in one env at once; by default all that it lists.", low=0, high=limits.ENVS
    )
    symmetries: bool = option(False, "Teams: find and use those of the expert's steps.")
    vary_speed: bool = option(False, "Also learn from copies of the clips at the commanded speeds.")
    speed_error_coef: float = option(0.0, "Penalty on being off the commanded velocity.", low=0)
    cadence_coef: float = option(0.0, "Penalty on steps that are quicker than the clips'.", low=0)


SECTIONS: tuple[type[Options], ...] = (RunConfig, PPOConfig, DiscConfig)
FIELDS = {field.name: field for section in SECTIONS for field in dataclasses.fields(section)}
KNOWN = {*FIELDS, "version"}
WRITTEN_BY_RUNS = {"algo", "env_kwargs", "lr_actor_max", "disc_score_reg", "save_seconds", "quiet"}
TEAM_OPTIONS = (
    "teams",
    "share_policy",
    "central_disc",
    "central_critic",
    "max_agents",
    "symmetries",
)
PATH_OPTIONS = ("expert", "init", "reward", "mapping", "body")


@dataclass(frozen=True)
class Config:
    run: RunConfig
    ppo: PPOConfig
    disc: DiscConfig

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Config":
        return cls(RunConfig.pick(values), PPOConfig.pick(values), DiscConfig.pick(values))

    def flat(self) -> dict[str, Any]:
        return {key: value for part in vars(self).values() for key, value in vars(part).items()}

    def to_yaml(self) -> str:
        """A file that `--config` reads back to the same run, in another folder."""
        values = {k: v for k, v in self.flat().items() if k not in ("out", "resume")}
        plain = json.loads(json.dumps({"version": CONFIG_VERSION} | values, default=repr))
        return yaml.safe_dump(plain, sort_keys=False, default_flow_style=None)


def fields_with(*methods: Any) -> dict[str, dataclasses.Field[Any]]:
    """Every option, with those that users' classes among `methods` declare."""
    return FIELDS | declared_by(methods, FIELDS)


def checked(values: Any, where: str, version: int = 0, *methods: Any) -> dict[str, Any]:
    """Known options under their own names and types, those that `methods` declare among them."""
    fields = fields_with(*methods)
    named = text.keyed(values, fields, where, version)
    try:
        read = {name: read_value(fields[name], value) for name, value in named.items()}
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    for key in read.keys() & {*PATH_OPTIONS, "out", "env"}:
        one, expand = isinstance(read[key], str), os.path.expanduser
        read[key] = expand(read[key]) if one else tuple(map(expand, read[key]))
    return read


def read_config(path: Path, method: Any = None) -> dict[str, Any]:
    """The options in a YAML, JSON or TOML file. `method` takes the place of the file's own."""
    return file_options(
        content := text.read_yaml(path), path, method or text.entry(content, "algo")
    )


def file_options(content: Any, path: Path, *methods: Any) -> dict[str, Any]:
    """The options that were read from `path`. Paths among them may be relative to it."""
    if isinstance(content, dict):  # an option without a value is not set
        content = {key: value for key, value in content.items() if value is not None}
    # A user's class is imported only if the file has a key that could be that class's option.
    plain = isinstance(content, dict) and all(text.option_name(key) in KNOWN for key in content)
    values = checked(content, str(path), CONFIG_VERSION, *() if plain else methods)
    values |= options_of_its_release(values)
    if "env" in values:
        values["env"] = current_env_name(values["env"])
    beside = functools.partial(found_beside, path)
    for key in values.keys() & PATH_OPTIONS:
        value = values[key]
        values[key] = beside(value) if isinstance(value, str) else tuple(map(beside, value))
    if values.get("env", "").lower().endswith((".xml", ".urdf")):
        values["env"] = beside(values["env"])
    if "discriminators" in values:
        values["discriminators"] = with_clips(values["discriminators"], beside)
    return values


def options_of_its_release(values: Mapping[str, Any]) -> dict[str, Any]:
    """A run's own file has every option of its release, and must still describe that run."""
    if not values.keys() >= WRITTEN_BY_RUNS or "optimizer" in values:
        return {}
    whole = upgraded(dict(values), str(values["algo"]).lower().endswith("iccgan"))
    return {key: value for key, value in whole.items() if values.get(key) != value}


def found_beside(file: Path, name: str) -> str:
    found = file.parent / text.typed_path(name)
    return str(found) if name and os.path.exists(found) else name


def preset(
    env_id: str, lineage: list[str], size: str = "cpu", defaults: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The settings for an env and a method.

    `lineage` names the sections of the method's bases, then its own, which apply over `defaults`.
    """
    table = yaml.safe_load((resources.files(__package__) / "presets.yaml").read_bytes())
    values: dict[str, Any] = {}
    for method in ("all", *lineage):
        values |= (defaults or {}) if method in lineage[-1:] else {}
        for env in ("any", env_id):
            values |= table.get(env, {}).get(method, {})
    if size != "cpu":
        values |= {**(defaults or {}), **table[size]["all"], **table[size].get(env_id, {})}
    return values
