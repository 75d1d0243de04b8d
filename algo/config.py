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
        "Number of units in each hidden layer of the actor and of the critic.",
        low=1,
        high=limits.LAYER_WIDTH,
    )
    observe: str = option(
        "state",
        "What the policy of a Character env observes: the env's own state vector, or the pose and "
        "velocity of each link.",
        choices=("state", "links"),
    )
    history: int = option(
        1,
        "Number of consecutive observations, the newest included, that the actor and the critic "
        "see.",
        low=1,
        high=64,
    )
    gru: int = option(
        0,
        "Width of a GRU that reads the observations of --history. With 0, there is no GRU, and "
        "they are concatenated.",
        low=0,
        high=limits.LAYER_WIDTH,
    )
    log_std: float = option(
        -0.7,
        "Natural logarithm of the initial standard deviation of the policy's action noise, for "
        "actions scaled to [-1, 1].",
    )
    policy_average: float = option(
        0.9,
        "Decay per update of the moving average of the actor's weights. That average is the "
        "policy that is evaluated and saved. With 0, the actor's own weights are used.",
        low=0,
        high=0.999,
    )


@dataclass(frozen=True, kw_only=True)
class UpdateOptions(Options):
    """The rollouts, and the update of the actor and the critic."""

    seed: int = option(
        0, "Random seed of the networks, the envs and all sampling.", low=0, high=2**32 - 1
    )
    num_envs: int = option(
        16,
        "Number of copies of the env that are stepped together during training.",
        low=1,
        high=limits.ENVS,
    )
    rollout_steps: int = option(
        128,
        "Number of steps that each copy of the env takes between two updates.",
        low=1,
        high=limits.ROLLOUT_STEPS,
    )
    episode_steps: int = option(
        0,
        "Greatest length of a training episode, in env steps. With 0, only the env's own time "
        "limit applies.",
        low=0,
    )
    expert_start_prob: float = option(
        0.0,
        "Probability that a training episode starts from one of the expert's states. It needs one "
        "of the batched MuJoCo envs.",
        low=0,
        high=1,
    )
    opening_start_prob: float = option(
        0.0,
        "Probability that a start of --expert-start-prob is drawn from the first fifth of a "
        "demonstration, and not from all of it. It does not apply to motion clips.",
        low=0,
        high=1,
    )
    gamma: float = option(
        0.99, "Discount factor of future rewards, per env step.", low=0, high=0.9999
    )
    gae_lambda: float = option(
        0.95,
        "Trace decay (lambda) of generalised advantage estimation, per env step.",
        low=0,
        high=1,
    )
    epoch_ppo: int = option(
        4, "Number of passes that PPO makes over each rollout.", low=1, high=limits.EPOCHS
    )
    minibatch_size: int = option(
        1024, "Number of samples in each gradient step of the actor and the critic.", low=1
    )
    clip_eps: float = option(
        0.2,
        "PPO's clip range: how far the ratio of new to old action probability may move from 1.",
        positive=True,
    )
    optimizer: str = option(
        "adam",
        "Optimiser of the actor and the critic, and of the discriminator unless --disc-optimizer "
        "names another. SOAP costs more for each gradient step than Adam, and needs fewer.",
        choices=("adam", "soap"),
    )
    lr_actor: float = option(
        3e-4,
        "Learning rate with which the actor starts. --kl-target then adapts it.",
        positive=True,
    )
    lr_actor_max: float = option(
        2e-3,
        "Highest value to which --kl-target may raise the actor's learning rate.",
        positive=True,
    )
    lr_critic: float = option(1e-3, "Learning rate of the critic.", positive=True)
    critic_weight_decay: float = option(
        0.0,
        "Decoupled weight decay of PPO's critic, as in AdamW. Without it, a high --lr-critic makes "
        "the weights grow without bound, and a long run's critic fails.",
        low=0,
        high=1,
    )
    kl_target: float = option(
        0.03,
        "KL divergence by which each update should change the policy. The actor's learning rate "
        "adapts to reach it. With 0, the learning rate stays fixed.",
        low=0,
    )
    kl_half_life: int = option(
        0,
        "Number of env steps in which --kl-target halves, so that a long run ends with fine "
        "steps. It halves at most four times. With 0, it stays.",
        low=0,
    )
    entropy_coef: float = option(
        0.0, "Weight of the entropy bonus in the actor's loss, which keeps the policy exploring."
    )
    bounds_coef: float = option(
        1.0,
        "Weight of the actor's loss on mean actions that lie outside the env's action bounds.",
        low=0,
    )
    effort_coef: float = option(
        0.0,
        "Weight of the actor's loss on its squared mean actions, which makes it use less force.",
        low=0,
    )
    max_grad_norm: float = option(
        1.0,
        "Norm to which the gradients of the actor and the critic are clipped. With 0, they are "
        "not clipped.",
        low=0,
    )
    replay_ratio: float = option(
        16.0,
        "Number of stored steps that DAC samples and learns from for each new env step.",
        positive=True,
        high=1000,
    )
    method_options: Keyed = option(
        {},
        "Values for the options that your own --algo class declares, as JSON. Each of those "
        "options is also a flag.",
    )


