"""A robot's clip as its file has it, and the checks that it passes before it is used.

These files name nothing, so a wrong order of joints or of a quaternion would train in silence.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, median_filter

from magail.base.errors import InputError
from magail.envs.body.kinematics import SLIDE
from magail.envs.body.rig import Rig
from magail.envs.body.robot import Robot
from magail.envs.features.layout import QPOS_QUAT

from .clip import Clip

JOINTS = slice(7, None)  # of `qpos`
JUDGED_FRAMES = 200
SAME_PLACE = 0.02  # metres between a file's links and those that its angles give
IMPLAUSIBLE, CLEARLY_BETTER = 0.08, 0.5  # see `_implausibility`
# A step between frames is a jump if it passes a speed, a size, and so many times those around it.
JUMP_RATIO = 5.0
JUMPS = {
    "root": (6.0, 0.1, "the root moves {:.2f} m"),
    "turn": (15.0, 0.4, "the root turns {:.2f} rad"),
    "joint": (30.0, 1.0, "joint {1} turns {0:.2f} rad"),
}
OFF_THE_FLOOR, UNDER_THE_FLOOR, FAR_OFF = 0.02, 0.03, 0.3  # metres
# Radians past a joint's range that are cut off: in any frame, and as the mean of all. Published
# clips have half a radian at an ankle.
PAST_LIMIT, MEAN_PAST_LIMIT = 0.8, 0.4
SPEED_MARGIN = 1.2  # of a speed limit


@dataclass(frozen=True)
class RobotClip(Clip):
    """`qpos` is as its format is documented: the root's place, wxyz, then the file's angles."""

    links: np.ndarray | None = None  # [frames, links, 3] in the world, in any order
    legs: np.ndarray | None = None  # [4, 2]: where each leg is, ahead and to the left, if known


def _noted(clip: Clip, note: str, **changes: object) -> Clip:
    return dataclasses.replace(clip, notes=(*clip.notes, note), **changes)  # type: ignore[arg-type]


def in_body_order(clip: RobotClip, rig: Rig) -> Clip:
    """With the order of joints, and of the quaternion, that makes physical sense on the body."""
    if (count := clip.qpos.shape[1] - 7) != rig.model.nq - 7:
        raise InputError(
            f"{clip.name} is for another robot: this {clip.format} clip has {count} joint angles a "
            f"frame, but {rig.name} has {rig.model.nq - 7}. Pass its own robot as --body, or name "
            "that one's MJCF as `skeleton` in a --mapping file to retarget it."
        )
    plain = Clip(**{key: getattr(clip, key) for key in Clip.__dataclass_fields__})
    readings = _readings(clip, rig)
    some = np.arange(0, clip.frames - 1, max(clip.frames // JUDGED_FRAMES, 1))

    def badness(columns: np.ndarray) -> float:
        qpos = clip.qpos[some][:, columns]
        if clip.links is None:
            return _implausibility(qpos, clip.qpos[some + 1][:, columns], clip.fps, rig)
        pose = rig.pose(torch.from_numpy(qpos))
        own = torch.stack([pose.position[body] for body in rig.bodies], dim=1)
        gaps = torch.cdist(torch.from_numpy(clip.links[some]), own)
        return float(torch.minimum(gaps.amin(dim=1).mean(), gaps.amin(dim=2).mean()))

    scores = {note: badness(columns) for note, columns in readings.items()}
    usual, best = next(iter(scores)), min(scores, key=scores.__getitem__)
    good_enough = IMPLAUSIBLE if clip.links is None else SAME_PLACE / 10
    if scores[usual] < good_enough or scores[best] > CLEARLY_BETTER * scores[usual]:
        best = usual
    if clip.links is not None and scores[best] > SAME_PLACE:
        raise InputError(
            f"{clip.name} is for another robot: on {rig.name}, its joint_pos puts the links "
            f"{scores[best]:.2f} m from its body_pos_w. Pass its own robot as --body."
        )
    plain = dataclasses.replace(plain, qpos=clip.qpos[:, readings[best]])
    return _noted(plain, best) if best else plain


def _readings(clip: RobotClip, rig: Rig) -> dict[str, np.ndarray]:
    """The file's columns for those of `qpos`, by the note that each needs, the usual first."""
    model, same = rig.model, np.arange(rig.model.nq - 7)
    orders = {"": same}
    if clip.legs is not None and (legs := _leg_order(clip.legs, rig)) is not None:
        orders = {"" if (legs == same).all() else "put its legs in the robot's order.": legs}
    elif model.njnt == len(same) + 1:
        depth = np.zeros(model.nbody)
        for body in range(1, model.nbody):
            depth[body] = depth[model.body_parentid[body]] + (model.body_jntnum[body] > 0)
        breadth_first = np.argsort(depth[model.jnt_bodyid[1:]], kind="stable")
        orders["read its joints in Isaac's order, breadth first."] = np.argsort(breadth_first)
    swapped = "read its quaternions in the other order, as xyzw against wxyz makes sense that way."
    turns = [("", [3, 4, 5, 6]), (swapped, [4, 5, 6, 3]), (f"{swapped} ", [6, 3, 4, 5])]
    return {
        f"{of_joints} {of_turn}".lstrip() if of_turn else of_joints: np.array(
            [0, 1, 2, *turn, *(7 + order)]
        )
        for of_joints, order in orders.items()
        for of_turn, turn in turns
    }


