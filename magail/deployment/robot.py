"""A robot's policy as its controller expects it: the BeyondMimic and mjlab convention."""

from collections.abc import Iterable, Iterator

import mujoco
import numpy as np
import torch
from torch import Tensor, nn

from magail.algo.networks.actor import Actor
from magail.base.errors import InputError
from magail.envs.body.driven import DECIMALS
from magail.envs.body.robot import Robot
from magail.envs.features.reference import Reference, TrackingInputs
from magail.envs.source import EnvSource
from magail.envs.tasks.robot import CUTS_ACTIONS_SINCE, JoystickTask, action_bounds
from magail.policy import Policy

TABLES = ("joint_pos", "joint_vel", "body_pos_w", "body_quat_w", "body_lin_vel_w", "body_ang_vel_w")
# By how many frames `time_step` may be ahead of `command`. BeyondMimic's controller builds its
# observation from the outputs of the call before, so there it is 1.
LEADS = (0, 1)
REPEAT_MARK = 1e-6  # rad/s, added to a speed of a frame that repeats the one before
CHECKED_STEPS = 100


class ActionCut(nn.Module):
    """Keeps the joints' targets within the servos' `ctrlrange`, which no controller knows."""

    bounds: Tensor

    def __init__(self, robot: Robot) -> None:
        super().__init__()
        largest = torch.finfo(torch.float32).max
        self.register_buffer("bounds", action_bounds(robot).clamp(-largest, largest).float())

    def forward(self, actions: Tensor) -> Tensor:
        """`actions` [..., joints], within their bounds."""
        return actions.maximum(self.bounds[0]).minimum(self.bounds[1])


class TrackingGraph(nn.Module):
    """Gives the action for the frame that `command` is from, and the reference at `time_step`."""

    INPUTS = ("obs", "time_step")
    OUTPUTS = ("actions", *TABLES)
    commands: Tensor

    def __init__(self, actor: Actor, robot: Robot, reference: Reference) -> None:
        super().__init__()
        self.actor = actor
        self.inputs = TrackingInputs(robot, reference)
        self.cut = ActionCut(robot)
        self.last_frame = len(reference.qpos) - 1
        self.register_buffer("commands", command_table(robot, reference))
        self.link_tables = nn.ParameterList(
            nn.Parameter(table, requires_grad=False) for table in link_tables(robot, reference)
        )

    def example(self) -> tuple[Tensor, ...]:
        """Inputs to trace the graph with."""
        return torch.ones(1, sum(self.inputs.sizes)), torch.zeros(1, 1)

    def forward(self, obs: Tensor, time_step: Tensor) -> tuple[Tensor, ...]:
        """`OUTPUTS`, from the `TrackingInputs.TERMS` [1, width] and a frame's number [1, 1]."""
        asked = self._frame(time_step)
        observed = self._observed_frame(obs, asked, self._frame(time_step - 1))
        actor_obs, base_action = self.inputs(obs, observed)
        actions = self.cut(base_action + self.inputs.weights[observed] * self.actor(actor_obs))
        # A controller fetches the first frame with an observation of zeros, and passes the answer
        # back as its last action. Training began each episode with zeros there.
        blank = obs.abs().sum(dim=1, keepdim=True) == 0
        actions = torch.where(blank, 0.0, actions)
        joint_pos, joint_vel = self.commands[asked].chunk(2, dim=1)
        return actions, joint_pos, joint_vel, *(table[asked] for table in self.link_tables)

    def _frame(self, time_step: Tensor) -> Tensor:
        return time_step[:, 0].clamp(0, self.last_frame).long()

    def _observed_frame(self, obs: Tensor, asked: Tensor, before: Tensor) -> Tensor:
        """Of those two frames, the one whose command is nearer to the observation's."""
        command = obs[:, : self.commands.shape[1]]
        from_asked = (command - self.commands[asked]).abs().sum(dim=1)
        from_before = (command - self.commands[before]).abs().sum(dim=1)
        return torch.where(from_asked < from_before, asked, before)


class JoystickGraph(nn.Module):
    """Gives the action, from the `JoystickTask.TERMS` [1, width]."""

    INPUTS = ("obs",)
    OUTPUTS = ("actions",)

    def __init__(self, actor: Actor, robot: Robot) -> None:
        super().__init__()
        self.actor = actor
        self.cut = ActionCut(robot)

    def example(self) -> tuple[Tensor, ...]:
        """Inputs to trace the graph with."""
        return (torch.ones(1, self.actor.spec.sensor_dim),)

    def forward(self, obs: Tensor) -> Tensor:
        """The action [1, joints]."""
        return self.cut(self.actor(obs))


def robot_graph(source: EnvSource, actor: Actor) -> TrackingGraph | JoystickGraph:
    """What is exported of a robot's policy. A tracking one must have been left with one clip."""
    robot = source.robot
    assert robot is not None
    if source.reference is None:
        return JoystickGraph(actor, robot)
    clip = source.reference.index(None)
    return TrackingGraph(actor, robot, source.reference.only(clip))


