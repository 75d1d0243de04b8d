"""A body follows a reference motion, frame by frame. An action adds to the reference's own."""

from typing import Any

import torch
from torch import Tensor

from ..body.driven import DrivenBody
from ..body.kinematics import rotation
from ..body.servos import Character
from ..features.heading import turn_vector
from ..features.layout import QPOS_HEIGHT, QPOS_QUAT, QVEL_LINEAR, QVEL_SPIN
from ..features.reference import Reference, TrackingInputs, as_columns, link_places
from ..physics.engine import Physics
from .base import Outcome
from .character import FallDetector
from .footwork import Footwork
from .robot import RobotTask

# The reward is the weighted mean of exp(-mean squared error / width^2), as (part, weight, width).
# No sensor tells where on the floor a robot is, so that does not count.
TERMS = (
    ("links", 1.0, 0.12),
    ("links", 0.7, 0.04),
    ("velocity", 0.8, 0.4),
    ("height", 0.2, 0.06),
    ("spin", 0.3, 1.5),
    ("orientation", 0.7, 0.4),
    ("angles", 0.5, 0.2),
)
# A robot's reward is also for its steps, and for its links' mean distance, which, unlike the mean
# square, is not hidden by one link that is far off.
FOOTWORK_SHARE, DISTANCE_SHARE, DISTANCE_WIDTH = 0.25, 0.2, 0.04
# Metres beyond which an episode fails: of the root's height, and of a hand's or a foot's. Those
# need room to save a fall.
HEIGHT_ERROR, END_HEIGHT_ERROR = 0.25, 0.4
TILT_COSINE, TURN_COSINE = 0.7, 0.36  # likewise: 0.8 rad of tilt, and 1.2 rad about any axis
# Of training's starts: just before where episodes have failed, and at a clip's first frame.
FAILED_SHARE, OPENING_SHARE = 0.45, 0.04
# In a clip of twice this length, a quarter as many starts are left to chance. Or its easy
# stretches, in which episodes last, would take most of the steps.
SHORT_SECONDS = 10.0
LEAD_SECONDS = (0.1, 1.8)  # by which such a start comes before the failure: toppling is slow
FAILURE_DECAY = 0.995  # a step
FEW_FAILURES = 20.0  # the fewer than this that are remembered, the fewer starts go by them
FEW_VISITS = 200.0  # steps, which are added to a second's, so that one failure there says little


def difference_sizes(body: DrivenBody) -> dict[str, int]:
    """The parts of the reference less the body. The critic sees all but the last two."""
    sizes = {"links": 3 * (len(body.links) - 1), "velocity": 3, "height": 1, "spin": 3}
    return sizes | {"orientation": 9} | dict.fromkeys(("angles", "speeds"), len(body.joints))


