"""ICCGAN, and composite motion with a critic head for each reward (Xu et al. 2021, 2023)."""

from typing import Any

import torch
from torch import Tensor, nn

from magail.buffers.motion.composition import Composition, MotionPart
from magail.envs.protocol import BatchedEnv, EnvSpec

from .config import DiscConfig, PPOConfig
from .learner import Metrics, mean_metrics
from .networks.recurrent import WindowEncoder, valid_first
from .networks.trunks import Trunk
from .normalizer import Normalizer
from .objectives import Hinge, accuracies
from .optimizer import Optimizer
from .ppo import PPO

OUTPUTS = 32
REFERENCE_SETTINGS: dict[str, Any] = {
    "disc_grad_penalty": 10.0,
    "lr_disc": 1e-5,
    "epoch_disc": 8,
    "batch_size": 512,
}


class WindowDiscrim(nn.Module):
    """An ensemble of scores for raw windows [B, H, F], of which the last `lengths` frames count."""

    def __init__(self, inputs: int, config: DiscConfig) -> None:
        super().__init__()
        self.objective = Hinge()
        self.normalizer = Normalizer(inputs)
        self.encoder = WindowEncoder(inputs, config.disc_gru)
        self.trunk = Trunk(config.disc_gru, config.disc_hidden, nn.ReLU)
        self.linear = nn.Linear(self.trunk.width, OUTPUTS)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):  # the outputs begin unlike each other
                nn.init.orthogonal_(layer.weight, 1 if layer is self.linear else 2**0.5)
                nn.init.zeros_(layer.bias)

    def normalize(self, windows: Tensor, lengths: Tensor) -> Tensor:
        return self.normalizer.normalize_torch(valid_first(windows, lengths))

    def score(self, normalized: Tensor, lengths: Tensor) -> Tensor:
        return self.linear(self.trunk(self.encoder(normalized, lengths)))

    def forward(self, windows: Tensor, lengths: Tensor) -> Tensor:
        return self.score(self.normalize(windows, lengths), lengths)

    def penalty(self, real: Tensor, fake: Tensor, lengths: Tensor, shares: Tensor) -> Tensor:
        """How far from 1 the summed scores' slope is, at blends of the two."""
        real, fake = self.normalize(real, lengths), self.normalize(fake, lengths)
        blend = real.lerp(fake, shares[:, None, None]).requires_grad_()
        (slope,) = torch.autograd.grad(self.score(blend, lengths).sum(), blend, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()


class ICCGAN(PPO):
    """A discriminator for each part of `buffer_exp`. The keywords are those of `DiscConfig`."""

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
            discs = [WindowDiscrim(part.group.width, self.disc_config) for part in parts]
        self.disc = nn.ModuleList(discs).to(self.device)
        self.optim_d = Optimizer(
            self.disc.parameters(), self.disc_config.lr_disc, self.disc_config.disc_max_grad_norm
        )
        self.terms = list(zip(parts, discs, strict=True))
        self.past = _Past(max(part.horizon for part in parts) - 2)
        self.windows: list[tuple[Tensor, Tensor]] = []  # of each part: the rollout's, and lengths

    def attach(self, env: BatchedEnv, starts: Any = None) -> None:
        super().attach(env, self.buffer_exp if starts is None else starts)

    def collect(self) -> Metrics:
        metrics = super().collect()
        states = self.past.before(self.buffer.state)
        self.windows = [self._policy_windows(part, states) for part, _ in self.terms]
        return metrics

    def _policy_windows(self, part: MotionPart, states: Tensor) -> tuple[Tensor, Tensor]:
        """For each step, the frames up to its true next state, and how many are of its episode."""
        buffer, horizon = self.buffer, part.horizon
        states = states[-(buffer.length + horizon - 2) :]
        earlier, last = part.group.frames(torch.cat([states, buffer.next_state])).split(
            [len(states), buffer.length]
        )
        shifted = [earlier[start : start + buffer.length] for start in range(horizon - 1)]
        frames = torch.stack([*shifted, last], dim=2).flatten(0, 1)
        lengths = (buffer.age.flatten().long() + 2).clamp(max=horizon)
        return part.group.window(frames, self.buffer_exp.dt), lengths

    def expert_windows(self, part: MotionPart, count: int) -> Tensor:
        states = part.sample(count, part.horizon, self.generator).to(self.device)
        return part.group.window(part.group.frames(states), self.buffer_exp.dt)

    def shares(self) -> Tensor:
        """Each part's share [T, N, parts] of the imitation weight, by the commanded speed."""
        speed = self.buffer.goal[..., -1] if self.spec.goal_dim else 0 * self.buffer.age
        speed = speed.clamp(min=0)
        weights = torch.stack(
            [
                p.weight * ((speed >= p.commanded[0]) & (speed <= p.commanded[1]))
                for p, _ in self.terms
            ],
            dim=-1,
        )
        return weights / weights.sum(dim=-1, keepdim=True).clamp(min=1e-12)

    def update(self) -> Metrics:
        return self.train_disc() | super().update()

    def train_disc(self) -> Metrics:
        """`epoch_disc` steps, each discriminator on the steps at which it counts."""
        size, steps = self.disc_config.batch_size, self.disc_config.epoch_disc
        counting = ((self.shares() > 0) & self.buffer.valid[..., None]).flatten(0, 1).cpu()
        batches = []
        for (part, disc), (windows, lengths), counts in zip(
            self.terms, self.windows, counting.T, strict=True
        ):
            rows = torch.multinomial(counts + 1e-9, size * steps, True, generator=self.generator)
            fake, real = windows[rows], self.expert_windows(part, size * steps)
            disc.normalizer.update(
                valid_first(torch.cat([fake, real]), lengths[rows].repeat(2)).flatten(0, 1)
            )
            # The reference is cut to the policy's lengths, or a short window would give it away.
            batches.append(
                zip(fake.split(size), real.split(size), lengths[rows].split(size), strict=True)
            )
        return mean_metrics([self.update_disc(step) for step in zip(*batches, strict=True)])

    def update_disc(self, batches: tuple[tuple[Tensor, Tensor, Tensor], ...]) -> dict[str, Tensor]:
        """One step on each part's raw windows of policy and expert, and their lengths."""
        loss, metrics, fakes, reals = torch.zeros((), device=self.device), {}, [], []
        for (part, disc), (fake, real, lengths) in zip(self.terms, batches, strict=True):
            scores = disc(torch.cat([fake, real]), lengths.repeat(2)).chunk(2)
            shares = torch.rand(len(fake), generator=self.generator).to(self.device)
            penalty = disc.penalty(real, fake, lengths, shares)
            loss = (
                loss + disc.objective.loss(*scores) + self.disc_config.disc_grad_penalty * penalty
            )
            fakes.append(scores[0].detach().mean(dim=1))
            reals.append(scores[1].detach().mean(dim=1))
            metrics[f"score_fake/{part.name}"] = fakes[-1].mean()
            metrics[f"score_real/{part.name}"] = reals[-1].mean()
        self.optim_d.descend(loss)
        scores_pi, scores_exp = torch.cat(fakes), torch.cat(reals)
        self.histograms = {"Logits/policy": scores_pi, "Logits/expert": scores_exp}
        return metrics | accuracies(scores_pi, scores_exp) | {"Loss/disc": loss.detach()}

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
        terms = [
            disc.objective.reward(disc(*seen))
            for (_, disc), seen in zip(self.terms, self.windows, strict=True)
        ]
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

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"disc": self.disc, "optim_d": self.optim_d}

    def progress(self) -> dict[str, Any]:
        return super().progress() | {"past": self.past}

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        return saved | {"config": saved["config"] | vars(self.disc_config)}


class _Past:
    """The last states of the rollout before, which the next one's first windows reach back into."""

    def __init__(self, length: int) -> None:
        self.length, self.states = length, torch.zeros(0)

    def before(self, states: Tensor) -> Tensor:
        """`states` [T, N, state] with `length` earlier ones in front."""
        if self.states.shape[1:] != states.shape[1:]:  # every episode is new, so none is read
            self.states = states[:1].expand(self.length, -1, -1)
        joined = torch.cat([self.states.to(states), states])
        self.states = joined[len(states) :].clone()
        return joined

    def state_dict(self) -> dict[str, Any]:
        return {"states": self.states}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.states = saved["states"]
