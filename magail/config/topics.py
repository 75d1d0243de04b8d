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
        "The env to train in: a short name such as Hopper, a Gymnasium id, or your own as "
        "module:Id or module:factory.",
    )
    env_kwargs: Keyed = option({}, "Keyword arguments with which the env is made, as JSON.")
    body: str = option(
        "",
        "Your own body for a Robot or Character env: an MJCF file, a URDF file or a body config.",
    )
    control_rate: float = option(
        50.0, "Rate at which the policy of a Robot env acts, in Hz.", low=1, high=10_000
    )
    algo: str = option(
        "magail",
        "The method: magail, gail, airl, dac, bc, amp, iccgan, track, add, ppo, or your own as "
        "module:Class. By default it is magail, but dac in an env that has no preset, and track "
        "for a Robot.",
    )
    preset: str = option(
        "cpu",
        "The set of tuned settings to start from. cpu learns soonest. paper is MAGAIL, GAIL, AIRL "
        "or AMP as published, with no training aids. published is ICCGAN at its paper's size, "
        "for a GPU.",
        choices=("cpu", "paper", "published"),
    )
    init: str = option(
        "", "A model file from whose policy the run starts, in place of random weights."
    )
    reward: str = option(
        "", "An AIRL model file whose learned reward is used in place of the env's own."
    )
    steps: int = option(
        1_000_000,
        "Number of env steps to train for, such as 500k or 2M. A resumed run counts its earlier "
        "steps too. For bc, it counts the expert samples that are drawn.",
        low=1,
    )
    minutes: float = option(
        0.0,
        "Time limit of the training, in minutes. Without --steps, the run then has no limit on "
        "its steps. With 0, there is no time limit.",
        low=0,
    )
    physics: str = option(
        "fast",
        "How the batched MuJoCo envs are simulated during training. fast takes cheaper steps, "
        "exact takes the env's own, and warp uses MuJoCo Warp.",
        choices=("fast", "exact", "warp"),
    )
    warp_contacts: int = option(
        32,
        "Number of contacts for which --physics warp makes room in each copy of the env.",
        low=1,
        high=limits.CONTACTS,
    )
    device: str = option("cpu", "Where the networks run: cpu, cuda or cuda:N.")
    deterministic: bool = option(
        False, "Use only deterministic CUDA kernels, so that a seed repeats exactly on a GPU."
    )
    threads: int = option(
        0,
        "Number of CPU threads for physics and torch. With 0, there is one for each usable core.",
        low=0,
        high=limits.THREADS,
    )
    out: str = option(
        "", "Folder for the run's models and logs. By default it is a new one under runs/."
    )
    resume: bool = option(
        False, "Continue the run in --out, or start it if that folder holds none."
    )
    save_seconds: float = option(
        20.0,
        "Time between two saves of last.pth, the checkpoint from which a run resumes, in seconds.",
        low=0,
    )
    tracker: str = option(
        "none",
        "Experiment tracker that also receives the run's options, its log, a video and the model.",
        choices=("none", "wandb", "mlflow"),
    )
    diagnose: bool = option(
        True, "Watch the run for signs that it is failing to learn, and warn of them."
    )
    quiet: bool = option(
        False, "Print no summary, notes or progress. Warnings and errors are still printed."
    )


@dataclass(frozen=True, kw_only=True)
class DataOptions(Options):
    """The expert's demonstrations or motion clips."""

    expert: tuple[str, ...] = option(
        (),
        "The demonstrations or motion clips to imitate: files, folders or clip lists. A name such "
        "as walk.bvh@1.5-4 takes only those seconds. By default the run uses the data that ships "
        "for its env.",
    )
    expert_episodes: int = option(
        0,
        "Number of the expert's episodes to use, counted from the first. With 0, all are used.",
        low=0,
    )
    expert_actions: str = option(
        "auto",
        "Units of the expert's recorded actions: env for the env's own, or unit for actions "
        "scaled to [-1, 1]. With auto, the units are told from the data. With ignore, the run "
        "learns from the states alone.",
        choices=("auto", "env", "unit", "ignore"),
    )
    mapping: str = option(
        "",
        "A YAML file that says what your motion files do not, such as which joint of an unknown "
        "skeleton is which.",
    )
    clip_fps: float = option(
        0.0,
        "Frame rate of the clips and tracks whose files do not state their own, in frames per "
        "second.",
        low=0,
        high=10_000,
    )
    mirror: bool = option(False, "Also learn from the left-right mirror image of each clip.")
    playback_speed: float = option(
        1.0,
        "Factor on the speed at which all clips are played. With 2, they are twice as fast.",
        low=0.1,
        high=10,
    )
    capture_speed: float = option(
        1.0,
        "Further factor on the speed of only those clips that are retargeted from another "
        "skeleton.",
        low=0.1,
        high=10,
    )
    vary_speed: bool = option(
        False,
        "Also learn from faster and slower copies of the clips, which cover the speeds that the "
        "env commands.",
    )
    standing_ends: bool = option(
        False,
        "Give each clip that a robot tracks a lead-in from the default pose and a lead-out back "
        "to it, and train the robot to wait at both ends.",
    )
    discriminators: Keyed = option(
        {},
        "ICCGAN's discriminators by name, each with the links that it judges and the clips that "
        "it learns from, as JSON.",
    )
    skip_bad: bool = option(
        False,
        "Skip the data files that cannot be used, with a note on each, and go on with the others.",
    )
    check: str = option(
        "warn",
        "What to do if the expert's data looks like something that the env could not have "
        "produced. warn prints a warning, strict refuses to train, and off skips the check.",
        choices=("warn", "strict", "off"),
    )