@dataclass(frozen=True, kw_only=True)
class PretrainingOptions(Options):
    """Behaviour cloning, before PPO and beside it."""

    rehearse: int = option(
        0,
        "Number of expert samples on which the actor is pretrained by behaviour cloning. If the "
        "data has no actions, they are inferred. With 0, there is no pretraining.",
        low=0,
        high=limits.BATCH,
    )
    rehearse_coef: float = option(
        0.0,
        "Initial weight of the behaviour-cloning loss on the samples of --rehearse, once PPO has "
        "begun. With 0, cloning ends with the pretraining.",
        low=0,
    )
    rehearse_half_life: int = option(
        400_000,
        "Number of env steps in which the weight --rehearse-coef halves. After four halvings the "
        "cloning loss is dropped.",
        low=1,
    )


@dataclass(frozen=True, kw_only=True)
class CurriculumOptions(Options):
    """What changes as a run goes on: action repeat, exploration noise, physics and pushes."""

    hold_actions: int = option(
        1,
        "Number of env steps for which each action is repeated early in training, until "
        "--hold-until. With 1, no action is repeated.",
        low=1,
        high=16,
    )
    hold_until: int = option(
        1_000_000, "Env step at which the action repeat of --hold-actions ends.", low=0
    )
    std_half_life: int = option(
        0,
        "Number of env steps in which the cap on the policy's action noise halves. The cap starts "
        "at the standard deviation of --log-std, and halves at most twice. With 0, there is no "
        "cap.",
        low=0,
    )
    std_floor: float = option(
        0.0,
        "Lowest standard deviation to which --std-half-life may lower the cap on the policy's "
        "action noise.",
        low=0,
    )
    refine_from: int = option(
        0,
        "Env step at which a run with --physics fast changes to more accurate physics. With 0, it "
        "never changes.",
        low=0,
    )
    fall_penalty: float = option(
        0.0,
        "Amount that is taken off the reward of a step that terminates its episode. It applies "
        "once --hold-actions no longer repeats actions.",
        low=0,
    )
    push_speed: float = option(
        0.0,
        "Largest velocity change of the random pushes during training, in m/s. They come about "
        "once a second, once --hold-actions no longer repeats actions.",
        low=0,
    )
    start_noise: float = option(
        0.0,
        "Largest random offset of each joint at the start of a training episode, in radians. "
        "Velocities get five times as much, in rad/s or m/s. It applies once --hold-actions no "
        "longer repeats actions.",
        low=0,
    )
    excuse_pushes: bool = option(
        False,
        "Do not blame the policy's actions for what a random push costs: a pushed step gets no "
        "advantage.",
    )


@dataclass(frozen=True, kw_only=True)
class PPOConfig(CurriculumOptions, PretrainingOptions, UpdateOptions, NetworkOptions):
    """The options that every learner is built with: those of its four bases, as keywords."""


