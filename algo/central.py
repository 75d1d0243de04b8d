"""One discriminator on the joint state of all agents, whose reward they share."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from magail.envs.protocol import EnvSpec, ObsPart, Step, TeamBatch

from .learner import Inputs, Learner, Metrics
from .magail import MAGAIL
from .ppo import PPO


class CentrallyPaid(PPO):
    """A team that has no discriminator of its own."""

    judge: MAGAIL

    @torch.no_grad()
    def rewards(self) -> tuple[Tensor, Metrics]:
        joint, valid = self.judge.buffer, self.buffer.valid
        rows = joint.rows.repeat_interleave(valid.numel() // joint.valid.numel(), dim=0)
        rewards, *parts = self.judge.disc.calculate_reward(
            rows, self.task_rewards(), rebalance=True
        )
        task, imitation = (part[valid.flatten()] for part in parts)
        metrics = {"Reward/rewards_t": task.mean(), "Reward/rewards_i": imitation.mean()}
        metrics["Reward/rewards_i_std"] = imitation.std(correction=0)
        return rewards.view(*valid.shape, 1), {key: float(x) for key, x in metrics.items()}


class CentralDiscriminator:
    """`method` as if all agents were one, of which only the discriminator is used.

    That one's state is their observations side by side, and its action their actions' features.
    """

    def __init__(
        self,
        method: type[Learner],
        inputs: Inputs,
        joint: Any,
        members: Sequence[CentrallyPaid],
        batch: TeamBatch,
    ) -> None:
        self.members, self.batch = members, batch
        self.envs = members[0].config.num_envs // batch.slots[0]
        pairs = list(zip(members, batch.slots, strict=True))
        size = sum(slots * member.actor.distribution.size for member, slots in pairs)
        if joint.action is not None:
            widths = [slots * member.spec.action_dim for member, slots in pairs]
            features = self._features(
                joint.action.to(inputs.device).split(widths, dim=1), len(joint)
            )
            joint = dataclasses.replace(joint, action=features.cpu())
        parts = (ObsPart((), (joint.width,)),)
        spec = EnvSpec(inputs.spec.id, joint.width, parts, (-1.0,) * size, (1.0,) * size, (size,))
        config = dataclasses.replace(inputs.config, num_envs=self.envs, hidden=(1,))
        given = dataclasses.replace(inputs, expert=joint, spec=spec, config=config)
        self.method = cast(MAGAIL, method.build(given))
        for member in members:
            member.judge, member.uses_task_reward = self.method, self.method.uses_task_reward

    def _features(self, actions: Sequence[Tensor], count: int) -> Tensor:
        each = zip(self.members, actions, strict=True)
        features = (
            m.actor.distribution.features(a.reshape(-1, m.spec.action_dim)) for m, a in each
        )
        return torch.cat([one.view(count, -1) for one in features], dim=1)

    def _joined(self, rows: Sequence[Tensor]) -> Tensor:
        return torch.cat([one.reshape(self.envs, -1) for one in rows], dim=1)

    def step(self, actions: Sequence[Tensor]) -> list[Step]:
        """The batch's step, which is also recorded as one of the joint agent."""
        state = self._joined([self.batch.observe(team)[1] for team in range(len(actions))])
        steps = self.batch.step(actions)
        valid = ~self._joined([step.diverged for step in steps]).any(dim=1)
        self.method.buffer.add(
            state=state.nan_to_num(),
            next_state=self._joined([step.next_state for step in steps]).nan_to_num(),
            action=self._features(actions, self.envs),
            terminated=torch.zeros_like(valid),
            valid=valid,
        )
        return steps

    def train(self, steps: int) -> Metrics:
        self.method.steps = steps
        self.method.reward_terms[0].observe(self.method.buffer)
        return self.method.train_disc()
