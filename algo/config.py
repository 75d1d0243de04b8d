"""The learners' options. They stand apart from the learners so that `--help` needs no torch."""

from dataclasses import dataclass
from typing import Any

from magail.base import limits
from magail.base.options import Options, option


@dataclass(frozen=True)
class PPOConfig(Options):
    """Rollouts, networks and the PPO update."""

    seed: int = option(0, "Seeds the networks, the envs and all sampling.", low=0, high=2**32 - 1)
    num_envs: int = option(16, "Simulations stepped together.", low=1, high=limits.ENVS)
    rollout_steps: int = option(
        128, "Steps in each env between updates.", low=1, high=limits.ROLLOUT_STEPS
    )
    episode_steps: int = option(0, "Length of training episodes; 0 is the env's own.", low=0)
    expert_start_prob: float = option(0.0, "Share of starts from an expert state.", low=0, high=1)
    hidden: tuple[int, ...] = option(
        (256, 128), "Layer widths of actor and critic.", low=1, high=limits.LAYER_WIDTH
    )
    observe: str = option("state", "What a character's policy sees.", choices=("state", "links"))
    history: int = option(1, "Frames that actor and critic see.", low=1, high=64)
    gru: int = option(
        0,
        "Width of the GRU that reads them; 0 lays them side by side.",
        low=0,
        high=limits.LAYER_WIDTH,
    )
    rehearse: int = option(
        0,
        "Expert steps on whose inferred actions the actor is trained before PPO.",
        low=0,
        high=limits.BATCH,
    )
    log_std: float = option(-0.7, "Initial log deviation, for actions scaled to [-1, 1].")
    gamma: float = option(0.99, "Discount.", low=0, high=0.9999)
    gae_lambda: float = option(0.95, "GAE's trace decay.", low=0, high=1)
    epoch_ppo: int = option(4, "Passes over each rollout.", low=1, high=limits.EPOCHS)
    minibatch_size: int = option(1024, "Samples in each step of actor and critic.", low=1)
    clip_eps: float = option(0.2, "How far the surrogate's ratio may move.", positive=True)
    lr_actor: float = option(3e-4, "The actor's first learning rate.", positive=True)
    lr_actor_max: float = option(2e-3, "The most that the KL rule raises it to.", positive=True)
    lr_critic: float = option(1e-3, "The critic's learning rate.", positive=True)
    kl_target: float = option(0.03, "KL of one update; 0 fixes the learning rate.", low=0)
    std_half_life: int = option(
        0, "Env steps in which a cap on the deviation halves, twice at most; 0 is no cap.", low=0
    )
    entropy_coef: float = option(0.0, "Bonus on the policy's entropy.")
    bounds_coef: float = option(1.0, "Penalty on means outside the action bounds.", low=0)
    effort_coef: float = option(0.0, "Penalty on the squared means.", low=0)
    max_grad_norm: float = option(1.0, "Gradient clip of actor and critic; 0 is none.", low=0)
    policy_average: float = option(
        0.9, "Decay, an update, of the averaged actor that is saved; 0 is none.", low=0, high=0.999
    )
    optimizer: str = option("adam", "Of actor, critic and discriminator.", choices=("adam", "soap"))
    hold_actions: int = option(1, "Env steps that an action lasts, at first.", low=1, high=16)
    hold_until: int = option(1_000_000, "The env step from which each action lasts one.", low=0)
    rehearse_coef: float = option(0.0, "Weight of the rehearsed actions' loss during PPO.", low=0)
    rehearse_half_life: int = option(400_000, "Env steps in which that weight halves.", low=1)
    std_floor: float = option(0.0, "The least that the cap on the deviation halves to.", low=0)
    refine_from: int = option(
        0, "The env step from which fast physics is refined; 0 is never.", low=0
    )
    fall_penalty: float = option(0.0, "The cost of terminating, once no action is held.", low=0)
    push_speed: float = option(0.0, "Pushes from then on: their most in m/s.", low=0)
    start_noise: float = option(0.0, "More noise on its starts then, in radians.", low=0)
    excuse_pushes: bool = option(False, "Keep what a push costs out of the actions' advantages.")
    method_options: dict[str, Any] = option({}, "Those that your --algo declares, as JSON.")


@dataclass(frozen=True)
class DiscConfig(Options):
    """The discriminator and its reward."""

    task_weight: float = option(0.5, "Weight of the env's reward; 0 is pure imitation.", low=0)
    imitation_weight: float = option(0.5, "Weight of the discriminator's reward.", low=0)
    balance_rewards: bool = option(True, "Scale the env's reward to the imitation reward's size.")
    disc_coef: float = option(20.0, "Weight of the classification loss.", low=0)
    disc_grad_penalty: float = option(0.1, "Penalty on the gradient at expert samples.", low=0)
    disc_penalty_half_life: int = option(0, "Env steps in which it halves; 0 is never.", low=0)
    disc_penalty_min: float = option(0.0, "The least that it halves to.", low=0)
    disc_logit_reg: float = option(0.25, "Penalty on the output layer's weights.", low=0)
    disc_weight_decay: float = option(5e-4, "Penalty on all layers' weights.", low=0)
    disc_score_reg: float = option(0.0, "Penalty on the squared scores.", low=0)
    disc_max_grad_norm: float = option(0.0, "The discriminator's gradient clip; 0 is none.", low=0)
    lr_disc: float = option(1e-3, "The discriminator's learning rate.", positive=True)
    epoch_disc: int = option(50, "Discriminator steps in each update.", low=1, high=limits.EPOCHS)
    batch_size: int = option(
        1000, "Policy samples, and expert samples, in each.", low=1, high=limits.BATCH
    )
    use_gail_norm: bool = option(True, "Normalise the discriminator's input.")
    disc_hidden: tuple[int, ...] = option(
        (256, 128), "The discriminator's layer widths.", low=1, high=limits.LAYER_WIDTH
    )
    replay_size: int = option(
        0, "Policy samples kept for it; 0 is one rollout.", low=0, high=limits.REPLAY
    )
    absorbing: bool = option(False, "Learn what ending an episode is worth (absorbing states).")
    overlap_disc: bool = option(False, "Train it beside the actor; rewards then lag an update.")
    state_only_reward: bool = option(False, "AIRL: the reward g sees the state alone.")
    disc_gru: int = option(
        256, "ICCGAN: the width of each discriminator's GRU.", low=1, high=limits.LAYER_WIDTH
    )
    terminate_reward: float = option(-1.0, "ICCGAN: every reward of a step that falls.")
    critic_heads: bool = option(True, "ICCGAN: a critic head for each reward, not for their sum.")
    disc_optimizer: str = option(
        "same", "By default --optimizer.", choices=("same", "adam", "soap")
    )
    objective: str = option(
        "auto",
        "The discriminator's loss and reward; by default the method's own.",
        choices=("auto", "logistic", "logit", "fairl", "least-squares", "hinge"),
    )
    disc_speed_gain: float = option(
        1.0, "Magnifies a body's forward speed in its normalised input.", positive=True, high=100
    )


PPO_OPTIONS = frozenset(PPOConfig.__dataclass_fields__)
DISC_OPTIONS = frozenset(DiscConfig.__dataclass_fields__)
ICCGAN_OPTIONS = ("disc_gru", "terminate_reward", "critic_heads")
HOLD_OPTIONS = ("hold_actions", "hold_until")
