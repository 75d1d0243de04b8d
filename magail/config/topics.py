"""The options that the application reads, one dataclass a topic.

Those that the learners read are in `magail.algo.config`.
"""

from dataclasses import dataclass

from magail.base import limits
from magail.base.options import Options, option
from magail.base.text import Keyed


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """What to train, for how long, and where."""

    env: str = option(
        "Humanoid",
        "The env: a short name such as Hopper, a Gymnasium id, module:Id or module:factory.",
    )
    env_kwargs: Keyed = option({}, "Keyword arguments of the env, as JSON.")
    body: str = option(
        "", "The body of a Robot or Character env: an MJCF file, a URDF file or a body config."
    )
    control_rate: float = option(50.0, "Actions per second of a Robot env.", low=1, high=10_000)
    algo: str = option(
        "magail",
        "The method: magail, ppo, gail, airl, dac, bc, amp, iccgan, track, add, or your own "
        "module:Class. The default is dac in an env that has no preset, and else magail.",
    )
    preset: str = option(
        "cpu",
        "The settings to start from: cpu learns soonest, paper is MAGAIL, GAIL, AIRL or AMP with "
        "no aids, and published is ICCGAN at its paper's size.",
        choices=("cpu", "paper", "published"),
    )
    init: str = option("", "A model file whose policy the run starts from.")
    reward: str = option(
        "", "An AIRL model file whose learned reward takes the place of the env's."
    )
    steps: int = option(
        1_000_000, "Total number of env steps to train for, including those before a resume.", low=1
    )
    minutes: float = option(
        0.0,
        "Training time after which the run stops, in minutes. With 0, there is no limit.",
        low=0,
    )
    physics: str = option(
        "fast",
        "How training is simulated: with cheaper steps, with exactly the env's own, or in MuJoCo "
        "Warp.",
        choices=("fast", "exact", "warp"),
    )
    warp_contacts: int = option(
        32,
        "Number of contacts in each env that MuJoCo Warp has room for.",
        low=1,
        high=limits.CONTACTS,
    )
    device: str = option("cpu", "Where the networks run: cpu, cuda or cuda:N.")
    deterministic: bool = option(False, "Use only deterministic CUDA kernels.")
    threads: int = option(
        0,
        "Number of threads for physics and torch. With 0, every usable core has one.",
        low=0,
        high=limits.THREADS,
    )
    out: str = option("", "The run folder. By default it is a new one under runs/.")
    resume: bool = option(False, "Continue the run in --out, if there is one.")
    save_seconds: float = option(
        20.0, "Seconds between two saves of last.pth, from which a run resumes.", low=0
    )
    tracker: str = option(
        "none",
        "An experiment tracker that also receives the config, the log, a video and the model.",
        choices=("none", "wandb", "mlflow"),
    )
    diagnose: bool = option(True, "Watch the run for signs of failure, and warn of them.")
    quiet: bool = option(False, "Print no progress.")


@dataclass(frozen=True, kw_only=True)
class DataOptions(Options):
    """The expert's demonstrations or motion clips."""

    expert: tuple[str, ...] = option(
        (),
        "Files, folders or clip lists of the expert's data. By default it is what ships for the "
        "env.",
    )
    expert_episodes: int = option(
        0,
        "Use only this many of the expert's episodes, from the first. With 0, all are used.",
        low=0,
    )
    expert_actions: str = option(
        "auto",
        "Units of the recorded actions: the env's own, or scaled to [-1, 1]. With auto, the data "
        "decides.",
        choices=("auto", "env", "unit"),
    )
    mapping: str = option(
        "", "A YAML file that names the joints of a skeleton that magail does not know."
    )
    clip_fps: float = option(
        0.0,
        "Frames per second of the clips and tracks whose files do not state it.",
        low=0,
        high=10_000,
    )
    mirror: bool = option(False, "Also learn from the left-right mirror image of each clip.")
    playback_speed: float = option(1.0, "Play all clips this many times as fast.", low=0.1, high=10)
    capture_speed: float = option(
        1.0,
        "Play the clips that are retargeted from another skeleton this many times as fast.",
        low=0.1,
        high=10,
    )
    vary_speed: bool = option(
        False, "Also learn from copies of the clips at the speeds that the env commands."
    )
    discriminators: Keyed = option(
        {}, "ICCGAN's discriminators by name, each with its links and clips, as JSON."
    )
    skip_bad: bool = option(False, "Go on without the files that cannot be used.")
    check: str = option(
        "warn",
        "What a fault in the expert's data leads to: a warning or a refusal. With off, the data "
        "is not checked.",
        choices=("warn", "strict", "off"),
    )


