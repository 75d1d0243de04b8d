"""The one rollout loop: act, step, record, and then reset."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from magail.base.errors import InputError, TrainingError
from magail.buffers.rollout import RolloutBuffer
from magail.buffers.transitions import Episodic, Expert
from magail.envs.protocol import Accelerated, BatchedEnv, Itemised, Masking, Stage, Staged, Step

from .config import PPOConfig
from .learner import Metrics
from .networks.actor import Actor
from .threads import torch_threads


class Draw(NamedTuple):
    """All that is random in one step of N envs. It is drawn ahead, so that a GPU never waits."""

    noise: Tensor  # [N, action]
    from_expert: Tensor  # [N], whether an episode that begins now does so in an expert state
    expert_states: Tensor | None  # [N, state]
    cut: Tensor | None = None  # [N], whether the episode ends after this step, as at a time limit


class Decision(NamedTuple):
    """What the actor chose in N envs. The fields are those of `RolloutBuffer`."""

    legal: Tensor
    distribution: Tensor
    sample: Tensor
    action: Tensor


class Collector:
    """Steps a batched env, and keeps the episodes under way from one rollout to the next.

    Args:
        actor: Says how observations are stacked into its input.
        starts: Where the episodes that start from an expert state take it from.
        stagger: Without `episode_steps`, the most steps after which first episodes are cut.
    """

    STATE_KEYS = ("obs", "state", "returns", "lengths", "head_start", "goal", "succeeded")

    def __init__(
        self,
        env: BatchedEnv,
        actor: Actor,
        config: PPOConfig,
        generator: torch.Generator,
        starts: Expert | None,
        stagger: int = 0,
    ) -> None:
        self.env = env
        self.stack_frames = actor.stack_frames
        self.device = actor.device
        self.config = config
        self.generator = generator
        self.starts = starts
        self.stage = Stage()
        self.diverged = 0  # steps so far
        self.reports_success = False
        self.stagger = config.episode_steps or stagger
        self._goal_columns = env.spec.groups.goal
        self._masking = env if env.spec.discrete and isinstance(env, Masking) else None
        self._accelerated = env if isinstance(env, Accelerated) else None
        self.restart()

    def set_stage(self, stage: Stage) -> None:
        """Collect in this stage from now on."""
        if stage == self.stage:
            return
        if isinstance(self.env, Staged):
            self.env.set_stage(stage)
        elif stage.action_repeat > 1:
            raise InputError(f"{self.env.spec.id} cannot hold an action. Use --hold-actions 1.")
        self.stage = stage

    def restart(self) -> None:
        """Begin a new episode in every env."""
        count = self.env.num_envs
        (from_expert,), expert_states = self._draw_starts(1)
        obs, self.state = self._reset(torch.ones_like(from_expert), from_expert, expert_states)
        self.obs = self.stack_frames(obs)
        self.goal = self._goal(obs)
        self.returns = self.obs.new_zeros(count)
        self.lengths = self.obs.new_zeros(count)
        self.succeeded = self.obs.new_zeros(count)
        # First episodes are cut at random lengths, or the envs would all restart together forever.
        spread = max(self.stagger, 1)
        self.head_start = torch.randint(spread, (count,), generator=self.generator).to(self.obs)

    def collect(self, actor: Actor, buffer: RolloutBuffer) -> Metrics:
        """Fill `buffer`, and return the statistics of the episodes that ended."""

        def step(actions: list[Tensor]) -> list[Step]:
            return [self.env.step(actions[0])]

        return collect_together([Player(self, actor, buffer)], step)[0]

    def draw(self, actor: Actor, steps: int) -> list[Draw]:
        """The random numbers of that many steps."""
        noise = actor.distribution.noise((steps, self.env.num_envs), self.generator)
        noise = noise.to(self.device)
        from_expert, states = self._draw_starts(steps)
        if states is None:
            return [Draw(noise[t], from_expert[t], None) for t in range(steps)]
        return [Draw(noise[t], from_expert[t], states.roll(t, 0)) for t in range(steps)]

    def decide(self, actor: Actor, draw: Draw) -> Decision:
        """Choose an action in every env."""
        legal = self._masking.legal_actions() if self._masking else None
        params = actor.params(actor.network_input(self.obs), legal)
        if legal is None:
            legal = params.new_ones(len(params), sum(self.env.spec.choices), dtype=torch.bool)
        sample = actor.distribution.perturb(params, draw.noise)
        return Decision(legal, params, sample, actor.distribution.to_env(sample))

    def record(self, buffer: RolloutBuffer, decision: Decision, step: Step, draw: Draw) -> Tensor:
        """Add a step to `buffer`, and begin new episodes where it ended one.

        Returns:
            The totals over those episodes that `summarise` takes.
        """
        valid = ~step.diverged
        if step.idle is not None:
            valid = valid & ~step.idle
        reward = torch.where(valid[:, None], step.reward, 0.0)
        age = self.lengths.clone()
        self.returns += reward.sum(dim=1)
        self.lengths += self.stage.action_repeat

        terminated = step.terminated & valid
        truncated = step.truncated | ~valid
        if draw.cut is not None:
            truncated |= draw.cut
        if self.config.episode_steps:
            truncated |= self.lengths + self.head_start >= self.config.episode_steps
        elif self.stagger:
            truncated |= (self.head_start > 0) & (self.lengths + self.head_start >= self.stagger)
        next_obs = torch.where(valid[:, None], self.stack_frames(step.next_obs, self.obs), self.obs)
        next_state = torch.where(valid[:, None], step.next_state, self.state)
        buffer.add(
            **decision._asdict(),
            obs=self.obs,
            next_obs=next_obs,
            state=self.state,
            next_state=next_state,
            task_reward=reward,
            terminated=terminated,
            truncated=truncated,
            age=age,
            goal=self.goal,
            valid=valid,
            penalty=torch.where(valid, 0.0 if step.penalty is None else step.penalty, 0.0),
            pushed=torch.zeros_like(valid) if step.pushed is None else step.pushed,
        )
        self.obs = next_obs
        self.state = next_state
        self.goal = self._goal(step.next_obs)
        if step.success is not None:
            self.reports_success = True
            self.succeeded = self.succeeded.maximum(step.success)

        done = terminated | truncated
        counted = done if step.idle is None else done & ~step.idle
        figures = [done, self.returns, self.lengths, terminated, self.succeeded, step.diverged]
        totals = torch.stack(figures) @ counted.float()
        if self._any(done):
            self._begin_episodes(done, draw)
        return totals

    def summarise(self, buffer: RolloutBuffer, totals: Tensor) -> Metrics:
        """What to log of a rollout, from the sum of what `record` returned."""
        if self._accelerated:
            self._accelerated.check()
        episodes, returns, lengths, terminations, successes, diverged = totals.tolist()
        self.diverged += int(diverged)
        if diverged and not buffer.valid.any():
            raise TrainingError(f"Every step of a rollout in {self.env.spec.id} was not finite.")
        metrics = {"Episode/diverged": float(self.diverged)}
        if episodes:
            metrics["Episode/return"] = returns / episodes
            metrics["Episode/length"] = lengths / episodes
            metrics["Episode/terminated"] = terminations / episodes
        if episodes and self.reports_success:
            metrics["Episode/success_rate"] = successes / episodes
        if isinstance(self.env, Itemised):
            metrics.update(self.env.term_means())
        return metrics

    def _begin_episodes(self, done: Tensor, draw: Draw) -> None:
        obs, self.state = self._reset(done, draw.from_expert, draw.expert_states)
        self.obs = torch.where(done[:, None], self.stack_frames(obs), self.obs)
        self.goal = self._goal(obs)
        for counter in (self.returns, self.lengths, self.head_start, self.succeeded):
            counter.masked_fill_(done, 0)

    def _goal(self, obs: Tensor) -> Tensor:
        return obs[:, self._goal_columns]

    def _draw_starts(self, steps: int) -> tuple[Tensor, Tensor | None]:
        """Which episodes [steps, N] would begin in an expert state, and N such states."""
        count = self.env.num_envs
        chance = torch.rand(steps, count, generator=self.generator)
        from_expert = (chance < self.config.expert_start_prob).to(self.device)
        if self.starts is None or not self.config.expert_start_prob:
            return from_expert, None
        opening_prob = self.config.opening_start_prob
        if opening_prob and isinstance(self.starts, Episodic):
            states = self.starts.sample_starts(count, opening_prob, self.generator)
        else:
            states = self.starts.sample_states(count, self.generator)
        return from_expert, states.to(self.device)

    def _any(self, mask: Tensor) -> bool:
        """Asking would wait for a GPU. There, a reset of no env is cheaper."""
        if self._accelerated and self._accelerated.asynchronous:
            return True
        return bool(mask.any())

    def _reset(
        self, mask: Tensor, from_expert: Tensor, expert_states: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if expert_states is None or not self._any(mask & from_expert):
            return self.env.reset(mask)
        if self._any(mask & ~from_expert):
            self.env.reset(mask & ~from_expert)
        return self.env.reset(mask & from_expert, expert_states)

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {key: getattr(self, key).clone() for key in self.STATE_KEYS}
        state["env"] = self.env.state_dict()
        state["diverged"] = self.diverged
        state["hold"] = self.stage.action_repeat
        return state

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.diverged = saved["diverged"]
        self.set_stage(Stage(action_repeat=saved.get("hold", 1)))
        if not self.env.load_state_dict(saved["env"]):
            self.restart()
            return
        # Version 1 lacks both of these, and version 2 the second.
        saved = {"goal": self._goal(saved["obs"]), "succeeded": self.succeeded} | saved
        for key in self.STATE_KEYS:
            setattr(self, key, saved[key].to(self.device))


class Player(NamedTuple):
    """One of the parties that act in a rollout. With several agents, each team is one."""

    collector: Collector
    actor: Actor
    buffer: RolloutBuffer


@torch.no_grad()
def collect_together(
    players: Sequence[Player], step: Callable[[list[Tensor]], Sequence[Step]]
) -> list[Metrics]:
    """One rollout of players that act at once, and whose actions `step` takes together."""
    draws = []
    for collector, actor, buffer in players:
        buffer.clear()
        draws.append(collector.draw(actor, buffer.length))

    totals: list[list[Tensor]] = [[] for _ in players]
    # Idle torch threads spin, and would take the cores from the physics threads.
    with torch_threads(1):
        for now in zip(*draws, strict=True):
            decisions = [
                player.collector.decide(player.actor, draw)
                for player, draw in zip(players, now, strict=True)
            ]
            steps = step([decision.action for decision in decisions])
            for i, (collector, _, buffer) in enumerate(players):
                totals[i].append(collector.record(buffer, decisions[i], steps[i], now[i]))

    return [
        player.collector.summarise(player.buffer, torch.stack(own).sum(dim=0))
        for player, own in zip(players, totals, strict=True)
    ]
