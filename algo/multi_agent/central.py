"""One discriminator on the joint state of all agents, whose reward they share."""

import dataclasses
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from magail.buffers.demos.demonstrations import Demonstrations
from magail.envs.protocol import EnvSpec, ObsPart, Step, TeamBatch

from ..learner import Inputs, Learner, Metrics
from ..magail import MAGAIL, reward_parts
from ..ppo import PPO


class SharedRewardPPO(PPO):
    """A team that has no discriminator of its own, and is paid by that of `central`."""

    central: MAGAIL

    @torch.no_grad()
    def rewards(self) -> tuple[Tensor, Metrics]:
        joint = self.central.buffer
        valid = self.buffer.valid
        agents = valid.numel() // joint.valid.numel()
        rewards, rewards_t, rewards_i = self.central.disc.calculate_reward(
            joint.rows.repeat_interleave(agents, dim=0), self.task_rewards(), rebalance=True
        )
        metrics = reward_parts(rewards_t[valid.flatten()], rewards_i[valid.flatten()])
        return rewards.view(*valid.shape, 1), metrics


class CentralDiscriminator:
    """`method` as if all agents were one, of which only the discriminator is used.

    That one agent's state is their observations side by side, and its action their actions'
    features.

    Args:
        joint: The expert's steps in that form, with the actions as the env takes them.
    """

    def __init__(
        self,
        method: type[Learner],
        inputs: Inputs,
        joint: Demonstrations,
        members: Sequence[SharedRewardPPO],
        batch: TeamBatch,
    ) -> None:
        self.members = members
        self.batch = batch
        self.num_envs = members[0].config.num_envs // batch.slots[0]
        teams = list(zip(members, batch.slots, strict=True))
        if joint.action is not None:
            widths = [slots * member.spec.action_dim for member, slots in teams]
            actions = joint.action.to(inputs.device).split(widths, dim=1)
            joint = dataclasses.replace(joint, action=self._joint_action(actions, len(joint)).cpu())

        action_dim = sum(slots * member.actor.distribution.size for member, slots in teams)
        spec = EnvSpec(
            id=inputs.spec.id,
            state_dim=joint.width,
            obs_parts=(ObsPart((), (joint.width,)),),
            action_low=(-1.0,) * action_dim,
            action_high=(1.0,) * action_dim,
            action_shape=(action_dim,),
        )
        config = dataclasses.replace(inputs.config, num_envs=self.num_envs, hidden=(1,))
        as_one = dataclasses.replace(inputs, expert=joint, spec=spec, config=config)
        self.method = cast(MAGAIL, method.build(as_one))
        for member in members:
            member.central = self.method
            member.uses_task_reward = self.method.uses_task_reward

    def step(self, actions: Sequence[Tensor]) -> list[Step]:
        """The batch's step, which is also recorded as one of the joint agent."""
        state = self._joined([self.batch.observe(team)[1] for team in range(len(actions))])
        steps = self.batch.step(actions)
        valid = ~self._joined([step.diverged for step in steps]).any(dim=1)
        self.method.buffer.add(
            state=state.nan_to_num(),
            next_state=self._joined([step.next_state for step in steps]).nan_to_num(),
            action=self._joint_action(actions, self.num_envs),
            terminated=torch.zeros_like(valid),
            valid=valid,
        )
        return steps

    def train(self, steps: int) -> Metrics:
        """Train the discriminator on the rollout that ended after that many env steps."""
        self.method.steps = steps
        self.method.observe_rollout()
        return self.method.train_disc()

    def _joint_action(self, actions: Sequence[Tensor], rows: int) -> Tensor:
        features = []
        for member, own in zip(self.members, actions, strict=True):
            by_agent = own.reshape(-1, member.spec.action_dim)
            features.append(member.actor.distribution.features(by_agent).view(rows, -1))
        return torch.cat(features, dim=1)

    def _joined(self, by_team: Sequence[Tensor]) -> Tensor:
        return torch.cat([rows.reshape(self.num_envs, -1) for rows in by_team], dim=1)
