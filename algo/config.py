"""The learners' options, one dataclass a topic.

They stand apart from the learners, so that `--help` needs no torch.
"""

from dataclasses import dataclass

from magail.base import limits
from magail.base.options import Options, option
from magail.base.text import Keyed


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(Options):
    """The actor and the critic, and what they observe."""

    hidden: tuple[int, ...] = option(
        (256, 128),
        "Widths of the hidden layers of the actor and of the critic.",
        low=1,
        high=limits.LAYER_WIDTH,
    )
    observe: str = option(
        "state",
        "What a character's policy observes: the env's state, or the poses and velocities of its "
        "links.",
        choices=("state", "links"),
    )
    history: int = option(
        1, "Number of recent observations that the actor and the critic see.", low=1, high=64
    )
    gru: int = option(
        0,
        "Width of a GRU that reads the observation history. With 0, the observations are "
        "concatenated.",
        low=0,
        high=limits.LAYER_WIDTH,
    )
    log_std: float = option(
        -0.7, "Initial log standard deviation of the policy, for actions scaled to [-1, 1]."
    )
    policy_average: float = option(
        0.9,
        "Decay per update of the moving average of the actor's weights, which is the policy that "
        "is evaluated and saved. With 0, the actor itself is.",
        low=0,
        high=0.999,
    )


@dataclass(frozen=True, kw_only=True)
class UpdateOptions(Options):
    """The rollouts, and the update of the actor and the critic."""

    seed: int = option(0, "Seed of the networks, the envs and all sampling.", low=0, high=2**32 - 1)
    num_envs: int = option(16, "Number of envs that are stepped together.", low=1, high=limits.ENVS)
    rollout_steps: int = option(
        128, "Steps that each env takes between two updates.", low=1, high=limits.ROLLOUT_STEPS
    )
    episode_steps: int = option(
        0,
        "Length of a training episode, in steps. With 0, the env's own time limit applies.",
        low=0,
    )
    expert_start_prob: float = option(
        0.0,
        "Share of the training episodes that start from one of the expert's states.",
        low=0,
        high=1,
    )
    gamma: float = option(0.99, "Discount factor, per env step.", low=0, high=0.9999)
    gae_lambda: float = option(
        0.95, "Trace decay of generalised advantage estimation, per env step.", low=0, high=1
    )
    epoch_ppo: int = option(4, "Number of passes over each rollout.", low=1, high=limits.EPOCHS)
    minibatch_size: int = option(
        1024, "Samples in each gradient step of the actor and the critic.", low=1
    )
    clip_eps: float = option(
        0.2,
        "How far from 1 the probability ratio may move before PPO's surrogate clips it.",
        positive=True,
    )
    optimizer: str = option(
        "adam",
        "Optimiser of the actor, the critic and, by default, the discriminator.",
        choices=("adam", "soap"),
    )
    lr_actor: float = option(3e-4, "Initial learning rate of the actor.", positive=True)
    lr_actor_max: float = option(
        2e-3, "Highest learning rate to which --kl-target may raise the actor's.", positive=True
    )
    lr_critic: float = option(1e-3, "Learning rate of the critic.", positive=True)
    kl_target: float = option(
        0.03,
        "KL divergence per update to which the actor's learning rate adapts. With 0, the rate is "
        "fixed.",
        low=0,
    )
    entropy_coef: float = option(0.0, "Weight of the bonus on the policy's entropy.")
    bounds_coef: float = option(
        1.0, "Weight of the loss on mean actions that lie outside the action bounds.", low=0
    )
    effort_coef: float = option(0.0, "Weight of the loss on the squared mean actions.", low=0)
    max_grad_norm: float = option(
        1.0,
        "Norm to which the gradients of the actor and the critic are clipped. With 0, they are "
        "not.",
        low=0,
    )
    replay_ratio: float = option(
        16.0,
        "Number of remembered steps that DAC learns from for each new env step.",
        positive=True,
        high=1000,
    )
    method_options: Keyed = option(
        {}, "Values of the options that your own --algo declares, as JSON."
    )


@dataclass(frozen=True, kw_only=True)
class PretrainingOptions(Options):
    """Behaviour cloning, before PPO and beside it."""

    rehearse: int = option(
        0,
        "Number of expert steps on which the actor is pretrained by behaviour cloning. Actions "
        "that the data lacks are inferred.",
        low=0,
        high=limits.BATCH,
    )
    rehearse_coef: float = option(
        0.0, "Weight with which the behaviour-cloning loss stays on during PPO.", low=0
    )
    rehearse_half_life: int = option(
        400_000, "Env steps in which the weight of the behaviour-cloning loss halves.", low=1
    )