def _leg_order(legs: np.ndarray, rig: Rig) -> np.ndarray | None:
    """For a robot of four legs with three joints each: the file's joint for each of its own."""
    model = rig.model
    if model.njnt != 13:
        return None
    rest = rig.pose(torch.tensor(model.qpos0)).position
    hips = np.stack([(rest[body] - rest[rig.root])[:2] for body in model.jnt_bodyid[1::3]])
    matches = (np.sign(hips)[:, None] == np.sign(legs)).all(axis=2)
    if not (matches.sum(axis=0) == 1).all():
        return None
    return (3 * matches.argmax(axis=1)[:, None] + np.arange(3)).ravel()


def _limits(rig: Rig) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The limited joints, and their least and greatest values."""
    model = rig.model
    joints = np.flatnonzero((model.jnt_limited > 0) & (model.jnt_type >= SLIDE))
    return joints, model.jnt_range[joints, 0], model.jnt_range[joints, 1]


def _implausibility(qpos: np.ndarray, after: np.ndarray, fps: float, rig: Rig) -> float:
    """Radians past the limits and metres off the floor, and a little for sliding and for leaning.

    `after` are the frames that follow those of `qpos`.
    """
    joints, low, high = _limits(rig)
    angles, (points, radii) = qpos[:, rig.model.jnt_qposadr[joints]], rig.surface()
    past = np.abs(angles - angles.clip(low, high)).sum(axis=1).mean()
    pose = rig.pose(torch.from_numpy(np.stack([qpos, after])))
    now, later = pose.locate(points)
    heights, lowest = (now[..., 2] - radii).min(dim=1)
    sliding = (later - now)[torch.arange(len(now)), lowest, :2].norm(dim=1).median() * fps
    leaning = 1 - pose.rotation[rig.root][..., 2, 2].mean()
    return float(past + heights.abs().median() + 0.1 * (sliding + leaning))


def without_jumps(clip: Clip) -> Clip:
    """A stray first or last frame is dropped. A jump anywhere else is refused."""
    if clip.frames < 5 or not (jumps := _jumps(clip)):
        return clip
    first, last = int(0 in jumps), clip.frames - (clip.frames - 2 in jumps)
    if inner := [step for step in jumps if clip.loop or 0 < step < clip.frames - 2]:
        raise InputError(
            f"{clip.name} jumps from frame {inner[0]} to frame {inner[0] + 1} (counted from 0): "
            f"{jumps[inner[0]]}. Mend that frame, or split the clip there."
        )
    for step, what in jumps.items():
        clip = _noted(clip, f"dropped frame {step and step + 1}, at which {what}.")
    qvel = None if clip.qvel is None else clip.qvel[first:last]
    return dataclasses.replace(clip, qpos=clip.qpos[first:last], qvel=qvel)


def _jumps(clip: Clip) -> dict[int, str]:
    """By the frame before it. Quaternions must not flip sign."""
    steps = np.diff(clip.qpos, axis=0)
    turns = 4 * np.arcsin((np.linalg.norm(steps[:, QPOS_QUAT], axis=1) / 2).clip(max=1))
    sizes = {"root": np.linalg.norm(steps[:, :3], axis=1), "turn": turns}
    sizes["joint"] = np.abs(steps[:, JOINTS]).max(axis=1, initial=0)
    found: dict[int, str] = {}
    for kind, size in sizes.items():
        speed, least, text = JUMPS[kind]
        usual = median_filter(size, 7, mode="mirror")
        for step in np.flatnonzero(
            size > np.maximum(JUMP_RATIO * usual, max(speed / clip.fps, least))
        ):
            joint = np.abs(steps[step, JOINTS]).argmax() if kind == "joint" else 0
            found.setdefault(int(step), text.format(size[step], joint))
    return dict(sorted(found.items()))


def lift(depth: np.ndarray, loop: bool) -> np.ndarray:
    """A smooth rise of the root that is nowhere less than the body's depth under the floor."""
    mode = "wrap" if loop else "nearest"
    widened = maximum_filter1d(depth.clip(min=0), 7, mode=mode)
    rise = gaussian_filter1d(widened, 1.5, mode=mode, radius=3)
    if loop:
        rise[[0, -1]] = rise[[0, -1]].max()
    return rise


