"""ICCGAN, and composite motion with a critic head for each reward (Xu et al., 2021 and 2023)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from magail.base.errors import InputError
from magail.buffers.motion.composition import Composition, MotionPart
from magail.buffers.replay import ReplayBuffer
from magail.buffers.transitions import Transitions
from magail.envs.protocol import EnvSpec

from .adversarial import AdversarialPPO
from .config import (
    ABSORBING_OPTIONS,
    DISC_OPTIONS,
    HOLD_OPTIONS,
    PPO_OPTIONS,
    DiscConfig,
    PPOConfig,
)
from .learner import Losses, Metrics, StateDict, Stateful
from .magail import discriminator_loss, reward_parts
from .networks.recurrent import valid_first
from .windows import OUTPUTS, PartDiscrims, WindowDiscrim, as_rows, as_windows

PAPER_SETTINGS: dict[str, Any] = {
    "disc_coef": 1.0,
    "disc_logit_reg": 0.0,
    "disc_weight_decay": 0.0,
    "disc_grad_penalty": 10.0,
    "lr_disc": 1e-5,
    "epoch_disc": 8,
    "batch_size": 512,
}
UNUSED_OPTIONS = {*ABSORBING_OPTIONS, "balance_rewards", "state_only_reward", "disc_speed_gain"}


@dataclass
class PartReward:
    """What pays for one body part's style."""

    part: MotionPart
    disc: WindowDiscrim
    replay: ReplayBuffer  # the policy's rows, and a last column for whether the part counted there
    rows: Tensor | None = None  # of the latest rollout [T x N, width]

    def rewards(self) -> Tensor:
        """Of the latest rollout [T x N]."""
        assert self.rows is not None
        return self.disc.reward(*as_windows(self.rows, self.part))