@dataclass(frozen=True, kw_only=True)
class CurriculumOptions(Options):
    """What changes as a run goes on: action repeat, exploration noise, physics and pushes."""

    hold_actions: int = option(
        1,
        "Env steps for which each action is repeated, until the step --hold-until.",
        low=1,
        high=16,
    )
    hold_until: int = option(1_000_000, "Env step at which the action repeat ends.", low=0)
    std_half_life: int = option(
        0,
        "Env steps in which a cap on the policy's standard deviation halves, which it does at "
        "most twice. With 0, there is no cap.",
        low=0,
    )
    std_floor: float = option(
        0.0, "Lowest value to which the cap on the policy's standard deviation falls.", low=0
    )
    refine_from: int = option(
        0,
        "Env step from which fast physics gives way to more accurate physics. With 0, it never "
        "does.",
        low=0,
    )
    fall_penalty: float = option(
        0.0, "Reward that a terminated episode loses, once the action repeat has ended.", low=0
    )
    push_speed: float = option(
        0.0,
        "Largest velocity change of the random pushes, in m/s. They begin once the action repeat "
        "has ended.",
        low=0,
    )
    start_noise: float = option(
        0.0, "Extra noise on the starting pose once the action repeat has ended, in radians.", low=0
    )
    excuse_pushes: bool = option(
        False,
        "Mask pushed steps, so that what a push costs does not lower the advantages of the "
        "actions.",
    )


@dataclass(frozen=True, kw_only=True)
class PPOConfig(CurriculumOptions, PretrainingOptions, UpdateOptions, NetworkOptions):
    """The options that every learner is built with: those of its four bases, as keywords."""


@dataclass(frozen=True, kw_only=True)
class DiscConfig(Options):
    """The discriminator, and how its reward is merged with the env's."""

    task_weight: float = option(
        0.5, "Weight of the env's reward. With 0, the policy learns by imitation alone.", low=0
    )
    imitation_weight: float = option(0.5, "Weight of the discriminator's reward.", low=0)
    balance_rewards: bool = option(
        True,
        "Scale the env's reward to the size of the imitation reward before the two are weighted.",
    )
    objective: str = option(
        "auto",
        "The discriminator's loss and reward. With auto, they are the method's own.",
        choices=("auto", "logistic", "logit", "fairl", "least-squares", "hinge"),
    )
    absorbing: bool = option(
        False,
        "Add absorbing states, so that the discriminator learns what ending an episode is worth.",
    )
    disc_hidden: tuple[int, ...] = option(
        (256, 128), "Widths of the discriminator's hidden layers.", low=1, high=limits.LAYER_WIDTH
    )
    use_gail_norm: bool = option(
        True, "Normalise the discriminator's input by its running mean and variance."
    )
    disc_speed_gain: float = option(
        1.0,
        "Factor on a body's forward speed in the discriminator's normalised input.",
        positive=True,
        high=100,
    )
    disc_coef: float = option(20.0, "Weight of the discriminator's classification loss.", low=0)
    disc_grad_penalty: float = option(
        0.1, "Weight of the penalty on the discriminator's gradient at expert samples.", low=0
    )
    disc_penalty_half_life: int = option(
        0,
        "Env steps in which the weight of the gradient penalty halves. With 0, it is constant.",
        low=0,
    )
    disc_penalty_min: float = option(
        0.0, "Lowest value to which the weight of the gradient penalty falls.", low=0
    )
    disc_logit_reg: float = option(
        0.25,
        "Weight of the penalty on the squared weights of the discriminator's output layer.",
        low=0,
    )
    disc_weight_decay: float = option(
        5e-4,
        "Weight of the penalty on the squared weights of all the discriminator's layers.",
        low=0,
    )
    disc_score_reg: float = option(
        0.0, "Weight of the penalty on the discriminator's squared scores.", low=0
    )
    disc_optimizer: str = option(
        "same",
        "Optimiser of the discriminator. With same, it is that of --optimizer.",
        choices=("same", "adam", "soap"),
    )
    lr_disc: float = option(1e-3, "Learning rate of the discriminator.", positive=True)
    disc_max_grad_norm: float = option(
        0.0, "Norm to which the discriminator's gradient is clipped. With 0, it is not.", low=0
    )
    epoch_disc: int = option(
        50, "Gradient steps of the discriminator in each update.", low=1, high=limits.EPOCHS
    )
    batch_size: int = option(
        1000,
        "Policy samples in each gradient step of the discriminator. It sees as many expert "
        "samples.",
        low=1,
        high=limits.BATCH,
    )
    replay_size: int = option(
        0,
        "Policy samples that are kept to train the discriminator on. With 0, one rollout is kept.",
        low=0,
        high=limits.REPLAY,
    )
    overlap_disc: bool = option(
        False,
        "Train the discriminator at the same time as the actor. Its rewards then lag by one "
        "update.",
    )
    state_only_reward: bool = option(
        False, "Make AIRL's learned reward a function of the state alone."
    )
    disc_gru: int = option(
        256, "Width of the GRU in each of ICCGAN's discriminators.", low=1, high=limits.LAYER_WIDTH
    )
    terminate_reward: float = option(
        -1.0, "Value that each of ICCGAN's rewards takes in a step that ends in a fall."
    )
    critic_heads: bool = option(
        True, "Give ICCGAN's critic a head for each reward, in place of one for their sum."
    )


OFF_POLICY_OPTIONS = frozenset({"replay_ratio"})
PPO_OPTIONS = frozenset(PPOConfig.__dataclass_fields__) - OFF_POLICY_OPTIONS
DISC_OPTIONS = frozenset(DiscConfig.__dataclass_fields__)
LEARNER_OPTIONS = PPO_OPTIONS | OFF_POLICY_OPTIONS | DISC_OPTIONS
ICCGAN_OPTIONS = ("disc_gru", "terminate_reward", "critic_heads")
HOLD_OPTIONS = ("hold_actions", "hold_until")
