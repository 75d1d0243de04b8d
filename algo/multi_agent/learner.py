"""Several agents in one env (Song et al., 2018): each team is an ordinary learner of its rows."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from magail.buffers.demos.symmetric import Entities, SymmetricDemonstrations
from magail.buffers.transitions import Expert
from magail.envs.protocol import Step, Teaching, TeamBatch

from ..collector import Player, collect_together
from ..learner import Inputs, Learner, Metrics, Part, Resources, StateDict, Stateful, mean_metrics
from ..pretrain.cloner import warm_up_together
from ..pretrain.cloning import CloningLoss
from ..rollouts import RolloutLearner
from .central import CentralDiscriminator, SharedRewardPPO

MAX_PAIRS = 64  # of entities, beyond which an actor that pairs them would be slow
SEED_STRIDE = 1_000_003  # between the teams' seeds


class TeamRows:
    """A team's rows of a batch, as its collector sees them. The batch is stepped for all teams."""

    seconds_simulating = 0.0

    def __init__(self, batch: TeamBatch, team: int) -> None:
        self.batch = batch
        self.team = team
        self.spec = batch.specs[team]
        self.num_envs = len(batch.observe(team)[0])
        self.restored = False  # whether a resumed batch goes on with its episodes

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The batch has already given those rows to whoever comes next."""
        return self.batch.observe(self.team)

    def legal_actions(self) -> Tensor | None:
        """The actions that the team's agents may take next."""
        return self.batch.legal_actions(self.team)

    def step(self, action: Tensor) -> Step:
        """Never called: `Teams` steps the batch."""
        raise RuntimeError("One team cannot step alone: the others must act too.")

    def state_dict(self) -> StateDict:
        return {}

    def load_state_dict(self, saved: StateDict) -> bool:
        return self.restored

    def close(self) -> None:
        """The batch's owner does."""


@dataclasses.dataclass(frozen=True)
class _BatchState:
    """The saved state of the batch, which tells each team's rows whether their episodes go on."""

    batch: TeamBatch
    rows: Sequence[TeamRows]

    def state_dict(self) -> StateDict:
        return self.batch.state_dict()

    def load_state_dict(self, saved: StateDict) -> None:
        restored = self.batch.load_state_dict(saved)
        for team in self.rows:
            team.restored = restored


