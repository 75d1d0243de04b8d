"""The policy network."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from magail.buffers.demos.symmetric import Entities
from magail.envs.features.heading import remove_heading, turn_vector
from magail.envs.protocol import EnvSpec

from ..config import PPOConfig
from ..normalizer import Normalizer
from .distributions import distribution_for
from .mirrored import EvenAndOdd, MirroredOutput, MirroredTrunk
from .trunks import BlockTrunk, RecurrentTrunk, Trunk, output_width

OTHER_ACTIVATIONS = (nn.Tanh, nn.ReLU, nn.ELU, nn.GELU, nn.LeakyReLU, nn.SELU, nn.Mish, nn.Sigmoid)
SHAPE = ("hidden", "observe", "history", "gru")  # the options that an actor's weights depend on


class Actor(nn.Module):
    """The policy, with everything between the env's observation and the env's action.

    An observation goes through `stack_frames`, `network_input` and `params`, and `distribution`
    makes an action of that. The arguments are the options of the same names.
    """

    def __init__(
        self,
        spec: EnvSpec,
        hidden: tuple[int, ...],
        log_std: float = 0.0,
        observe: str = "state",
        history: int = 1,
        gru: int = 0,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.groups = spec.groups
        self.hidden = hidden
        self.history = history
        self.gru = gru
        self.sees_links = observe == "links"
        self.remembers = history > 1 or gru > 0
        self.frame = spec.sensor_dim or (spec.link_dim if self.sees_links else spec.state_dim)
        self.inputs = history * self.frame + spec.goal_dim + self.remembers
        self.sides = EvenAndOdd(spec.sensor_mirror) if spec.sensor_mirror else None
        odd = self.sides.sizes[1] if self.sides else 0
        self.normalizer = Normalizer(self.frame + spec.goal_dim, odd=odd)
        self.distribution = distribution_for(spec, log_std)
        self.use_blocks(())

    def use_trunk(self, trunk: nn.Module) -> Self:
        """Take these hidden layers, for `inputs` normalised columns, and a new output layer."""
        self.trunk = trunk
        if isinstance(trunk, MirroredTrunk):
            self.linear: nn.Linear = MirroredOutput(trunk.width, self.spec.action_mirror)
        else:
            self.linear = nn.Linear(output_width(trunk, self.inputs), self.distribution.size)
        with torch.no_grad():
            self.linear.weight *= 0.01
            self.linear.bias.zero_()
        return self

    def use_blocks(self, blocks: Sequence[Entities]) -> None:
        """Take new layers, to which the order of these blocks of the input makes no difference."""
        self.blocks = tuple(blocks)
        self.use_trunk(BlockTrunk(self.inputs, blocks, self.hidden) if blocks else self.new_trunk())

    @classmethod
    def of(cls, spec: EnvSpec, config: PPOConfig) -> Self:
        return cls(spec, config.hidden, config.log_std, config.observe, config.history, config.gru)

    def new_trunk(self, more_inputs: int = 0) -> nn.Module:
        """Hidden layers for what `network_input` gives."""
        if self.sides and not more_inputs:
            return MirroredTrunk([self.sides], self.hidden)
        if self.gru:
            sizes = (self.frame, self.history, self.spec.goal_dim, self.gru)
            return RecurrentTrunk(*sizes, self.hidden)
        return Trunk(self.inputs + more_inputs, self.hidden, nn.SiLU)

    def frame_features(self, obs: Tensor) -> Tensor:
        """One raw frame, from the plain env's flat observation or the batched env's shorter one."""
        spec = self.spec
        frame = obs[..., self.groups.actor]
        if self.sides:
            return self.sides(frame)
        if spec.sensor_dim or not spec.turns:
            return frame
        # A steered body sees the world from its own heading, so one skill serves every direction.
        frame, heading = remove_heading(frame, spec.position_dim)
        if self.sees_links:
            frame = obs[..., self.groups.links]
        if not spec.goal_dim:
            return frame
        return torch.cat([frame, turn_vector(obs[..., self.groups.goal], -heading)], dim=-1)

    @property
    def device(self) -> torch.device:
        return self.normalizer.mean.device

    @property
    def is_blank(self) -> bool:
        """Whether it has seen no data so far. One that was taken from a model has."""
        return not self.normalizer.count

    @property
    def memory_size(self) -> int:
        return self.history * (self.frame + self.spec.goal_dim) + 1

    def stack_frames(self, obs: Tensor, memory: Tensor | None = None) -> Tensor:
        """For `network_input`: `obs` [N, obs] itself, or for a policy with a history its memory.

        That is the last raw frames, oldest first, and how many are of this episode. A memory of
        zeros or None begins an episode, and its first frame then stands in for the missing ones.
        """
        if not self.remembers:
            return obs
        frame = self.frame_features(obs)
        repeated = frame.repeat(1, self.history)
        if memory is None:
            return nn.functional.pad(repeated, (0, 1), value=1.0)
        count = memory[:, -1:]
        shifted = torch.cat([memory[:, frame.shape[1] : -1], frame], dim=1)
        frames = torch.where(count > 0, shifted, repeated)
        return torch.cat([frames, (count + 1).clamp(max=self.history)], dim=1)

    def update_normalizer(self, seen: Tensor) -> None:
        """Update the input statistics with rows that `stack_frames` gave."""
        width = len(self.normalizer.mean)
        newest = seen[:, -width - 1 : -1] if self.remembers else self.frame_features(seen)
        self.normalizer.update(newest)

    def network_input(self, seen: Tensor) -> Tensor:
        """The input of the actor's and the critic's layers."""
        if not self.remembers:
            return self.normalizer.normalize_torch(self.frame_features(seen))
        frames = self.normalizer.normalize_torch(seen[..., :-1].unflatten(-1, (self.history, -1)))
        goal = frames[..., -1, self.frame :]
        missing = self.history - seen[..., -1:]
        return torch.cat([frames[..., : self.frame].flatten(-2), goal, missing], dim=-1)

    def activations(self) -> dict[str, str]:
        """The layers that a subclass has replaced by another of torch's activations."""
        kinds = {path: type(layer) for path, layer in self.named_modules()}
        return {path: kind.__name__ for path, kind in kinds.items() if kind in OTHER_ACTIVATIONS}

    def use_activations(self, named: dict[str, str]) -> None:
        for path, name in named.items():
            parent, _, child = path.rpartition(".")
            kind = next(kind for kind in OTHER_ACTIVATIONS if kind.__name__ == name)
            setattr(self.get_submodule(parent), child, kind())

    @torch.no_grad()
    def probe(self) -> Tensor:
        """Its answers to fixed observations, by which a rebuilt actor is known to be the same."""
        width = sum(part.classes or math.prod(part.shape) for part in self.spec.obs_parts)
        obs = (torch.arange(4 * width).square() % 13 - 5.5).view(4, width) / 8
        seen = self.stack_frames(obs.to(self.linear.weight.device))
        params = self.params(self.network_input(seen))
        return (params if self.spec.discrete else torch.cat([params, self(seen)], dim=1)).cpu()

    def params(self, encoded: Tensor, legal: Tensor | None = None) -> Tensor:
        """The parameters of the action distribution.

        Args:
            encoded: [..., inputs], from `network_input`.
            legal: Booleans [..., choices], if the env forbids some discrete actions.
        """
        return self.distribution(self.linear(self.trunk(encoded)), legal)

    def forward(self, obs: Tensor, legal: Tensor | None = None) -> Tensor:
        """The deterministic action, in the env's units, for what `stack_frames` gave."""
        params = self.params(self.network_input(obs), legal)
        return self.distribution.to_env(self.distribution.mode(params))
