"""The controllers that a robot's policy is exported for, and what each asks of the file."""

from dataclasses import dataclass

from magail.base.errors import InputError, suggest
from magail.envs.body.robot import Robot
from magail.envs.source import EnvSource
from magail.envs.tasks.robot import CUTS_ACTIONS_SINCE

NAMES = ("beyondmimic", "robojudo", "unitree")


@dataclass(frozen=True)
class Controller:
    """The options `--controller` and `--anchor` of `magail.export`."""

    name: str = "beyondmimic"
    anchor_name: str | None = None

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise InputError(
                f"--controller {self.name} is not known.{suggest(self.name, NAMES)} Use one of "
                f"{', '.join(NAMES)}."
            )

    @property
    def is_unitree(self) -> bool:
        """Whether it reads a folder of files, and passes the graph nothing but `obs`."""
        return self.name == "unitree"

    def anchor(self, source: EnvSource) -> int:
        """The link whose orientation it measures. A joystick's policy reads the root's IMU."""
        robot = source.robot
        assert robot is not None
        if source.reference is None:
            if self.anchor_name:
                raise InputError("--anchor is for a policy that tracks a clip. Leave it out.")
            if self.name == "robojudo":
                raise InputError(
                    "--controller robojudo is for a policy that tracks a clip, and this one "
                    "follows a joystick. Leave it out."
                )
            return robot.rig.root
        if not self.anchor_name:
            return robot.torso
        links = {robot.model.body(link).name: link for link in robot.links}
        if self.anchor_name not in links:
            raise InputError(
                f"--anchor {self.anchor_name} is not a link that {robot.name} tracks."
                f"{suggest(self.anchor_name, links)} Name one of {', '.join(links)}."
            )
        if links[self.anchor_name] != robot.torso and self.name != "beyondmimic":
            raise InputError(
                f"--controller {self.name} always measures the torso, so the robot would fall with "
                f"--anchor {self.anchor_name}. Leave that out."
            )
        return links[self.anchor_name]

    def notes(self, source: EnvSource) -> dict[str, str]:
        """What `export` says about where a robot's file can run."""
        robot = source.robot
        assert robot is not None
        anchor = self.anchor(source)
        anchor_name = robot.model.body(anchor).name or "the root link"
        if self.is_unitree:
            made_for = "unitree_rl_mjlab"
        elif source.reference is None:
            made_for = f"a controller that reads the file's metadata and the IMU of {anchor_name}"
        elif anchor == robot.torso:
            made_for = "motion_tracking_controller, and RoboJuDo with without_state_estimator=True"
        else:
            made_for = "motion_tracking_controller, but not RoboJuDo, which measures the torso"
        notes = {"made for": made_for}
        if source.reference is not None:
            notes["anchor"] = anchor_name
            notes["frames"] = f"{len(source.reference.qpos):,}"
            starts, ends = source.reference.waits[[0, -1]]
            notes["start"] = _end_note(bool(starts), "before")
            notes["end"] = _end_note(bool(ends), "after")
        return notes | _ctrlrange_note(robot)


def _end_note(stands: bool, side: str) -> str:
    if stands:
        return "standing in the default pose, where a controller may wait"
    return f"in the clip's own pose and motion: the policy has not learned to stand {side} it"


def _ctrlrange_note(robot: Robot) -> dict[str, str]:
    if robot.file.revision >= CUTS_ACTIONS_SINCE or not robot.model.actuator_ctrllimited.any():
        return {}
    return {
        "ctrlrange": "the file cuts its actions to it, but this model learned to see its last "
        "action uncut. To score it as a controller will run it, pass the file to eval as --model"
    }