def within_limits(clip: Clip, robot: Robot) -> Clip:
    """A fitted clip that the robot can do: on the floor, within its joints' ranges and speeds."""
    rig, model, qpos = robot.rig, robot.model, clip.qpos.copy()
    joints, low, high = _limits(rig)
    columns = model.jnt_qposadr[joints]
    past = np.abs(qpos[:, columns] - qpos[:, columns].clip(low, high))
    if past.max(initial=0) > 0.01:
        frame, index = np.unravel_index(past.argmax(), past.shape)
        found = (
            f"{model.joint(joints[index]).name} is at {qpos[frame, columns[index]]:.2f} rad in "
            f"frame {frame}, outside its range of {low[index]:.2f} to {high[index]:.2f}"
        )
        if past.max() > PAST_LIMIT or past.mean(axis=0).max() > MEAN_PAST_LIMIT:
            raise InputError(
                f"{clip.name} does not fit {robot.name}: {found}. Angles must be radians, in the "
                "robot's order of joints. Retarget the clip for this robot, or widen that range."
            )
        qpos[:, columns] = qpos[:, columns].clip(low, high)
        clip = _noted(clip, f"cut angles to the joints' ranges. At the worst, {found}.")
    speeds = np.abs(np.asarray(clip.qvel)[:, robot.speeds])
    if (speeds > SPEED_MARGIN * robot.speed).any():
        frame, index = np.unravel_index((speeds / robot.speed).argmax(), speeds.shape)
        raise InputError(
            f"{clip.name} is too fast for {robot.name}: {robot.joint_names[index]} turns at "
            f"{speeds[frame, index]:.0f} rad/s in frame {frame}, and its limit is "
            f"{robot.speed[index]:.0f}. Check --clip-fps, slow it with --playback-speed, or raise "
            "`speed` in a body config."
        )
    lowest = rig.lowest(torch.from_numpy(qpos)).numpy()
    # In a run or a jump the feet are mostly in the air, so the floor is where they are lowest.
    low_end, middle = np.quantile(lowest, [0.1, 0.5])
    if abs(off := max(low_end, 0) + min(middle, 0)) > OFF_THE_FLOOR:
        side = "above" if off > 0 else "under"
        if off < -FAR_OFF * robot.stance[2] or off > robot.stance[2]:
            raise InputError(
                f"{clip.name} puts {robot.name} {abs(off):.2f} m {side} the floor. Positions must "
                "be metres, with z up and the floor at 0, and the clip must be for this robot."
            )
        qpos[:, 2], lowest = qpos[:, 2] - off, lowest - off
        clip = _noted(clip, f"moved it onto the floor, which it was {abs(off):.3f} m {side}.")
    if lowest.min() < -UNDER_THE_FLOOR:
        qpos[:, 2] += lift(-lowest - OFF_THE_FLOOR / 2, clip.loop)
        depth = f"{-lowest.min():.3f} m in frame {lowest.argmin()}"
        clip = _noted(clip, f"lifted it where it is under the floor, at most by {depth}.")
    changed = not np.array_equal(qpos, clip.qpos)
    return dataclasses.replace(clip, qpos=qpos, qvel=None).fitted(rig) if changed else clip