@dataclass(frozen=True, kw_only=True)
class RandomisationOptions(Options):
    """How the training envs differ from the plain env, and from each other."""

    random_friction: float = option(
        0.0,
        "Largest fraction by which the friction in a training env differs from the model's. With "
        "0.2, it is within 20%.",
        low=0,
        high=0.99,
    )
    random_softness: float = option(
        0.0,
        "How much softer or harder than the model's the contacts in a training env may be. With "
        "1, they are from half to twice as soft.",
        low=0,
        high=5,
    )
    random_mass: float = option(
        0.0,
        "Largest fraction by which each link's mass in a training env differs from the model's. "
        "With 0.2, it is within 20%.",
        low=0,
        high=0.99,
    )
    random_gains: float = option(
        0.0,
        "Largest fraction by which each actuator's gains in a training env differ from the "
        "model's. With 0.2, they are within 20%.",
        low=0,
        high=0.99,
    )
    random_guesses: float = option(
        0.0,
        "How far a joint's armature and friction in a training env differ from the values that "
        "were guessed, if the robot's file gives none. With 2, they are from a third to 3 times "
        "the guess.",
        low=0,
        high=10,
    )
    random_com: float = option(
        0.0,
        "Largest random offset of the heaviest link's centre of mass along each axis, in metres.",
        low=0,
        high=1,
    )
    random_joint_zero: float = option(
        0.0, "Largest random offset of each joint encoder's zero, in radians.", low=0, high=1
    )
    sensor_noise: float = option(
        0.0,
        "Scale of the noise on the observations during training. 1 is about that of a real robot: "
        "0.01 rad and 0.5 rad/s at each joint.",
        low=0,
        high=100,
    )
    action_delay: float = option(
        0.0,
        "Longest random delay before an action takes effect during training, in seconds. It may "
        "be one env step at most.",
        low=0,
        high=1,
    )
    may_skip_moves: bool = option(
        False,
        "In training, let only a fall end an episode of tracking, and not a limb or a turn that "
        "is far from the clip's. The policy may then leave out a move that would topple it.",
    )


@dataclass(frozen=True, kw_only=True)
class PenaltyOptions(Options):
    """The penalties that every method pays, and the weights of a task's reward terms."""

    action_rate_coef: float = option(
        0.0,
        "Weight of the reward penalty on the mean squared change of the action from one step to "
        "the next.",
        low=0,
    )
    joint_limit_coef: float = option(
        0.0,
        "Weight of the reward penalty for each radian by which joints enter the outer 2% of their "
        "range.",
        low=0,
    )
    speed_error_coef: float = option(
        0.0,
        "Weight of the reward penalty on missing the commanded velocity, in CharacterHeading and "
        "HumanoidDirection.",
        low=0,
    )
    cadence_coef: float = option(
        0.0,
        "Weight of the reward penalty on footsteps that are quicker than those in the clips.",
        low=0,
    )
    reward_weights: Keyed = option(
        {},
        'New weights for the task\'s reward and penalty terms, as JSON such as {"footwork": 0.5}.',
    )


@dataclass(frozen=True, kw_only=True)
class SelectionOptions(Options):
    """How the policy is evaluated during a run, and which one is kept."""

    select: str = option(
        "auto",
        "Which evaluated policy is kept as model.pth: the one with the highest return, the "
        "closest imitation or the highest success rate, or the last. With auto, it is return if "
        "the run learns from the env's reward, and else imitation.",
        choices=("auto", "return", "imitation", "success", "last"),
    )
    eval_every: int = option(
        50_000, "Number of env steps between two evaluations of the policy during training.", low=1
    )
    eval_episodes: int = option(
        10, "Number of episodes in each evaluation during training.", low=1, high=limits.EPISODES
    )
    confirm_episodes: int = option(
        0,
        "Number of further episodes that a policy plays when an evaluation finds it the best so "
        "far, to confirm that result.",
        low=0,
        high=limits.EPISODES,
    )
    trial_episodes: int = option(
        0,
        "Number of stress episodes that a policy plays when it looks the best so far, to catch "
        "rare falls. It needs one of the batched MuJoCo envs.",
        low=0,
        high=limits.ENVS,
    )
    trial_steps: int = option(
        300, "Length of each stress episode of --trial-episodes, in env steps.", low=1
    )
    patience: int = option(
        0,
        "Number of env steps without a better model after which the run ends early, provided that "
        "its model rarely falls. It ends at once if a model that has passed --trial-episodes is "
        "selected for earning as much as the expert. With 0, it never ends early. Giving --steps "
        "makes 0 the default.",
        low=0,
    )
    keep_every: int = option(
        0,
        "Number of env steps between two snapshots, which are kept as model-STEPS.pth. With 0, "
        "none is kept.",
        low=0,
    )


@dataclass(frozen=True, kw_only=True)
class TeamOptions(Options):
    """Envs with several agents."""

    teams: Keyed = option(
        {},
        'Teams by name, each with the agents that share one policy, as JSON such as {"red": '
        '["red_*"]}.',
    )
    share_policy: bool = option(
        True,
        "Let the agents that --teams does not name share one policy, where their observation and "
        "action spaces are alike.",
    )
    central_disc: bool = option(
        False,
        "Train one discriminator on the joint state of all agents, in place of one for each team.",
    )
    central_critic: bool = option(
        False,
        "Let each team's critic see the observations of all agents, and not only its own agent's.",
    )
    max_agents: int = option(
        0,
        "Largest number of one team's agents that can be in a copy of the env at once. With 0, "
        "there is room for all the agents that the env lists.",
        low=0,
        high=limits.ENVS,
    )
    symmetries: bool = option(
        False,
        "Find the symmetries in a team's demonstrations, such as agents that can be exchanged, "
        "and use them in training.",
    )
