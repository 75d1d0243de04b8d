"""A body follows a reference motion, frame by frame. An action adds to the reference's own."""

import functools
from typing import NamedTuple, Unpack

import torch
from torch import Tensor

from ..body.driven import DrivenBody
from ..body.kinematics import rotation
from ..body.robot import Robot
from ..body.servos import Character
from ..features.heading import turn_vector
from ..features.layout import QPOS_HEIGHT, QPOS_QUAT, QVEL_ANGULAR, QVEL_LINEAR
from ..features.reference import Reference, as_columns, link_positions
from ..features.symmetry import AXIS, ROTATION, SAME, VECTOR, Symmetry, joined, swapped
from ..features.tracking_inputs import tracking_inputs
from ..physics.engine import Physics
from ..protocol import Mirror, StateDict
from .base import TaskKeywords
from .character import FallDetector
from .footwork import Footwork
from .rewards import Outcome, Term
from .robot import ALL, RobotTask, Rows
from .sampling import FailureRateSampler, StartSampler


class Part(NamedTuple):
    """A part of the pose term: exp(-mean squared error / width^2)."""

    error: str  # a key of `difference_sizes`
    weight: float
    width: float  # in the error's units: m, m/s, rad or rad/s


# No sensor tells where on the floor a robot is, so that does not count.
POSE_PARTS = {
    "links": Part("links", weight=1.0, width=0.12),
    "links_fine": Part("links", weight=0.7, width=0.04),
    "velocity": Part("velocity", weight=0.8, width=0.4),
    "height": Part("height", weight=0.2, width=0.06),
    "angular_velocity": Part("angular_velocity", weight=0.3, width=1.5),
    "orientation": Part("orientation", weight=0.7, width=0.4),
    "angles": Part("angles", weight=0.5, width=0.2),
}
DISTANCE_WIDTH = 0.04  # metres
LENGTHS = ("links", "velocity", "height")  # the errors whose widths shrink with a small body's size

# An episode fails beyond these.
HEIGHT_ERROR = 0.25  # metres, of the root
TILT_COSINE = 0.7  # 0.8 rad of tilt, of the root or of a robot's torso
# And it has left out a move beyond these.
END_HEIGHT_ERROR = 0.4  # metres, of a hand or a foot, which need room to save a fall
TURN_COSINE = 0.36  # 1.2 rad about any axis

WAIT_SECONDS = 1.5  # for which training stays in a standing end of a clip, on average
ENDLESS = 2**62  # steps


def difference_sizes(body: DrivenBody) -> dict[str, int]:
    """The columns of each part of the reference less the body. No critic sees the last two."""
    return {
        "links": 3 * (len(body.links) - 1),
        "velocity": 3,
        "height": 1,
        "angular_velocity": 3,
        "orientation": 9,
        "angles": len(body.joints),
        "speeds": len(body.joints),
    }


def privileged_mirror(symmetry: Symmetry) -> Mirror:
    """That of the parts of `difference_sizes` that a critic sees."""
    return joined(swapped(symmetry.links, VECTOR), VECTOR, SAME, AXIS, ROTATION)


@functools.lru_cache(2)  # as every evaluation of a run makes its envs anew
def _clear_of_floor(body: DrivenBody, reference: Reference) -> Tensor:
    """The reference's `qpos`, raised where it is in the floor."""
    qpos = reference.qpos.clone()
    qpos[:, 2] -= reference.table(body.rig.lowest).clamp(max=0)
    return qpos


def _tilted(own_up: Tensor, wanted_up: Tensor) -> Tensor:
    """[N], from the vertical [N, 3] in the frame of a link, and in that of the reference's."""
    return (own_up * wanted_up).sum(dim=1) < TILT_COSINE


class Comparison(NamedTuple):
    """N bodies against their frames of the reference, which is turned to each one's heading."""

    difference: Tensor  # [N, difference], the reference less the body, in the body's frame
    heading: Tensor  # [N, 1], the angle by which the reference is turned
    height_gaps: Tensor  # [N, 1 + ends], of the root, the hands and the feet, in metres
    relative_rotation: Tensor  # [N, 3, 3], the reference's root in the frame of the body's
    own_up: Tensor  # [N, 3], the world's vertical in the frame of the body's root
    wanted_up: Tensor  # [N, 3], and in that of the reference's