@dataclass(frozen=True, kw_only=True)
class DiscConfig(Options):
    """The discriminator, and how its reward is merged with the env's."""

    task_weight: float = option(
        0.5,
        "Weight of the env's own reward in what the policy is paid. With 0, the policy learns by "
        "imitation alone.",
        low=0,
    )
    imitation_weight: float = option(
        0.5, "Weight of the discriminator's reward in what the policy is paid.", low=0
    )
    balance_rewards: bool = option(
        True,
        "Scale the env's reward to the size of the discriminator's reward before the two are "
        "weighted, so that neither swamps the other.",
    )
    objective: str = option(
        "auto",
        "Loss of the discriminator, and the reward that goes with it. With auto, the method uses "
        "its own.",
        choices=("auto", "logistic", "logit", "fairl", "least-squares", "hinge"),
    )
    absorbing: bool = option(
        False,
        "Add absorbing states, so that the discriminator learns what ending an episode is worth. "
        "Unless you set this, a run turns it on where its data or its objective needs it.",
    )
    absorbing_hidden: int = option(
        64,
        "Number of hidden units with which the discriminator scores an absorbing state by the step "
        "that led to it, and so tells a landing from a crash. With 0, all endings have one score.",
        low=0,
        high=limits.LAYER_WIDTH,
    )
    disc_hidden: tuple[int, ...] = option(
        (256, 128),
        "Number of units in each hidden layer of the discriminator.",
        low=1,
        high=limits.LAYER_WIDTH,
    )
    use_gail_norm: bool = option(
        True, "Normalise the discriminator's input by its running mean and variance."
    )
    disc_speed_gain: float = option(
        1.0,
        "Factor on the body's forward speed in the discriminator's normalised input. Above 1, the "
        "policy is held more closely to the expert's speed.",
        positive=True,
        high=100,
    )
    disc_coef: float = option(20.0, "Weight of the discriminator's classification loss.", low=0)
    disc_grad_penalty: float = option(
        0.1,
        "Weight of the gradient penalty, which keeps the discriminator smooth around the expert's "
        "samples.",
        low=0,
    )
    disc_penalty_half_life: int = option(
        0,
        "Number of env steps in which the weight --disc-grad-penalty halves. With 0, it stays "
        "constant.",
        low=0,
    )
    disc_penalty_min: float = option(
        0.0,
        "Lowest value to which --disc-penalty-half-life may lower the weight of the gradient "
        "penalty.",
        low=0,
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
        0.0, "Weight of the penalty on the squares of the discriminator's outputs.", low=0
    )
    disc_optimizer: str = option(
        "same",
        "Optimiser of the discriminator. With same, it is the one that --optimizer names.",
        choices=("same", "adam", "soap"),
    )
    lr_disc: float = option(1e-3, "Learning rate of the discriminator.", positive=True)
    disc_max_grad_norm: float = option(
        0.0,
        "Norm to which the discriminator's gradient is clipped. With 0, it is not clipped.",
        low=0,
    )
    epoch_disc: int = option(
        50,
        "Number of gradient steps that the discriminator takes in each update.",
        low=1,
        high=limits.EPOCHS,
    )
    batch_size: int = option(
        1000,
        "Number of policy samples in each gradient step of the discriminator, which sees as many "
        "expert samples beside them.",
        low=1,
        high=limits.BATCH,
    )
    replay_size: int = option(
        0,
        "Number of the policy's latest steps that are kept to train on: for the discriminator, "
        "and in DAC for the critic too. At least one rollout is always kept.",
        low=0,
        high=limits.REPLAY,
    )
    overlap_disc: bool = option(
        False,
        "Train the discriminator in parallel with the actor, to save time. Its rewards then lag "
        "by one update.",
    )
    state_only_reward: bool = option(
        False, "Make AIRL's learned reward a function of the state alone, without the action."
    )
    disc_gru: int = option(
        256, "Width of the GRU in each of ICCGAN's discriminators.", low=1, high=limits.LAYER_WIDTH
    )
    terminate_reward: float = option(
        -1.0, "Value that each of ICCGAN's rewards takes in a step that ends in a fall."
    )
    critic_heads: bool = option(
        True,
        "Give ICCGAN's critic one output for each reward, in place of one for their weighted sum.",
    )


OFF_POLICY_OPTIONS = frozenset({"replay_ratio"})
PPO_OPTIONS = frozenset(PPOConfig.__dataclass_fields__) - OFF_POLICY_OPTIONS
DISC_OPTIONS = frozenset(DiscConfig.__dataclass_fields__)
LEARNER_OPTIONS = PPO_OPTIONS | OFF_POLICY_OPTIONS | DISC_OPTIONS
ICCGAN_OPTIONS = ("disc_gru", "terminate_reward", "critic_heads")
ABSORBING_OPTIONS = ("absorbing", "absorbing_hidden")
HOLD_OPTIONS = ("hold_actions", "hold_until")
START_OPTIONS = ("expert_start_prob", "opening_start_prob")
