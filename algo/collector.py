"""The one rollout loop: step, record, then reset."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from magail.base.errors import InputError, TrainingError
from magail.buffers.rollout import RolloutBuffer
from magail.buffers.transitions import Expert
from magail.envs.protocol import BatchedEnv, Holding, Masking, Step

from .config import PPOConfig
from .networks.actor import Actor
from .threads import torch_threads


class Collector:
    """Keeps the episodes that are under way from one rollout to the next."""

    CARRIED = ("obs", "state", "returns", "lengths", "head_start", "goal", "succeeded")

    def __init__(
        self,
        env: BatchedEnv,
        config: PPOConfig,
        generator: torch.Generator,
        expert: Expert | None,
        stack_frames: Callable[..., Tensor] = lambda obs, memory=None: obs,
    ) -> None:
        self.stack_frames = stack_frames
        self.env, self.config, self.generator, self.expert = env, config, generator, expert
        self.device = getattr(env, "device", torch.device("cpu"))
        self.asynchronous = getattr(env, "asynchronous", False)
        self.may_mask = env.spec.discrete and isinstance(env, Masking)
        self.diverged, self.hold, self.has_goal = 0, 1, False
        self.gathered: dict[str, float] | None = None  # of a rollout made together with others
        self.restart()

    def set_hold(self, steps: int) -> None:
        """From now on each action lasts that many env steps."""
        if not isinstance(self.env, Holding):
            raise InputError(f"{self.env.spec.id} cannot hold an action. Use --hold-actions 1.")
        self.env.hold(steps)
        self.hold = steps

    def restart(self) -> None:
        count = self.env.num_envs
        (coins,), starts = self._draw_starts(1)
        obs, self.state = self._reset(torch.ones_like(coins), coins, starts)
        self.obs, self.goal = self.stack_frames(obs), self._goal(obs)
        self.returns, self.lengths = self.obs.new_zeros(count), self.obs.new_zeros(count)
        self.succeeded = self.obs.new_zeros(count)
        # First episodes are cut at random lengths, or the envs would all restart together forever.
        spread = max(self.config.episode_steps, 1)
        self.head_start = torch.randint(spread, (count,), generator=self.generator).to(self.obs)

    def _goal(self, obs: Tensor) -> Tensor:
        return obs[:, obs.shape[1] - self.env.spec.goal_dim :]

    def _draw_starts(self, steps: int) -> tuple[Tensor, Tensor | None]:
        """Which episodes [steps, N] would begin in an expert state, and N such states."""
        count, share = self.env.num_envs, self.config.expert_start_prob
        coins = (torch.rand(steps, count, generator=self.generator) < share).to(self.device)
        if self.expert is None or not share:
            return coins, None
        return coins, self.expert.sample_states(count, self.generator).to(self.device)

    def _any(self, mask: Tensor) -> bool:
        """Asking would wait for a GPU. A reset of no env is cheaper."""
        return self.asynchronous or bool(mask.any())

    def _reset(self, mask: Tensor, coins: Tensor, starts: Tensor | None) -> tuple[Tensor, Tensor]:
        if starts is None or not self._any(mask & coins):
            return self.env.reset(mask)
        if self._any(mask & ~coins):
            self.env.reset(mask & ~coins)
        return self.env.reset(mask & coins, starts)

    def collect(self, actor: Actor, buffer: RolloutBuffer) -> dict[str, float]:
        """Fill `buffer`, and return the statistics of the episodes that ended."""
        metrics, self.gathered = self.gathered, None
        if metrics is None:
            (metrics,) = collect_together([(self, actor, buffer)], lambda a: [self.env.step(a[0])])
        return metrics

    def _draw(self, actor: Actor, length: int) -> list[tuple[Tensor, Tensor, Tensor | None]]:
        """All that is random in each step, so that the steps need nothing from the host."""
        noise = actor.distribution.noise((length, self.env.num_envs), self.generator)
        coins, states = self._draw_starts(length)
        starts = [None if states is None else states.roll(t, 0) for t in range(length)]
        return list(zip(noise.to(self.device), coins, starts, strict=True))

    def _summary(self, buffer: RolloutBuffer, totals: Tensor) -> dict[str, float]:
        if check := getattr(self.env, "check", None):
            check()
        episodes, returns, lengths, falls, successes, diverged = totals.tolist()
        self.diverged += int(diverged)
        if diverged and not buffer.valid.any():
            raise TrainingError(f"Every step of a rollout in {self.env.spec.id} was not finite.")
        metrics = {"Episode/diverged": float(self.diverged)}
        if episodes:
            metrics["Episode/return"] = returns / episodes
            metrics["Episode/length"] = lengths / episodes
            metrics["Episode/terminated"] = falls / episodes
        if episodes and self.has_goal:
            metrics["Episode/success_rate"] = successes / episodes
        return metrics

    def _act(self, actor: Actor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The action mask, the distribution's parameters, the sample, and the env's action."""
        legal = cast(Masking, self.env).legal_actions() if self.may_mask else None
        params = actor.params(actor.network_input(self.obs), legal)
        if legal is None:
            legal = params.new_ones(len(params), sum(self.env.spec.choices), dtype=torch.bool)
        sample = actor.distribution.perturb(params, noise)
        return legal, params, sample, actor.distribution.to_env(sample)

    def _record(
        self, buffer: RolloutBuffer, acted: Any, step: Step, coins: Tensor, starts: Any
    ) -> Tensor:
        legal, params, sample, action = acted
        valid = ~step.diverged if step.idle is None else ~(step.diverged | step.idle)
        reward = torch.where(valid[:, None], step.reward, 0.0)
        self.returns += reward.sum(dim=1)
        self.lengths += self.hold
        terminated, truncated = step.terminated & valid, step.truncated | ~valid
        if self.config.episode_steps:
            truncated |= self.lengths + self.head_start >= self.config.episode_steps
        next_obs = torch.where(valid[:, None], self.stack_frames(step.next_obs, self.obs), self.obs)
        next_state = torch.where(valid[:, None], step.next_state, self.state)
        buffer.add(
            obs=self.obs,
            next_obs=next_obs,
            state=self.state,
            next_state=next_state,
            legal=legal,
            sample=sample,
            action=action,
            distribution=params,
            task_reward=reward,
            terminated=terminated,
            truncated=truncated,
            age=self.lengths - self.hold,
            goal=self.goal,
            valid=valid,
            penalty=torch.where(valid, 0.0 if step.penalty is None else step.penalty, 0.0),
            pushed=torch.zeros_like(valid) if step.pushed is None else step.pushed,
        )
        done = terminated | truncated
        if step.success is not None:
            self.has_goal, self.succeeded = True, self.succeeded.maximum(step.success)
        counted = [done, self.returns, self.lengths, terminated, self.succeeded, step.diverged]
        totals = torch.stack(counted) @ (done if step.idle is None else done & ~step.idle).float()
        self.obs, self.state, self.goal = next_obs, next_state, self._goal(step.next_obs)
        if self._any(done):
            obs, self.state = self._reset(done, coins, starts)
            self.obs = torch.where(done[:, None], self.stack_frames(obs), next_obs)
            self.goal = self._goal(obs)
            for counter in (self.returns, self.lengths, self.head_start, self.succeeded):
                counter.masked_fill_(done, 0)
        return totals

    def state_dict(self) -> dict[str, Any]:
        carried = {name: getattr(self, name).clone() for name in self.CARRIED}
        return carried | {
            "env": self.env.state_dict(),
            "diverged": self.diverged,
            "hold": self.hold,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.diverged = saved["diverged"]
        if saved.get("hold", 1) != self.hold:
            self.set_hold(saved.get("hold", 1))
        if self.env.load_state_dict(saved["env"]):
            # Version 1 lacks both of these, and version 2 the second.
            saved = {"goal": self._goal(saved["obs"]), "succeeded": self.succeeded} | saved
            for name in self.CARRIED:
                setattr(self, name, saved[name].to(self.obs.device))
        else:
            self.restart()


@torch.no_grad()
def collect_together(
    players: Sequence[tuple[Collector, Actor, RolloutBuffer]],
    step: Callable[[list[Tensor]], Sequence[Step]],
) -> list[dict[str, float]]:
    """One rollout of collectors that act at once, and whose actions `step` takes together."""
    drawn, totals = [], [[] for _ in players]  # type: ignore[var-annotated]
    for collector, actor, buffer in players:
        buffer.clear()
        drawn.append(collector._draw(actor, buffer.length))
    # Idle torch threads spin, and would take the cores from the physics threads.
    with torch_threads(1):
        for now in zip(*drawn, strict=True):
            acted = [c._act(actor, own[0]) for (c, actor, _), own in zip(players, now, strict=True)]
            for index, result in enumerate(step([action for *_, action in acted])):
                collector, _, buffer = players[index]
                totals[index].append(
                    collector._record(buffer, acted[index], result, *now[index][1:])
                )
    each = zip(players, totals, strict=True)
    return [
        collector._summary(buffer, torch.stack(own).sum(dim=0))
        for (collector, _, buffer), own in each
    ]
