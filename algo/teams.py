"""Several agents in one env (Song et al. 2018): each team is an ordinary learner of its rows."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from magail.buffers.demos.symmetric import Blocks
from magail.envs.protocol import Step, TeamBatch

from .central import CentralDiscriminator, CentrallyPaid
from .collector import Collector, collect_together
from .learner import Inputs, Learner, Metrics, mean_metrics
from .ppo import PPO
from .team_start import rehearse_teams

MOST_PAIRS = 64  # of blocks, beyond which an actor that pairs them would be slow


def _actor_blocks(expert: Any) -> list[Blocks]:
    """The data's interchangeable blocks, the most numerous first."""
    blocks = sorted(getattr(expert, "blocks", ()), key=lambda one: -one.count)
    pairs = sum(blocks[0].count * one.count for one in blocks[1:] or blocks)
    return blocks if pairs <= MOST_PAIRS else []


class TeamRows:
    """A team's rows of a batch, as its collector sees them. The batch is stepped for all teams."""

    seconds_simulating = 0.0

    def __init__(self, batch: TeamBatch, team: int) -> None:
        self.batch, self.team, self.spec, self.device = batch, team, batch.specs[team], batch.device
        self.num_envs, self.restored = len(batch.observe(team)[0]), False

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The batch has already given those rows to whoever comes next."""
        return self.batch.observe(self.team)

    def legal_actions(self) -> Tensor | None:
        return self.batch.legal_actions(self.team)

    def step(self, action: Tensor) -> Step:
        raise RuntimeError("One team cannot step alone: the others must act too.")

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, saved: dict[str, Any]) -> bool:
        return self.restored

    def close(self) -> None:
        """The batch's owner does."""


class Teams(Learner):
    """A `method` for each of `inputs`, under the `names`. `batch` is None if it uses no env.

    With the `joint` data of all agents, one discriminator of that method pays every team.
    """

    def __init__(
        self,
        method: type[Learner],
        names: Sequence[str],
        inputs: Sequence[Inputs],
        batch: TeamBatch | None,
        joint: Any = None,
    ) -> None:
        first = inputs[0]
        self.spec, self.config, self.device = first.spec, first.config, torch.device(first.device)
        self.names, self.batch, self.uses_env = list(names), batch, batch is not None
        self.generator = torch.Generator().manual_seed(self.config.seed)
        self.steps = self.updates = 0
        self.rows = [TeamRows(batch, team) for team in range(len(names))] if batch else []
        self.members: list[Learner] = []
        for team, given in enumerate(inputs):
            own: Any = {"seed": (given.config.seed + 1_000_003 * team) % 2**32}
            own |= {"num_envs": self.rows[team].num_envs} if batch else {}
            given = dataclasses.replace(given, config=dataclasses.replace(given.config, **own))
            member = (method if joint is None else CentrallyPaid).build(given)
            member.mirror_actor()
            if type(member).make_actor is Learner.make_actor:
                member.use_blocks(_actor_blocks(given.expert))
            if batch:
                member.attach(self.rows[team], given.expert)
            self.members.append(member)
        self.experts = [given.expert for given in inputs]
        self.central = None
        if batch and joint is not None:
            paid = cast(list[CentrallyPaid], self.members)
            self.central = CentralDiscriminator(method, first, joint, paid, batch)
        judge = self.central.method if self.central else self.members[0]
        self.uses_task_reward = judge.uses_task_reward
        self.actor = nn.ModuleList(one.actor for one in self.members)  # type: ignore[assignment]
        self.policy = nn.ModuleList(one.policy for one in self.members)  # type: ignore[assignment]

    @property
    def histograms(self) -> dict[str, Tensor]:  # type: ignore[override]
        return (self.central.method if self.central else self.members[0]).histograms

    def gather(self) -> list[Metrics]:
        """One rollout of all teams, into their buffers."""
        assert self.batch is not None
        members = cast(list[PPO], self.members)
        players = [(cast(Collector, one.collector), one.actor, one.buffer) for one in members]
        if self.central:
            self.central.method.buffer.clear()
        found = collect_together(players, self.central.step if self.central else self.batch.step)
        self.steps = self.batch.steps
        return found

    def iterate(self) -> Metrics:
        if self.batch is None:
            each = [member.iterate() for member in self.members]
            self.steps, shared = self.members[0].steps, {}
        else:
            if self.config.rehearse and not self.steps and self.experts[0] is not None:
                rehearse_teams(cast(list[PPO], self.members), self.experts, self.batch, self.gather)
            gathered = self.gather()
            shared = self.central.train(self.steps) if self.central else {}
            each = list(map(self._update, cast(list[PPO], self.members), gathered))
        self.updates += 1
        metrics = mean_metrics(each)
        for name, row in zip(self.names, each, strict=True) if len(each) > 1 else ():
            metrics |= {f"Team/{name}/{key}": value for key, value in row.items()}
        return metrics | shared

    def _update(self, member: PPO, gathered: Metrics) -> Metrics:
        if not member.buffer.valid.any():  # none of this team was there
            return gathered
        cast(Collector, member.collector).gathered = gathered
        metrics = member.collect()
        member.steps = self.steps  # its schedules go by the run's
        return metrics | member.update()

    def _learners(self) -> dict[str, Learner]:
        learners = {f"team {name}": one for name, one in zip(self.names, self.members, strict=True)}
        return learners | ({"central": self.central.method} if self.central else {})

    def parts(self) -> dict[str, Any]:
        each = self._learners().items()
        return {f"{key} of {name}": part for name, one in each for key, part in one.parts().items()}

    def state_dict(self) -> dict[str, Any]:
        central = {"central": self.central.method.state_dict()} if self.central else {}
        return central | {
            "teams": [member.state_dict() for member in self.members],
            "policy": self.policy.state_dict(),
            "spec": self.spec.to_dict(),
            "config": dict(vars(self.config)),
            "steps": self.steps,
            "updates": self.updates,
            "generator": self.generator.get_state(),
        }

    def load_state_dict(self, saved: dict[str, Any], load_optimizer: bool = True) -> None:
        states = [*saved["teams"], *([saved["central"]] if self.central else [])]
        for learner, state in zip(self._learners().values(), states, strict=True):
            learner.load_state_dict(state, load_optimizer)
        self.steps, self.updates = saved["steps"], saved["updates"]

    def progress(self) -> dict[str, Any]:
        """The batch comes first, as the collectors read it."""
        each = self._learners().items()
        parts = {
            f"{k} of {name}": v
            for name, one in each
            for k, v in one.progress().items()
            if v is not None
        }
        return ({"batch": _Restored(self.rows)} if self.batch else {}) | parts


@dataclasses.dataclass(frozen=True)
class _Restored:
    """The batch, which tells each team's rows whether their episodes go on."""

    rows: Sequence[TeamRows]

    def state_dict(self) -> dict[str, Any]:
        return self.rows[0].batch.state_dict()

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        restored = self.rows[0].batch.load_state_dict(saved)
        for team in self.rows:
            team.restored = restored