def command_table(robot: Robot, reference: Reference) -> Tensor:
    """Each frame's `joint_pos` and `joint_vel` [frames, 2 x joints], with no two in a row alike.

    While the joints stand still, a command would not tell its frame, though the action depends on
    what comes next. So a repeated one is marked, by far less than any sensor could measure.
    """
    columns = [reference.qpos[:, robot.angles], reference.qvel[:, robot.speeds]]
    commands = torch.cat(columns, dim=1).float().numpy()
    first_speed = len(robot.joints)
    for frame in range(1, len(commands)):
        if np.abs(commands[frame] - commands[frame - 1]).max() < REPEAT_MARK / 2:
            commands[frame, first_speed] += REPEAT_MARK
    return torch.from_numpy(commands)


def link_tables(robot: Robot, reference: Reference) -> list[Tensor]:
    """The last four `TABLES` [frames, links, 3 or 4]: of the links' origins, in world axes."""
    model = robot.model
    data = mujoco.MjData(model)
    frames = []
    for qpos, qvel in zip(reference.qpos.numpy(), reference.qvel.numpy(), strict=True):
        data.qpos[:] = qpos
        data.qvel[:] = qvel
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            stage(model, data)
        positions = data.xpos[robot.links]
        angular, at_centre = np.hsplit(data.cvel[robot.links], 2)
        linear = at_centre + np.cross(angular, positions - data.subtree_com[robot.rig.root])
        frames.append((positions, data.xquat[robot.links], linear, angular))
    return [torch.from_numpy(np.stack(table)).float() for table in zip(*frames, strict=True)]


def robot_metadata(source: EnvSource, run_name: str) -> dict[str, str]:
    """What a controller reads from the file. Each list is joined by commas."""
    robot = source.robot
    assert robot is not None
    tracks = source.reference is not None
    links = [robot.model.body(link).name for link in robot.links]
    return {
        "run_path": run_name,
        "joint_names": _joined_names(robot.joint_names, "joint", robot),
        "joint_stiffness": _joined_numbers(robot.stiffness),
        "joint_damping": _joined_numbers(robot.damping),
        "default_joint_pos": _joined_numbers(robot.default),
        "command_names": "motion" if tracks else "twist",
        "observation_names": ",".join((TrackingInputs if tracks else JoystickTask).TERMS),
        "action_scale": _joined_numbers(robot.scale),
        "anchor_body_name": links[0],
        "body_names": _joined_names(links, "link", robot),
    }


def _joined_numbers(values: Iterable[float]) -> str:
    return ",".join(f"{value:.{DECIMALS}f}" for value in values)


def _joined_names(names: list[str], kind: str, robot: Robot) -> str:
    """A controller finds joints and links by these names, so none can be changed for it."""
    for name in names:
        if "," in name:
            raise InputError(
                f"The {kind} {name!r} of {robot.name} has a comma in its name, so a controller "
                "would read it as two. Rename it in the robot's file, and export with that file "
                "as --body."
            )
    return ",".join(names)


def controller_notes(source: EnvSource) -> dict[str, str]:
    """What `export` says about where a robot's file can run."""
    robot = source.robot
    if robot is None:
        return {}
    root = robot.model.body(robot.links[0]).name or "the root link"
    if source.reference is None:
        notes = {"made for": f"a controller that reads the file's metadata and the IMU of {root}"}
    else:
        notes = {
            "made for": f"BeyondMimic's motion_tracking_controller, with {root} as the anchor",
            "not for": "RoboJuDo or unitree_rl_mjlab, which take the torso whatever the file says",
            "start and end": "it starts in the clip's first frame, and has not learned to stand "
            "before that or after the last",
        }
    if robot.model.actuator_ctrllimited.any() and robot.file.revision < CUTS_ACTIONS_SINCE:
        notes["ctrlrange"] = (
            "the file cuts its actions to it, but this model learned to see its last action uncut. "
            f"To score it as a controller will run it, pass {robot.name} to eval as --body"
        )
    return notes


def controller_steps(
    source: EnvSource, policy: Policy
) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
    """What a controller would pass in an episode's first steps, and the action that it must get.

    Each step of tracking comes once for each of `LEADS`.
    """
    robot = source.robot
    assert robot is not None
    cut = ActionCut(robot)
    commands = command_table(robot, source.reference) if source.reference else None
    with source.plain() as env:
        obs, _ = env.reset(seed=0)
        task = env.get_wrapper_attr("task")
        for _ in range(CHECKED_STEPS):
            if commands is None:
                calls = [{"obs": obs[None, -source.spec.sensor_dim :]}]
            else:
                calls = _tracking_calls(task.controller_obs(), int(task.frame), commands)
            obs, _, terminated, truncated, _ = env.step(policy(obs))
            for inputs in calls:
                yield inputs, cut(task.last[0]).numpy()
            if terminated or truncated:
                return


def _tracking_calls(obs: Tensor, frame: int, commands: Tensor) -> list[dict[str, np.ndarray]]:
    """The inputs for one frame in each timing, with the command as the file itself gives it."""
    given = torch.cat([commands[frame, None], obs[:, commands.shape[1] :]], dim=1).numpy()
    return [{"obs": given, "time_step": np.array([[frame + lead]], np.float32)} for lead in LEADS]
