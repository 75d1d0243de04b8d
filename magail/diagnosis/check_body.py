"""Before a character trains: does it hold together under PD control, and do its clips fit it?"""

from typing import Any

import mujoco
import numpy as np
import torch

from magail.base.errors import InputError
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.composition import Composition
from magail.buffers.motion.library import MotionLibrary
from magail.envs.body.servos import Character
from magail.envs.physics.cpu import CpuPhysics
from magail.envs.tasks.character import DT, TOUCHING, CharacterTask

TRIALS, SHAKING_STEPS, HOLDING_STEPS = 8, 15, 15
SHAKE = 0.15  # radians
WILD_SPEED, MOST_SAG = 30.0, 0.3  # rad/s, and radians
FALLING_SHARE = 0.02  # of a clip's frames: fewer are a grazing hand or a flaw of retargeting
# A link that is within this share of the root's height from the floor, for this share of a clip,
# rests on it in the source. One that is low anyway, as a shin, must come much nearer.
NEAR_FLOOR, RESTING_SHARE = 0.06, 0.1


def check_body(character: Character, expert: object) -> list[str]:
    """Refuse a body that cannot learn its clips. Returns notes on lesser faults."""
    _check_stable(character)
    # Only the parts with the legs decide what is on the floor.
    parts = motion.bases if (motion := Composition.of(expert)) else []
    return [note for part in parts for note in _check_clips(character, part.library)]


def _check_stable(character: Character) -> None:
    """Shake the targets of a standing body, then hold them."""
    model, physics = character.model, CpuPhysics(character.model, TRIALS, 1)
    cpu = torch.device("cpu")
    task = CharacterTask(character, physics, None, None, horizon=1, seed=0, device=cpu)
    angles, speeds = model.jnt_qposadr[character.joints], model.jnt_dofadr[character.joints]
    stance = torch.from_numpy(character.stance[angles]).expand(TRIALS, -1)
    every, generator = torch.ones(TRIALS, dtype=torch.bool), torch.Generator().manual_seed(0)

    def worst(values: torch.Tensor) -> tuple[str, float]:
        size, index = values.abs().nan_to_num(torch.inf).amax(dim=0).max(dim=0)
        return model.joint(character.joints[index]).name, float(size)

    task.reset(every)
    for _ in range(SHAKING_STEPS):
        step = task.step(stance + SHAKE * torch.randn(stance.shape, generator=generator))
        joint, speed = worst(physics.qvel[:, speeds])
        if step.diverged.any() or speed > WILD_SPEED:
            evidence = f"{joint} reached {speed:.0f} rad/s" if speed > WILD_SPEED else "it diverged"
            raise InputError(
                f"{character.name} is not stable under PD control: {evidence}. In the body's "
                "config, lower `stiffness`, or raise `damping` or `physics_rate`."
            )
    task.reset(every)
    for index in range(HOLDING_STEPS):
        if task.step(stance).terminated.any() and index == 0:
            qpos = torch.from_numpy(character.stance)[None]
            links = _touching(character, qpos, 0.02)[1] or "a link"
            raise InputError(
                f"{character.name} falls as it stands: {links} touches the floor. Add it to "
                "`ground_links`, or give the MJCF a keyframe named stand."
            )
    joint, sag = worst(physics.qpos[:, angles] - stance)
    if sag > MOST_SAG:
        raise InputError(
            f"{character.name} cannot hold its standing pose under PD control: {joint} gives way "
            f"by {sag:.2f} rad. In the body's config, raise `stiffness` or `torque`."
        )


def _touching(character: Character, qpos: torch.Tensor, height: Any) -> tuple[np.ndarray, str]:
    """The frames in which a link is on the floor that may not be, and those links' names."""
    heights, bodies = character.rig.heights(qpos)
    low = (heights.numpy() < height) & ~np.isin(bodies, character.ground)
    model: mujoco.MjModel = character.model
    names = ", ".join(model.body(body).name for body in np.unique(bodies[low.any(axis=0)]))
    return np.asarray(low.any(axis=1)), names


def _falls_in(character: Character, clip: Clip) -> tuple[np.ndarray, str, float]:
    """`_touching` at the control steps, and the seconds between those."""
    stride, stance = max(int(clip.fps * DT), 1), torch.from_numpy(character.stance)
    near = np.minimum(
        NEAR_FLOOR * character.stance[2], character.rig.heights(stance)[0].numpy() / 8
    )
    qpos = torch.from_numpy(clip.qpos[::stride])
    frames, links = _touching(character, qpos, near.clip(min=TOUCHING))
    if frames.mean() < RESTING_SHARE:
        frames, links = _touching(character, qpos, TOUCHING)
    return frames, links, stride / clip.fps


def resting_links(character: Character, expert: object) -> list[str]:
    """The links beyond its `ground` that the clips put on the floor, as a cartwheel the hands."""
    parts = motion.bases if (motion := Composition.of(expert)) else []
    found: set[int] = set()
    for clip in (clip for part in parts for clip in part.library.clips):
        if _falls_in(character, clip)[0].mean() > FALLING_SHARE:
            heights, bodies = character.rig.heights(torch.from_numpy(clip.qpos))
            found.update(bodies[heights.amin(dim=0).numpy() < NEAR_FLOOR * character.stance[2]])
    return [character.model.body(body).name for body in sorted(found - set(character.ground))]


def _check_clips(character: Character, library: MotionLibrary) -> list[str]:
    notes = []
    for clip in library.clips:
        frames, links, seconds = _falls_in(character, clip)
        if frames.any():
            when = frames.argmax() * seconds
            found = f"{clip.name} would count as a fall at {when:.2f} s: {links} of "
            found += f"{character.name} touches the floor in {frames.mean():.0%} of it."
            if frames.mean() > FALLING_SHARE:
                raise InputError(
                    f"{found} Add that to `ground_links`, in --env-kwargs or the body's config."
                )
            notes.append(found)
    return notes