class Teams(Learner):
    """A learner for each team, whose rollouts are collected together.

    Args:
        method: The class of each.
        names: Of the teams.
        inputs: What each is built from.
        batch: The envs, or None if the method uses none.
        joint: The data of all agents as one. With it, one discriminator pays every team.
    """

    def __init__(
        self,
        method: type[Learner],
        names: Sequence[str],
        inputs: Sequence[Inputs],
        batch: TeamBatch | None,
        joint: Any = None,
    ) -> None:
        self.spec = inputs[0].spec
        self.config = inputs[0].config
        self.device = torch.device(inputs[0].device)
        self.generator = torch.Generator().manual_seed(self.config.seed)
        self.steps = 0
        self.updates = 0
        self.names = list(names)
        self.batch = batch
        self.uses_env = batch is not None
        self.experts = [given.expert for given in inputs]
        self.rows = [TeamRows(batch, team) for team in range(len(names))] if batch else []

        member_type = method if joint is None else SharedRewardPPO
        self._members = [self._build(member_type, *each) for each in enumerate(inputs)]
        self.central = None
        if batch and joint is not None:
            paid = cast(list[SharedRewardPPO], self.members)
            self.central = CentralDiscriminator(method, inputs[0], joint, paid, batch)
        self.uses_task_reward = self._rewarding_learner.uses_task_reward
        self.actor = nn.ModuleList(one.actor for one in self.members)  # type: ignore[assignment]
        self.policy = nn.ModuleList(one.policy for one in self.members)  # type: ignore[assignment]

    def _build(self, method: type[Learner], team: int, inputs: Inputs) -> Learner:
        seed = (inputs.config.seed + SEED_STRIDE * team) % 2**32
        config = dataclasses.replace(inputs.config, seed=seed)
        if self.batch:
            config = dataclasses.replace(config, num_envs=self.rows[team].num_envs)
        member = method.build(dataclasses.replace(inputs, config=config))
        member.mirror_actor()
        if not member.has_own_actor:
            member.use_blocks(_entities(inputs.expert))
        if self.batch:
            member.attach(self.rows[team], inputs.expert)
        return member

    @property
    def members(self) -> list[Learner]:
        return self._members

    @property
    def _players(self) -> list[RolloutLearner]:
        """The members, where they act in the env."""
        return cast(list[RolloutLearner], self.members)

    @property
    def _rewarding_learner(self) -> Learner:
        return self.central.method if self.central else self.members[0]

    @property
    def histograms(self) -> dict[str, Tensor]:  # type: ignore[override]
        return self._rewarding_learner.histograms

    def connect(self, resources: Resources) -> None:
        for member, expert in zip(self.members, self.experts, strict=True):
            member.connect(dataclasses.replace(resources, expert=expert, env=None))

    def iterate(self) -> Metrics:
        shared: Metrics = {}
        if self.batch is None:
            by_team = [member.iterate() for member in self.members]
            self.steps = self.members[0].steps
        else:
            if self.config.rehearse and not self.steps and self.experts[0] is not None:
                self._pretrain()
            by_team = self.collect()
            if self.central:
                shared = self.central.train(self.steps)
            for member, metrics in zip(self._players, by_team, strict=True):
                metrics |= self._update(member)
        self.updates += 1
        return self._merged(by_team) | shared

    def _pretrain(self) -> None:
        """Clone each team's expert, from the batch's own examples if it can make them."""
        if not isinstance(self.batch, Teaching):
            warm_up_together([one.cloner for one in self._players if one.cloner], self.collect)
            return
        for member in self._players:
            obs, actions = self.batch.examples(self.config.rehearse, member.generator)
            targets = member.actor.distribution.from_env(actions.to(member.device))
            member.clone(CloningLoss(obs.to(member.device), targets))

    def collect(self) -> list[Metrics]:
        """One rollout of all teams, into their buffers."""
        assert self.batch is not None
        players = []
        for member in self._players:
            assert member.collector is not None
            member.set_stage(member.stage(self.steps))
            players.append(Player(member.collector, member.actor, member.buffer))
        if self.central:
            self.central.method.buffer.clear()
        metrics = collect_together(players, self.central.step if self.central else self.batch.step)
        self.steps = self.batch.steps
        return metrics

    def _update(self, member: RolloutLearner) -> Metrics:
        if not member.buffer.valid.any():  # none of this team was there
            return {}
        member.finish_rollout()
        member.steps = self.steps  # its schedules go by the run's
        return member.renew_examples() | member.update()

    def _merged(self, by_team: list[Metrics]) -> Metrics:
        """The mean over the teams, and where there are several, each one's own figures."""
        merged = mean_metrics(by_team)
        if len(by_team) > 1:
            for name, metrics in zip(self.names, by_team, strict=True):
                merged |= {f"Team/{name}/{key}": value for key, value in metrics.items()}
        return merged

    def _learners(self) -> dict[str, Learner]:
        learners = {f"team {name}": one for name, one in zip(self.names, self.members, strict=True)}
        if self.central:
            learners["central"] = self.central.method
        return learners

    def parts(self) -> dict[str, Part]:
        return {
            f"{key} of {name}": part
            for name, learner in self._learners().items()
            for key, part in learner.parts().items()
        }

    def state_dict(self) -> StateDict:
        state = {
            "teams": [member.state_dict() for member in self.members],
            "policy": self.policy.state_dict(),
            "spec": self.spec.to_dict(),
            "config": dict(vars(self.config)),
            "steps": self.steps,
            "updates": self.updates,
            "generator": self.generator.get_state(),
        }
        if self.central:
            state["central"] = self.central.method.state_dict()
        return state

    def load_state_dict(self, saved: StateDict, load_optimizer: bool = True) -> None:
        for member, state in zip(self.members, saved["teams"], strict=True):
            member.load_state_dict(state, load_optimizer)
        if self.central:
            self.central.method.load_state_dict(saved["central"], load_optimizer)
        self.steps = saved["steps"]
        self.updates = saved["updates"]

    def resume_state(self) -> dict[str, Stateful]:
        state: dict[str, Stateful] = {}
        if self.batch:  # first, as the collectors read it
            state["batch"] = _BatchState(self.batch, self.rows)
        for name, learner in self._learners().items():
            state |= {f"{key} of {name}": part for key, part in learner.resume_state().items()}
        return state


def _entities(expert: Expert | None) -> list[Entities]:
    """The interchangeable blocks of the data's observation, the most numerous kind first."""
    if not isinstance(expert, SymmetricDemonstrations):
        return []
    blocks = sorted(expert.blocks, key=lambda one: -one.count)
    partners = blocks[1:] or blocks
    pairs = sum(blocks[0].count * partner.count for partner in partners)
    return blocks if pairs <= MAX_PAIRS else []