@dataclass(frozen=True, kw_only=True)
class RandomisationOptions(Options):
    """How the training envs differ from the plain env, and from each other."""

    random_friction: float = option(
        0.0, "Largest share by which an env's friction differs from the model's.", low=0, high=0.99
    )
    random_mass: float = option(
        0.0, "Largest share by which a link's mass differs from the model's.", low=0, high=0.99
    )
    random_gains: float = option(
        0.0, "Largest share by which an actuator's gains differ from the model's.", low=0, high=0.99
    )
    random_com: float = option(
        0.0,
        "Largest offset of the trunk's centre of mass along each axis, in metres.",
        low=0,
        high=1,
    )
    random_joint_zero: float = option(
        0.0, "Largest offset of a joint encoder's zero, in radians.", low=0, high=1
    )
    sensor_noise: float = option(
        0.0,
        "Scale of the noise on observations, where 1 is about that of a real robot.",
        low=0,
        high=100,
    )
    action_delay: float = option(
        0.0, "Longest delay of an action, in seconds. It may be one step at most.", low=0, high=1
    )


@dataclass(frozen=True, kw_only=True)
class PenaltyOptions(Options):
    """The penalties that every method pays, and the weights of a task's reward terms."""

    action_rate_coef: float = option(
        0.0, "Weight of the penalty on the mean squared change of action between two steps.", low=0
    )
    joint_limit_coef: float = option(
        0.0, "Weight of the penalty on each radian in the outer 2% of a joint's range.", low=0
    )
    speed_error_coef: float = option(
        0.0, "Weight of the penalty on missing the commanded velocity.", low=0
    )
    cadence_coef: float = option(
        0.0, "Weight of the penalty on footsteps that are quicker than those of the clips.", low=0
    )
    reward_weights: Keyed = option(
        {}, 'Weights of the task\'s reward and penalty terms by name, such as {"footwork": 0.5}.'
    )


@dataclass(frozen=True, kw_only=True)
class SelectionOptions(Options):
    """How the policy is evaluated during a run, and which one is kept."""

    select: str = option(
        "auto",
        "Which policy becomes model.pth. With auto, it is that with the best return, or the best "
        "imitation if --task-weight is 0.",
        choices=("auto", "return", "imitation", "success", "last"),
    )
    eval_every: int = option(50_000, "Env steps between two evaluations.", low=1)
    eval_episodes: int = option(
        10, "Number of episodes in each evaluation.", low=1, high=limits.EPISODES
    )
    confirm_episodes: int = option(
        0,
        "Number of further episodes that a policy plays if it looks the best so far.",
        low=0,
        high=limits.EPISODES,
    )
    trial_episodes: int = option(
        0,
        "Number of short stress episodes that count the falls of a policy that looks the best so "
        "far.",
        low=0,
        high=limits.ENVS,
    )
    trial_steps: int = option(300, "Length of each stress episode, in env steps.", low=1)
    patience: int = option(
        0,
        "Stop after this many env steps without a better model. With 0, or if only --steps is "
        "given, the run does not stop early.",
        low=0,
    )
    keep_every: int = option(
        0,
        "Also keep a model each time that this many env steps have passed. With 0, none is kept.",
        low=0,
    )


@dataclass(frozen=True, kw_only=True)
class TeamOptions(Options):
    """Envs with several agents."""

    teams: Keyed = option(
        {},
        'The teams by name, each with the agents that share its policy, such as {"red": '
        '["red_*"]}.',
    )
    share_policy: bool = option(
        True, "Let the agents that --teams does not name share a policy, if their spaces are alike."
    )
    central_disc: bool = option(
        False,
        "Train one discriminator on the joint state of all agents, in place of one for each team.",
    )
    central_critic: bool = option(
        False, "Let each team's critic see the observations of all agents."
    )
    max_agents: int = option(
        0,
        "Largest number of a team's agents in one env at once. With 0, there is room for all that "
        "the env lists.",
        low=0,
        high=limits.ENVS,
    )
    symmetries: bool = option(
        False, "Find the symmetries of a team's demonstrations, and use them in training."
    )