class TrackingTask(RobotTask):
    """Training starts anywhere in the clips, and more often where episodes have failed.

    In a standing end of a clip it stays for a random time, as a controller may.

    Attributes:
        frame: [N], each simulation's row of the reference.
        base_action: [N, joints], what the next action is added to.
        obs: [N, obs], the latest observations.
    """

    STATE_KEYS = RobotTask.STATE_KEYS | {"prior": "base_action", "frame": "frame", "obs": "obs"}
    SAMPLER = StartSampler
    POSE_WEIGHT = 1.0

    def __init__(
        self,
        body: DrivenBody,
        physics: Physics,
        reference: Reference,
        **keywords: Unpack[TaskKeywords],
    ) -> None:
        super().__init__(body, physics, **keywords)
        device = physics.qpos.device
        self.reference = reference
        self.inputs = tracking_inputs(body, reference).to(device)
        self.sampler = self.SAMPLER(reference, body.dt, device)
        self.frame = torch.zeros_like(self.age)
        self.base_action = torch.zeros_like(self.last)
        self._fixed_starts: Tensor | None = None

        self._sizes = difference_sizes(body)
        self._links = as_columns(body.links, device)
        self._root_and_ends = as_columns([0, *body.ends], device)
        self._identity = torch.eye(3, device=device)
        self._next_frame = reference.shifted(1).to(device)
        self._is_last = reference.is_last.to(device)
        self._waits = reference.waits.to(device)
        self._played_steps = reference.played_steps(body.dt)[reference.clips].to(device)
        self._wanted = self._wanted_table().to(self.last)
        self._start_qpos = _clear_of_floor(body, reference).to(device)
        self._start_qvel = reference.qvel.to(device)
        self._to_exponents = self._exponent_matrix().to(self.last)
        self._comparison: Comparison | None = self._compare()
        self.obs, _ = self._look(self.comparison)

        weights = {name: part.weight for name, part in POSE_PARTS.items()}
        self.add_reward(Term("pose", self._pose_reward, self.POSE_WEIGHT, parts=weights))

    # Tables

    def _wanted_table(self) -> Tensor:
        """What the body is compared with in each frame, in the world's axes, but for its joints."""
        reference = self.reference
        qpos = reference.qpos
        qvel = reference.qvel
        positions = reference.table(functools.partial(link_positions, self.body))
        # The engine's link positions lag by one substep, so the reference's must too.
        lag = self.physics.model.opt.timestep / self.dt
        positions = positions.lerp(positions[reference.shifted(-1)], lag)
        columns = [
            (positions[:, 1:] - positions[:, :1]).flatten(1),
            qvel[:, QVEL_LINEAR],
            qpos[:, QPOS_HEIGHT],
            qvel[:, QVEL_ANGULAR],
            rotation(qpos[:, QPOS_QUAT]).flatten(1),
        ]
        return torch.cat(columns, dim=1)

    def _exponent_matrix(self) -> Tensor:
        """[difference, parts]: from the squared differences to each part's exponent."""
        averaged_over = {
            "links": len(self.body.links) - 1,
            "angles": len(self.body.joints),
            # Half the squared difference of two rotations is about the squared angle between them.
            "orientation": 2,
        }
        matrix = torch.zeros(sum(self._sizes.values()), len(POSE_PARTS))
        rows = dict(zip(self._sizes, matrix.split(list(self._sizes.values())), strict=True))
        for column, part in enumerate(POSE_PARTS.values()):
            width = part.width * (self.body.size if part.error in LENGTHS else 1)
            rows[part.error][:, column] = -1 / averaged_over.get(part.error, 1) / width**2
        return matrix

    # The body against the reference

    @property
    def comparison(self) -> Comparison:
        """Of the bodies as the last step or reset left them."""
        if self._comparison is None:
            self._comparison = self._compare()
        return self._comparison

    def _compare(self, rows: Rows = ALL) -> Comparison:
        qpos = self.physics.qpos[rows].float()
        qvel = self.physics.qvel[rows].float()
        own_rotation = self._root_rotation(rows)
        widths = [self._sizes["links"] + 3, 1, 3, 9]
        frame = self.frame[rows]
        wanted = self._wanted.index_select(0, frame).split(widths, dim=1)
        wanted_vectors, wanted_height, wanted_angular, wanted_rotation = wanted
        wanted_rotation = wanted_rotation.view(-1, 3, 3)
        relative_rotation = own_rotation.mT @ wanted_rotation
        forward = (own_rotation[:, :2] * wanted_rotation[:, None, 0]).sum(dim=2)
        heading = torch.atan2(forward[:, 1:], forward[:, :1])

        # The links' positions about the root, and then the root's velocity.
        positions = self.physics.field("xpos")[rows][:, self._links].float()
        about_root = positions[:, 1:] - positions[:, :1]
        own_vectors = torch.cat([about_root, qvel[:, None, QVEL_LINEAR]], dim=1)
        gaps = turn_vector(wanted_vectors.view(len(qpos), -1, 3), heading) - own_vectors
        height_gap = wanted_height - qpos[:, QPOS_HEIGHT]
        gaps_above_root = torch.nn.functional.pad(gaps[..., 2], (1, 0))

        own_joints = [qpos[:, self._angles], qvel[:, self._speeds]]
        difference = [
            (gaps @ own_rotation).flatten(1),
            height_gap,
            wanted_angular - qvel[:, QVEL_ANGULAR],
            (relative_rotation - self._identity).flatten(1),
            self.inputs.command.index_select(0, frame) - torch.cat(own_joints, dim=1),
        ]
        return Comparison(
            difference=torch.cat(difference, dim=1),
            heading=heading,
            height_gaps=gaps_above_root[:, self._root_and_ends] + height_gap,
            relative_rotation=relative_rotation,
            own_up=own_rotation[:, 2],
            wanted_up=wanted_rotation[:, 2],
        )

    def _pose_reward(self, step: Outcome) -> Tensor:
        """[N, parts], each from 0 to 1."""
        return (self.comparison.difference.square() @ self._to_exponents).exp()

    def _toppled(self) -> Tensor:
        now = self.comparison
        off_height = now.height_gaps[:, 0].abs() > HEIGHT_ERROR
        return off_height | _tilted(now.own_up, now.wanted_up)

    def skips_move(self) -> Tensor:
        """Which bodies [N] are far from the clip in a hand's or a foot's height, or in a turn."""
        now = self.comparison
        off_height = now.height_gaps.abs().amax(dim=1) > END_HEIGHT_ERROR
        trace = now.relative_rotation.diagonal(dim1=1, dim2=2).sum(dim=1)
        return off_height | (trace < 1 + 2 * TURN_COSINE)

    def _failed(self) -> Tensor:
        if self.randomisation.may_skip_moves:
            return self._toppled()
        return self._toppled() | self.skips_move()

    # Episodes

    def play_from_first_frames(self, clips: Tensor) -> None:
        """From now on, simulation i plays the whole of the clip `clips[i]`."""
        self.play_from(self.reference.firsts[clips])

    def play_from(self, frames: Tensor) -> None:
        """From now on, simulation i starts in the row `frames[i]`, and plays to its clip's end."""
        self._fixed_starts = frames.to(self.frame)
        self.horizon = ENDLESS

    def _starts(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        frames = self._fixed_starts
        if frames is None:
            frames = self.sampler.draw(self.num_envs, self.generator)
        self.frame = torch.where(mask, frames, self.frame)
        qpos = self._start_qpos.index_select(0, self.frame)
        qvel = self._start_qvel.index_select(0, self.frame)
        return qpos.to(self.stance), qvel.to(self.stance)

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """A `state` says nothing of its time in the reference, so it is not used."""
        self._comparison = None
        return super().reset(mask)

    def _control(self, action: Tensor) -> Tensor:
        return super()._control(self.base_action + self.inputs.weights[self.frame] * action)

    def _stays(self) -> Tensor:
        """Which simulations [N] wait in a standing end for another step."""
        waits = self._waits[self.frame]
        if self._fixed_starts is not None:
            return waits & self._is_last[self.frame] & (self.age < self._played_steps[self.frame])
        if not self.reference.standing_ends:
            return waits
        chances = torch.rand(self.num_envs, generator=self.generator, device=self.generator.device)
        return waits & (chances > self.dt / WAIT_SECONDS)

    def _advance(self) -> None:
        self.frame = torch.where(self._stays(), self.frame, self._next_frame[self.frame])
        self._comparison = None

    def _fallen(self) -> Tensor:
        failed = self._failed()
        self.sampler.record(self.frame, failed)
        return failed

    def _out_of_time(self) -> Tensor:
        return super()._out_of_time() | (self._is_last[self.frame] & ~self._stays())

    def state_dict(self) -> StateDict:
        return super().state_dict() | self.sampler.state_dict()

    def load_state_dict(self, saved: StateDict) -> bool:
        restored = super().load_state_dict(saved)
        if restored:
            self.sampler.load_state_dict(saved)
        return restored

    # Observations

    def controller_obs(self) -> Tensor:
        """What a controller gives the exported policy: `TrackingInputs.TERMS`, side by side."""
        return self._controller_obs(self.comparison, ALL)

    def _controller_obs(self, now: Comparison, rows: Rows) -> Tensor:
        measured = self._measure(now.relative_rotation[:, :, :2].flatten(1), rows)
        return torch.cat([self.inputs.command[self.frame[rows]], *measured, self.last[rows]], dim=1)

    def _unsensed(self, now: Comparison) -> list[Tensor]:
        """What the actor sees that no sensor would tell."""
        return []

    def _look(self, now: Comparison, rows: Rows = ALL) -> tuple[Tensor, Tensor]:
        """The observations and the base actions of those simulations, which `now` compares."""
        seen, base_action = self.inputs(self._controller_obs(now, rows), self.frame[rows])
        columns = [self._state()[rows], now.difference, *self._unsensed(now), seen]
        return torch.cat(columns, dim=1), base_action

    def observe(self) -> tuple[Tensor, Tensor]:
        self.obs, self.base_action = self._look(self.comparison)
        return self.obs.to(self.device), self._state().to(self.device)

    def _observe_restarted(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The others go on from what they saw after their step, with the noise that it had."""
        if self.asynchronous or not mask.any():  # finding the rows would wait for a GPU
            obs, base_action = self._look(self.comparison)
            self.obs = torch.where(mask[:, None], obs, self.obs)
            self.base_action = torch.where(mask[:, None], base_action, self.base_action)
        else:
            rows = mask.nonzero()[:, 0]
            obs, base_action = self._look(self._compare(rows), rows)
            self.obs = self.obs.index_copy(0, rows, obs)
            self.base_action = self.base_action.index_copy(0, rows, base_action)
        return self.obs.to(self.device), self._state().to(self.device)


class RobotTracking(TrackingTask):
    """It is paid for more, as pushes and noise would make it settle for a safer, rougher motion.

    Attributes:
        feet: [N, feet, 3], their positions in the world.
    """

    STATE_KEYS = TrackingTask.STATE_KEYS | {"feet": "feet"}
    SAMPLER = FailureRateSampler
    POSE_WEIGHT = 0.55

    def __init__(
        self,
        body: Robot,
        physics: Physics,
        reference: Reference,
        **keywords: Unpack[TaskKeywords],
    ) -> None:
        super().__init__(body, physics, reference, **keywords)
        self._torso = body.torso
        torso_up = reference.table(lambda qpos: body.rig.pose(qpos).rotation[body.torso][:, 2])
        self._wanted_torso_up = torso_up.to(self.last)
        self._footwork = Footwork(body, reference, physics.qpos.device)
        self.feet = self._footwork.feet.positions(physics)
        self._feet_before = self.feet
        self.add_reward(Term("footwork", self._footwork_reward, 0.25))
        self.add_reward(Term("link_distance", self._link_distance_reward, 0.2))

    def _toppled(self) -> Tensor:
        """A controller's safety check goes by the torso, which the waist can tilt much further."""
        torso = self._rotation(self.physics.field("xquat")[:, self._torso])
        wanted_up = self._wanted_torso_up.index_select(0, self.frame)
        return super()._toppled() | _tilted(torso[:, 2], wanted_up)

    def _footwork_reward(self, step: Outcome) -> Tensor:
        return self._footwork(self._feet_before, self.feet, self.frame, self.comparison.heading)

    def _link_distance_reward(self, step: Outcome) -> Tensor:
        """Of the links' mean distance. Unlike the mean square, one far link does not hide it."""
        gaps = self.comparison.difference[:, : self._sizes["links"]].unflatten(1, (-1, 3))
        return (-gaps.norm(dim=2).mean(dim=1) / (DISTANCE_WIDTH * self.body.size)).exp()

    def _advance(self) -> None:
        super()._advance()
        self._feet_before = self.feet
        self.feet = self._footwork.feet.positions(self.physics)

    def reset(self, mask: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        observed = super().reset(mask)
        self.feet = self._footwork.feet.positions(self.physics)
        return observed


class CharacterTracking(TrackingTask):
    """It also fails by a character's own rule, and needs no sensors: its actor sees all."""

    def __init__(
        self,
        character: Character,
        physics: Physics,
        reference: Reference,
        **keywords: Unpack[TaskKeywords],
    ) -> None:
        super().__init__(character, physics, reference, **keywords)
        self._has_fallen = FallDetector(character, physics)

    def _toppled(self) -> Tensor:
        return super()._toppled() | self._has_fallen()

    def _unsensed(self, now: Comparison) -> list[Tensor]:
        return [now.difference[:, : -2 * len(self.body.joints)]]
