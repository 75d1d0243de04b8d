"""ICCGAN, and composite motion with a critic head for each reward (Xu et al. 2021, 2023)."""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from magail.base.errors import InputError
from magail.buffers.motion.composition import Composition, MotionPart
from magail.buffers.replay import ReplayBuffer
from magail.envs.protocol import EnvSpec

from .adversarial import Adversarial
from .config import DISC_OPTIONS, HOLD_OPTIONS, PPO_OPTIONS, DiscConfig, PPOConfig
from .learner import Metrics
from .windows import OUTPUTS, PartDiscrims, WindowTerm, as_rows

PLAIN_LOSS = {"disc_coef": 1.0, "disc_logit_reg": 0.0, "disc_weight_decay": 0.0}
REFERENCE_SETTINGS: dict[str, Any] = PLAIN_LOSS | {"disc_grad_penalty": 10.0, "lr_disc": 1e-5}
REFERENCE_SETTINGS |= {"epoch_disc": 8, "batch_size": 512}


class ICCGAN(Adversarial):
    """A reward term for each part of `buffer_exp`. The keywords are those of `DiscConfig`."""

    preset_sections = "iccgan"
    defaults = REFERENCE_SETTINGS
    options = PPO_OPTIONS | DISC_OPTIONS | {"discriminators", "preset"}
    options -= {
        "absorbing",
        "balance_rewards",
        "state_only_reward",
        "disc_speed_gain",
        *HOLD_OPTIONS,
    }
    expert_kind = "parts"
    disc_ignores_actor = True
    reward_terms: list[WindowTerm]  # type: ignore[assignment]

    def __init__(
        self,
        buffer_exp: Composition,
        spec: EnvSpec,
        config: PPOConfig | None = None,
        device: torch.device | str = "cpu",
        **options: Any,
    ) -> None:
        self.buffer_exp, self.disc_config = buffer_exp, DiscConfig(**REFERENCE_SETTINGS | options)
        self.has_goal = bool(spec.goal_dim and self.disc_config.task_weight)
        parts = buffer_exp.parts
        heads = len(parts) + self.has_goal if self.disc_config.critic_heads else 1
        super().__init__(spec, config, device, heads)
        with self.seeded():
            self.adopt(PartDiscrims(parts, self.disc_config))
        self.terms = list(zip(parts, self.disc, strict=True))
        self.reward_terms = list(map(self._term, parts, self.disc, self.disc.widths))
        self.past = _Past(max(part.horizon for part in parts) - 2)

    def _term(self, part: MotionPart, disc: nn.Module, width: int) -> WindowTerm:
        rows = max(self.disc_config.replay_size, self.config.num_envs * self.config.rollout_steps)
        data = functools.partial(self.expert_windows, part), self._policy_windows
        replay = ReplayBuffer(rows, width + 1, self.device)
        return WindowTerm(part.name, *data, disc, replay, self.generator, part)

    @classmethod
    def check(cls, spec: EnvSpec, disc: DiscConfig, given: Mapping[str, Any]) -> None:
        if not (disc.imitation_weight or (disc.task_weight and spec.goal_dim)):
            raise InputError("--imitation-weight is 0, and there is no other reward. Raise it.")

    @property
    def uses_task_reward(self) -> bool:  # type: ignore[override]
        return self.has_goal

    @property
    def windows(self) -> list[tuple[Tensor, Tensor]]:
        """Of each part: the rollout's windows, and their lengths."""
        return [term.windows for term in self.reward_terms]

    def collect(self) -> Metrics:
        metrics = super().collect()
        self.past.remember(self.buffer.state)
        return metrics

    def _policy_windows(self, part: MotionPart) -> Any:
        """For each step: the frames up to its true next state, how many of them are of its
        episode, and whether the part counts."""
        buffer, horizon = self.buffer, part.horizon
        states = self.past.before(buffer.state)[-(buffer.length + horizon - 2) :]
        seen = part.group.frames(torch.cat([states, buffer.next_state]))
        earlier, last = seen.split([len(states), buffer.length])
        shifted = [earlier[start : start + buffer.length] for start in range(horizon - 1)]
        frames = torch.stack([*shifted, last], dim=2).flatten(0, 1)
        lengths = (buffer.age.flatten().long() + 2).clamp(max=horizon)
        share = self.shares()[..., [one.name for one, _ in self.terms].index(part.name)]
        counts = ((share > 0) & buffer.valid).flatten()
        return part.group.window(frames, self.buffer_exp.dt), lengths, counts

    def expert_windows(self, part: MotionPart, count: int) -> Tensor:
        states = part.sample(count, part.horizon, self.generator).to(self.device)
        return part.group.window(part.group.frames(states), self.buffer_exp.dt)

    def shares(self) -> Tensor:
        """Each part's share [T, N, parts] of the imitation weight, by the commanded speed."""
        speed = (self.buffer.goal[..., -1] if self.spec.goal_dim else 0 * self.buffer.age).relu()
        spans = [(part.weight, *part.commanded) for part, _ in self.terms]
        weights = torch.stack([w * (speed.clamp(*span) == speed) for w, *span in spans], dim=-1)
        return weights / weights.sum(dim=-1, keepdim=True).clamp(min=1e-12)

    def sample_rows(
        self, count: int, policy: Any = None, expert: Any = None
    ) -> tuple[Tensor, Tensor]:
        if policy is not None or expert is not None:
            raise InputError("ICCGAN learns from windows, not single steps. Let it draw its own.")
        ours, theirs = zip(*(term.sample(count) for term in self.reward_terms), strict=True)
        return torch.cat(ours, dim=1), torch.cat(theirs, dim=1)

    def by_term(self, rows: Tensor) -> list[Tensor]:
        return list(rows.split(self.disc.widths, dim=1))

    def update_disc(self, batches: Any, pairs_exp: Tensor | None = None) -> dict[str, Tensor]:
        """Takes raw rows like MAGAIL, or each part's policy windows, expert windows and lengths."""
        if pairs_exp is None:
            sides = [[as_rows(part[side], part[2]) for part in batches] for side in (0, 1)]
            batches, pairs_exp = (torch.cat(rows, dim=1) for rows in sides)
        return super().update_disc(batches, pairs_exp)

    def score_metrics(self, scores_pi: Tensor, scores_exp: Tensor) -> dict[str, Tensor]:
        fake, real = (s.unflatten(1, (-1, OUTPUTS)).mean(dim=2).T for s in (scores_pi, scores_exp))
        metrics = super().score_metrics(fake.flatten(), real.flatten())
        for term, *scores in zip(self.reward_terms, fake.mean(1), real.mean(1), strict=True):
            metrics[f"score_fake/{term.name}"], metrics[f"score_real/{term.name}"] = scores
        return metrics

    def head_weights(self) -> Tensor:
        """[T, N, K]: the parts', then the goal's."""
        weights = self.disc_config.imitation_weight * self.shares()
        if self.has_goal:
            weights = nn.functional.pad(weights, (0, 1), value=self.disc_config.task_weight)
        return weights

    def advantage_weights(self) -> Tensor | None:
        return self.head_weights() if self.disc_config.critic_heads else None

    @torch.no_grad()
    def rewards(self) -> tuple[Tensor, Metrics]:
        buffer, config = self.buffer, self.disc_config
        terms = [term.disc.objective.reward(term.disc(*term.windows)) for term in self.reward_terms]
        terms += [self.task_rewards()] if self.has_goal else []
        rewards = torch.stack(terms, dim=-1).unflatten(0, buffer.valid.shape)
        styles = (rewards[..., : len(self.terms)] * self.shares()).sum(dim=-1)
        metrics = {"Reward/rewards_i": float(styles[buffer.valid].mean())}
        metrics["Reward/rewards_i_std"] = float(styles[buffer.valid].std(correction=0))
        metrics["Reward/rewards_t"] = float(rewards[..., -1][buffer.valid].mean()) * self.has_goal
        if self.has_goal:
            metrics["train/task_reward_0"] = metrics["Reward/rewards_t"]
        rewards = torch.where(buffer.terminated[..., None], config.terminate_reward, rewards)
        if not config.critic_heads:
            rewards = (rewards * self.head_weights()).sum(dim=-1, keepdim=True)
        return rewards, metrics

    def iterate(self) -> Metrics:
        metrics = super().iterate()
        if "Episode/length" in metrics:
            metrics["train/lifetime"] = metrics["Episode/length"]
        return metrics

    def progress(self) -> dict[str, Any]:
        kept = self.reward_terms if self.disc_config.replay_size else []
        replays = {f"replay/{term.name}": term.replay for term in kept}
        return super().progress() | {"past": self.past} | replays


class _Past:
    """The last states of the rollout before, which the next one's first windows reach back into."""

    def __init__(self, length: int) -> None:
        self.length, self.states = length, torch.zeros(0)

    def before(self, states: Tensor) -> Tensor:
        """`states` [T, N, state] with `length` earlier ones in front."""
        if self.states.shape[1:] != states.shape[1:]:  # every episode is new, so none is read
            self.states = states[:1].expand(self.length, -1, -1)
        return torch.cat([self.states.to(states), states])

    def remember(self, states: Tensor) -> None:
        self.states = self.before(states)[len(states) :].clone()

    def state_dict(self) -> dict[str, Any]:
        return {"states": self.states}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.states = saved["states"]