class TrackingTask(RobotTask):
    """Training starts anywhere in the clips, and more often where episodes have failed."""

    CARRIED: tuple[str, ...] = ("last", "prior", "frame", "failures")

    def __init__(
        self, body: DrivenBody, physics: Physics, reference: Reference, **options: Any
    ) -> None:
        super().__init__(body, physics, **options)
        self.reference, self.reward_terms = reference, [self._tracking_reward]
        device = physics.qpos.device
        self.inputs = TrackingInputs(body, reference).to(device)
        self.frame = torch.zeros_like(self.age)
        self.prior = torch.zeros_like(self.last)  # what the next action is added to
        self.failures = self.last.new_zeros(len(reference.qpos))
        self.openings: Tensor | None = None  # each simulation's first row, where that is fixed

        qpos, qvel = reference.qpos.double(), reference.qvel.double()
        places = link_places(body, qpos)
        # The engine's link positions lag by one substep, so the reference's must too.
        places = places.lerp(places[reference.shifted(-1)], physics.model.opt.timestep / body.dt)
        parts = [(places[:, 1:] - places[:, :1]).flatten(1), qvel[:, QVEL_LINEAR]]
        parts += [qpos[:, QPOS_HEIGHT], qvel[:, QVEL_SPIN], rotation(qpos[:, QPOS_QUAT]).flatten(1)]
        self._table = torch.cat([*parts, self.inputs.command.cpu()], dim=1).to(self.last)
        start = qpos.clone()
        start[:, 2] -= body.rig.lowest(qpos).clamp(max=0)
        self._start = torch.cat([start, qvel], dim=1).to(physics.qpos)
        self._next = reference.shifted(1).to(device)
        self._first = reference.firsts[reference.clips].to(device)
        self._is_last = self._next == torch.arange(len(qpos), device=device)
        shares = (torch.tensor(reference.weights) / torch.tensor(reference.lengths))[
            reference.clips
        ]
        self._spread = (shares.to(self.last) * ~self._is_last).cumsum(0)

        times_longer = max((max(reference.lengths) - 1) * body.dt / SHORT_SECONDS, 1)
        by_chance = 1 - FAILED_SHARE - OPENING_SHARE
        self._failed_share = FAILED_SHARE + by_chance * (1 - 1 / times_longer**2)

        self._links = as_columns(body.links, device)
        self._root_and_ends = as_columns([0, *body.ends], device)
        self._sizes = difference_sizes(body)
        self._to_exponents = self._exponents().to(self.last)
        weights = self.last.new_tensor([weight for _, weight, _ in TERMS])
        self._weights, self._identity = weights / weights.sum(), torch.eye(3, device=device)
        self._compare()

    def _exponents(self) -> Tensor:
        """The matrix from the squared differences to each term's exponent."""
        # Half the squared difference of two rotations is about the squared angle between them.
        counts = {"links": len(self.body.links) - 1, "angles": len(self.body.joints)}
        counts["orientation"] = 2
        columns = [
            [-(name == part) / counts.get(name, 1) / width**2 for part, _, width in TERMS]
            for name, size in self._sizes.items()
            for _ in range(size)
        ]
        return torch.tensor(columns)

    def play_from_first_frames(self, clips: Tensor) -> None:
        """From now on, simulation i plays the whole of the clip `clips[i]`."""
        self.openings, self.horizon = self.reference.firsts[clips].to(self.frame), 2**62

    def _start_weights(self) -> Tensor:
        """Of each frame, as the failure that a start comes before."""
        return self.failures

    def _drawn_frames(self) -> Tensor:
        kind, place, lead = torch.rand(
            3, self.num_envs, generator=self.generator, device=self.frame.device
        )
        anywhere = torch.searchsorted(self._spread, place * self._spread[-1])
        counts, total = self._start_weights().cumsum(0), self.failures.sum()
        failed = torch.searchsorted(counts, place * counts[-1])
        steps = (LEAD_SECONDS[0] + lead * (LEAD_SECONDS[1] - LEAD_SECONDS[0])) / self.dt
        before = torch.maximum(failed - steps.long(), self._first[failed])
        share = self._failed_share * total / (total + FEW_FAILURES)
        frames = torch.where(kind < share, before, anywhere)
        return torch.where(kind > 1 - OPENING_SHARE, self._first[anywhere], frames)

    def _starts(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        drawn = self._drawn_frames() if self.openings is None else self.openings
        self.frame = torch.where(mask, drawn, self.frame)
        qpos, qvel = self._start[self.frame].tensor_split([len(self._stance)], dim=1)
        return qpos, qvel

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """A `state` says nothing of its time in the reference, so it is not used."""
        self._compared, before = False, self.prior
        observed = super().reset(mask)
        # The others go on from what they saw after their step, which had other noise.
        self.prior = torch.where(mask.to(before.device)[:, None], self.prior, before)
        return observed

    def _control(self, action: Tensor) -> Tensor:
        return super()._control(self.prior + self.inputs.weights[self.frame] * action)

    def _advance(self) -> None:
        self.frame = self._next[self.frame]
        self._compare()

    def _compare(self) -> None:
        """Set `difference`, with the reference turned to the body's heading, in its frame."""
        physics, count, sizes = self.physics, self.num_envs, list(self._sizes.values())
        wanted, turn = self._table.index_select(0, self.frame), self._root_turn()
        qvel = physics.qvel.float()
        vectors, height, spin, its_turn, joints = wanted.split(
            [sizes[0] + 3, 1, 3, 9, 2 * sizes[-1]], 1
        )
        its_turn = its_turn.view(-1, 3, 3)
        heading = (turn[:, :2] * its_turn[:, None, 0]).sum(dim=2)
        places = physics.field("xpos")[:, self._links].float()
        own = torch.cat([places[:, 1:] - places[:, :1], qvel[:, None, QVEL_LINEAR]], dim=1)
        self._heading = torch.atan2(heading[:, 1:], heading[:, :1])
        gaps = turn_vector(vectors.view(count, -1, 3), self._heading) - own
        self._relative, self._own_up, self._its_up = turn.mT @ its_turn, turn[:, 2], its_turn[:, 2]
        height = height - physics.qpos[:, QPOS_HEIGHT].float()
        above_root = torch.nn.functional.pad(gaps[..., 2], (1, 0))
        self._height_gaps = above_root[:, self._root_and_ends] + height
        own_joints = torch.cat(
            [physics.qpos[:, self._angles].float(), qvel[:, self._speeds]], dim=1
        )
        parts = [(gaps @ turn).flatten(1), height, spin - qvel[:, QVEL_SPIN]]
        parts += [(self._relative - self._identity).flatten(1), joints - own_joints]
        self.difference, self._compared = torch.cat(parts, dim=1), True

    def _tracking_reward(self, step: Outcome) -> Tensor:
        return (self.difference.square() @ self._to_exponents).exp() @ self._weights

    def _failed(self) -> Tensor:
        gaps = self._height_gaps.abs()
        failed = (gaps[:, 0] > HEIGHT_ERROR) | (gaps.amax(dim=1) > END_HEIGHT_ERROR)
        failed |= (self._own_up * self._its_up).sum(dim=1) < TILT_COSINE
        return failed | (self._relative.diagonal(dim1=1, dim2=2).sum(dim=1) < 1 + 2 * TURN_COSINE)

    def _fallen(self) -> Tensor:
        failed = self._failed()
        self.failures = (FAILURE_DECAY * self.failures).index_add_(0, self.frame, failed.float())
        return failed

    def _out_of_time(self) -> Tensor:
        return super()._out_of_time() | self._is_last[self.frame]

    def controller_obs(self) -> Tensor:
        """What a controller gives the exported policy: `TrackingInputs.TERMS`."""
        measured = self._measured(self._relative[:, :, :2].flatten(1))
        return torch.cat([self.inputs.command[self.frame], *measured, self.last], dim=1)

    def _for_actor(self) -> list[Tensor]:
        seen, self.prior = self.inputs(self.controller_obs(), self.frame)
        return [seen]

    def observe(self) -> tuple[Tensor, Tensor]:
        if not self._compared:
            self._compare()
        state = self._state()
        obs = torch.cat([state, self.difference, *self._for_actor()], dim=1)
        return obs.to(self.device), state.to(self.device)


class RobotTracking(TrackingTask):
    """It is paid for more, as pushes and noise would make it settle for a safer, rougher motion."""

    CARRIED = (*TrackingTask.CARRIED, "visits", "feet")

    def __init__(
        self, body: DrivenBody, physics: Physics, reference: Reference, **options: Any
    ) -> None:
        super().__init__(body, physics, reference, **options)
        self._footwork = Footwork(body, reference, physics.qpos.device)
        self.feet = self._footwork.feet(physics)
        self.visits = torch.zeros_like(self.failures)

    def _start_weights(self) -> Tensor:
        """Each second counts by the cube of its failures a visit, as pushes leave some in all.

        By their plain number, the second that is practised most would draw ever more starts.
        """
        steps = max(round(1 / self.dt), 1)
        both = torch.stack([self.failures, self.visits])
        padded = torch.nn.functional.pad(both, (0, -len(self.failures) % steps))
        failures, visits = padded.view(2, -1, steps)
        seen = visits.sum(dim=1, keepdim=True) + FEW_VISITS
        weights = failures / seen * (failures.sum(dim=1, keepdim=True) / seen).square()
        return weights.flatten()[: len(self.failures)]

    def _advance(self) -> None:
        super()._advance()
        ones = self.visits.new_ones(self.num_envs)
        self.visits = (FAILURE_DECAY * self.visits).index_add_(0, self.frame, ones)

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        observed = super().reset(mask)
        self.feet = self._footwork.feet(self.physics)
        return observed

    def _tracking_reward(self, step: Outcome) -> Tensor:
        before, self.feet = self.feet, self._footwork.feet(self.physics)
        footwork = self._footwork(before, self.feet, self.frame, self._heading)
        gaps = self.difference[:, : self._sizes["links"]].unflatten(1, (-1, 3))
        nearness = (-gaps.norm(dim=2).mean(dim=1) / DISTANCE_WIDTH).exp()
        rest = (1 - FOOTWORK_SHARE - DISTANCE_SHARE) * super()._tracking_reward(step)
        return rest + FOOTWORK_SHARE * footwork + DISTANCE_SHARE * nearness


class CharacterTracking(TrackingTask):
    """It also fails by a character's own rule, and needs no sensors: its actor sees all."""

    def __init__(
        self, character: Character, physics: Physics, reference: Reference, **options: Any
    ) -> None:
        super().__init__(character, physics, reference, **options)
        self._has_fallen = FallDetector(character, physics)

    def _failed(self) -> Tensor:
        return super()._failed() | self._has_fallen()

    def _for_actor(self) -> list[Tensor]:
        return [self.difference[:, : -2 * len(self.body.joints)], *super()._for_actor()]