class ICCGAN(AdversarialPPO):
    """Imitation by body part, with a discriminator, a reward and a critic head for each part.

    Args:
        buffer_exp: The parts, with the clips of each.
        options: The fields of `DiscConfig`.
    """

    preset_sections = "iccgan"
    defaults = PAPER_SETTINGS
    options = PPO_OPTIONS | DISC_OPTIONS | {"discriminators", "preset"}
    options -= {*UNUSED_OPTIONS, *HOLD_OPTIONS}
    expert_kind = "parts"
    disc_ignores_actor = True

    def __init__(
        self,
        buffer_exp: Composition,
        spec: EnvSpec,
        config: PPOConfig | None = None,
        device: torch.device | str = "cpu",
        **options: Any,
    ) -> None:
        self.buffer_exp = buffer_exp
        self.disc_config = DiscConfig(**PAPER_SETTINGS | options)
        self.has_goal = bool(spec.goal_dim and self.disc_config.task_weight)
        parts = buffer_exp.parts
        heads = len(parts) + self.has_goal if self.disc_config.critic_heads else 1
        super().__init__(spec, config, device, heads)
        with self.seeded():
            self.adopt(PartDiscrims(parts, self.disc_config))
        self.part_rewards = [
            PartReward(part, disc, self.make_replay(width + 1))
            for part, disc, width in zip(parts, self.disc, self.disc.widths, strict=True)
        ]
        self.past = _PastStates(max(part.horizon for part in parts) - 2)

    @classmethod
    def check(cls, spec: EnvSpec, disc: DiscConfig, given: Mapping[str, Any]) -> None:
        if not (disc.imitation_weight or (disc.task_weight and spec.goal_dim)):
            raise InputError("--imitation-weight is 0, and there is no other reward. Raise it.")

    @property
    def uses_task_reward(self) -> bool:  # type: ignore[override]
        return self.has_goal

    def iterate(self) -> Metrics:
        metrics = super().iterate()
        if "Episode/length" in metrics:
            metrics["train/lifetime"] = metrics["Episode/length"]
        return metrics

    # The discriminators

    def disc_loss(self, policy: Tensor, expert: Tensor) -> tuple[Tensor, Losses]:
        """The sum of the parts' losses, with the gradient penalty at blends of real and fake."""
        losses = []
        penalties = []
        scores = []
        each = zip(self.disc, self.disc.by_part(policy), self.disc.by_part(expert), strict=True)
        for disc, (fake, lengths), (real, _) in each:
            both = disc(torch.cat([fake, real]), lengths.repeat(2))
            scores_pi, scores_exp = both.chunk(2)
            shares = torch.rand(len(fake), generator=self.generator).to(fake.device)
            penalty = disc.penalty(real, fake, lengths, shares)
            weighted_penalty = self.penalty_weight * penalty
            losses.append(discriminator_loss(disc, scores_pi, scores_exp, weighted_penalty))
            penalties.append(penalty)
            scores.append(both.detach())
        metrics = self.score_metrics(*torch.cat(scores, dim=-1).chunk(2))
        metrics["Loss/grad_penalty"] = torch.stack(penalties).sum()
        return torch.stack(losses).sum(), metrics

    def score_metrics(self, scores_pi: Tensor, scores_exp: Tensor) -> Losses:
        fake = scores_pi.unflatten(1, (-1, OUTPUTS)).mean(dim=2)  # [B, parts]
        real = scores_exp.unflatten(1, (-1, OUTPUTS)).mean(dim=2)
        metrics = super().score_metrics(fake.flatten(), real.flatten())
        for index, part in enumerate(self.buffer_exp.parts):
            metrics[f"score_fake/{part.name}"] = fake[:, index].mean()
            metrics[f"score_real/{part.name}"] = real[:, index].mean()
        return metrics

    # The rewards

    @torch.no_grad()
    def rewards(self) -> tuple[Tensor, Metrics]:
        """The rewards [T, N, K] of each part and then of the goal, and what to log."""
        buffer = self.buffer
        columns = [one.rewards() for one in self.part_rewards]
        if self.has_goal:
            columns.append(self.task_rewards())
        rewards = torch.stack(columns, dim=-1).unflatten(0, buffer.valid.shape)

        style = (rewards[..., : len(self.part_rewards)] * self.shares()).sum(dim=-1)
        goal = rewards[..., -1] if self.has_goal else torch.zeros_like(style)
        metrics = reward_parts(goal[buffer.valid], style[buffer.valid])
        if self.has_goal:
            metrics["train/task_reward_0"] = metrics["Reward/rewards_t"]

        on_falling = self.disc_config.terminate_reward
        rewards = torch.where(buffer.terminated[..., None], on_falling, rewards)
        if not self.disc_config.critic_heads:
            rewards = (rewards * self.head_weights()).sum(dim=-1, keepdim=True)
        return rewards, metrics

    def shares(self) -> Tensor:
        """Each part's share [T, N, parts] of the imitation weight, by the commanded speed."""
        if self.spec.goal_dim:
            speed = self.buffer.goal[..., -1].relu()
        else:
            speed = torch.zeros_like(self.buffer.age)
        columns = []
        for part in self.buffer_exp.parts:
            slowest, fastest = part.commanded
            columns.append(part.weight * (speed.clamp(slowest, fastest) == speed))
        weights = torch.stack(columns, dim=-1)
        return weights / weights.sum(dim=-1, keepdim=True).clamp(min=1e-12)

    def head_weights(self) -> Tensor:
        """What each reward counts for [T, N, K]."""
        weights = self.disc_config.imitation_weight * self.shares()
        if self.has_goal:
            weights = nn.functional.pad(weights, (0, 1), value=self.disc_config.task_weight)
        return weights

    def advantage_weights(self) -> Tensor | None:
        return self.head_weights() if self.disc_config.critic_heads else None

    # The windows

    def observe_rollout(self) -> None:
        shares = self.shares()
        for index, reward in enumerate(self.part_rewards):
            reward.rows = as_rows(*self._policy_windows(reward.part))
            counts = ((shares[..., index] > 0) & self.buffer.valid).flatten()
            reward.replay.add(torch.cat([reward.rows, counts[:, None]], dim=1))
        self.past.remember(self.buffer.state)

    def _policy_windows(self, part: MotionPart) -> tuple[Tensor, Tensor]:
        """For each step, the frames up to its true next state, and how many are of its episode."""
        buffer = self.buffer
        states = self.past.before(buffer.state)[-(buffer.length + part.horizon - 2) :]
        frames = part.group.frames(torch.cat([states, buffer.next_state]))
        earlier, last = frames.split([len(states), buffer.length])
        shifted = [earlier[start : start + buffer.length] for start in range(part.horizon - 1)]
        windows = torch.stack([*shifted, last], dim=2).flatten(0, 1)
        lengths = (buffer.age.flatten().long() + 2).clamp(max=part.horizon)
        return part.group.window(windows, self.buffer_exp.dt), lengths

    def _expert_windows(self, part: MotionPart, count: int) -> Tensor:
        states = part.sample(count, part.horizon, self.generator).to(self.device)
        return part.group.window(part.group.frames(states), self.buffer_exp.dt)

    @property
    def has_policy_samples(self) -> bool:
        return len(self.part_rewards[0].replay) > 0

    def sample_rows(
        self, count: int, policy: Transitions | None = None, expert: Transitions | None = None
    ) -> tuple[Tensor, Tensor]:
        if policy is not None or expert is not None:
            raise InputError("ICCGAN learns from windows, not single steps. Let it draw its own.")
        samples = [self._sample_part(reward, count) for reward in self.part_rewards]
        rows_pi, rows_exp = zip(*samples, strict=True)
        return torch.cat(rows_pi, dim=1), torch.cat(rows_exp, dim=1)

    def _sample_part(self, reward: PartReward, count: int) -> tuple[Tensor, Tensor]:
        """One part's rows of the policy and of the expert, which its normaliser sees too."""
        kept = reward.replay.rows[: len(reward.replay)]
        counted = kept[:, -1].cpu() + 1e-9
        chosen = torch.multinomial(counted, count, replacement=True, generator=self.generator)
        rows_pi = kept[chosen, :-1]
        fake, lengths = as_windows(rows_pi, reward.part)
        real = self._expert_windows(reward.part, count)
        frames = valid_first(torch.cat([fake, real]), lengths.repeat(2))
        reward.disc.normalizer.update(frames.flatten(0, 1))
        # The reference is cut to the policy's lengths, or a short window would give it away.
        return rows_pi, as_rows(real, lengths)

    def resume_state(self) -> dict[str, Stateful]:
        state = super().resume_state() | {"past": self.past}
        if self.disc_config.replay_size:
            state |= {f"replay/{one.part.name}": one.replay for one in self.part_rewards}
        return state


class _PastStates:
    """The last states of the rollout before, which the next one's first windows reach back into."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.states = torch.zeros(0)

    def before(self, states: Tensor) -> Tensor:
        """`states` [T, N, state] with `length` earlier ones in front."""
        if self.states.shape[1:] != states.shape[1:]:  # every episode is new, so none is read
            self.states = states[:1].expand(self.length, -1, -1)
        return torch.cat([self.states.to(states), states])

    def remember(self, states: Tensor) -> None:
        self.states = self.before(states)[len(states) :].clone()

    def state_dict(self) -> StateDict:
        return {"states": self.states}

    def load_state_dict(self, saved: StateDict) -> None:
        self.states = saved["states"]
