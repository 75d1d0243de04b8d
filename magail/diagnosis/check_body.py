"""Before a character trains: does it hold together under PD control, and do its clips fit it?"""

import numpy as np
import torch

from magail.base.errors import InputError
from magail.buffers.motion.clip import Clip
from magail.buffers.motion.composition import Composition
from magail.envs.body.servos import Character
from magail.envs.physics.cpu import CpuPhysics
from magail.envs.tasks.character import DT, TOUCHING, CharacterTask

COPIES = 8  # of the body, that are shaken
SHAKING_STEPS = 15
HOLDING_STEPS = 15
SHAKE = 0.15  # radians
WILD_SPEED = 30.0  # rad/s
MOST_SAG = 0.3  # radians
FALLING_SHARE = 0.02  # of a clip's frames: fewer are a grazing hand or a flaw of retargeting
# A link that is within this share of the root's height from the floor, for this share of a clip,
# rests on it in the source. One that is low anyway, as a shin, must come much nearer.
NEAR_FLOOR = 0.06
RESTING_SHARE = 0.1


def check_body(character: Character, expert: object) -> list[str]:
    """Refuse a body that cannot learn its clips. Returns notes on lesser faults."""
    _check_stable(character)
    return [note for clip in _clips_of_legs(expert) for note in _check_clip(character, clip)]


def _clips_of_legs(expert: object) -> list[Clip]:
    """Only the parts with the legs decide what is on the floor."""
    motion = Composition.of(expert)
    if motion is None:
        return []
    return [clip for part in motion.bases for clip in part.library.clips]


def _check_stable(character: Character) -> None:
    """Shake the targets of a standing body, then hold them."""
    model = character.model
    physics = CpuPhysics(model, COPIES, 1)
    cpu = torch.device("cpu")
    task = CharacterTask(character, physics, None, None, horizon=1, seed=0, device=cpu)
    angles = model.jnt_qposadr[character.joints]
    speeds = model.jnt_dofadr[character.joints]
    stance = torch.from_numpy(character.stance[angles]).expand(COPIES, -1)
    every = torch.ones(COPIES, dtype=torch.bool)
    generator = torch.Generator().manual_seed(0)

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


def _touching(
    character: Character, qpos: torch.Tensor, height: np.ndarray | float
) -> tuple[np.ndarray, str]:
    """The frames in which a link is on the floor that may not be, and those links' names."""
    heights, bodies = character.rig.heights(qpos)
    low = (heights.numpy() < height) & ~np.isin(bodies, character.ground)
    model = character.model
    names = ", ".join(model.body(body).name for body in np.unique(bodies[low.any(axis=0)]))
    return np.asarray(low.any(axis=1)), names


def _falls_in(character: Character, clip: Clip) -> tuple[np.ndarray, str, float]:
    """`_touching` at the control steps, and the seconds between those."""
    stride = max(int(clip.fps * DT), 1)
    stance = torch.from_numpy(character.stance)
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
    found: set[int] = set()
    for clip in _clips_of_legs(expert):
        if _falls_in(character, clip)[0].mean() > FALLING_SHARE:
            heights, bodies = character.rig.heights(torch.from_numpy(clip.qpos))
            found.update(bodies[heights.amin(dim=0).numpy() < NEAR_FLOOR * character.stance[2]])
    return [character.model.body(body).name for body in sorted(found - set(character.ground))]


def _check_clip(character: Character, clip: Clip) -> list[str]:
    frames, links, seconds = _falls_in(character, clip)
    if not frames.any():
        return []
    found = (
        f"{clip.name} would count as a fall at {frames.argmax() * seconds:.2f} s: {links} of "
        f"{character.name} touches the floor in {frames.mean():.0%} of it."
    )
    if frames.mean() > FALLING_SHARE:
        raise InputError(
            f"{found} Add that to `ground_links`, in --env-kwargs or the body's config."
        )
    return [found]
