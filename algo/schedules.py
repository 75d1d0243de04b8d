"""What changes smoothly during a run: learning rates, noise and the weights of losses.

A schedule goes by the env steps taken, and never by the share of `--steps`, which a resumed run
may raise.
"""

import math

from .config import DiscConfig, PPOConfig

MIN_LR = 1e-6
LR_FACTORS = (0.5, 1.5)  # the least and the most by which one update changes the rate
KL_HALVINGS = 4  # of the target, after which it stays
NOISE_HALVINGS = 2  # of the cap on the standard deviation, after which it stays
CLONING_HALVINGS = 4  # after which the cloning loss counts for too little to compute


def kl_target(steps: int, config: PPOConfig) -> float:
    """How far an update should move the policy. Late in a run, a large one is mostly noise."""
    if not config.kl_half_life:
        return config.kl_target
    return config.kl_target * 0.5 ** min(steps / config.kl_half_life, KL_HALVINGS)


def kl_adapted_rate(lr: float, kl: float, steps: int, config: PPOConfig) -> float:
    """The actor's next learning rate, after an update at `lr` has moved the policy by `kl`."""
    if not config.kl_target:
        return lr
    # The KL divergence grows with the square of a step's size.
    factor = (kl_target(steps, config) / max(kl, 1e-12)) ** 0.5
    factor = min(max(factor, LR_FACTORS[0]), LR_FACTORS[1])
    highest = max(config.lr_actor_max, config.lr_actor)
    return min(max(lr * factor, MIN_LR), highest)


def log_std_cap(steps: int, config: PPOConfig) -> float:
    """The most that the policy's log standard deviation may be.

    A noisy policy must stay cautious, and PPO alone sheds its noise only slowly.
    """
    if not config.std_half_life:
        return math.inf
    halvings = min(steps / config.std_half_life, NOISE_HALVINGS)
    cap = config.log_std - halvings * math.log(2)
    if config.std_floor:
        cap = max(cap, math.log(config.std_floor))
    return cap


def cloning_weight(steps: int, config: PPOConfig) -> float:
    """The weight of the behaviour-cloning loss beside the actor's others."""
    halvings = steps / config.rehearse_half_life
    if halvings > CLONING_HALVINGS:
        return 0.0
    return config.rehearse_coef * 0.5**halvings


def gradient_penalty_weight(steps: int, config: DiscConfig) -> float:
    """The weight of the discriminator's gradient penalty.

    A smooth discriminator guides a policy that is far off, but is too blunt to tell a careful copy
    from the expert. So the penalty can shrink as training goes on.
    """
    if not config.disc_penalty_half_life:
        return config.disc_grad_penalty
    weight = config.disc_grad_penalty * 0.5 ** (steps / config.disc_penalty_half_life)
    least = min(config.disc_penalty_min, config.disc_grad_penalty)
    return max(weight, least)
