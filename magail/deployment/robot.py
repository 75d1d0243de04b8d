"""A robot's policy as its controller expects it: the BeyondMimic and mjlab convention."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from magail.algo.networks.actor import Actor
from magail.base.errors import InputError
from magail.deployment import unitree
from magail.deployment.anchor import RootOrientation
from magail.deployment.controllers import Controller
from magail.deployment.graph import Graph, common_metadata
from magail.deployment.tables import TABLES, command_table, link_tables
from magail.envs.body.driven import DECIMALS
from magail.envs.body.robot import Robot
from magail.envs.features.reference import Reference
from magail.envs.features.tracking_inputs import TrackingInputs, tracking_inputs
from magail.envs.source import EnvSource
from magail.envs.tasks.registry import command_limits
from magail.envs.tasks.robot import JoystickTask, action_bounds
from magail.envs.tasks.tracking import TrackingTask
from magail.policy import Model, Policy

# By how many frames `time_step` may be ahead of `command`. BeyondMimic's controller builds its
# observation from the outputs of the call before, so there it is 1.
LEADS = (0, 1)
CHECKED_STEPS = 150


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


class FramePolicy(nn.Module):
    """Gives the action for a frame, from what a controller observes with that `anchor` link."""

    commands: Tensor

    def __init__(self, actor: Actor, robot: Robot, reference: Reference, anchor: int) -> None:
        super().__init__()
        self.actor = actor
        self.inputs = tracking_inputs(robot, reference)
        self.to_root = None if anchor == robot.rig.root else RootOrientation(robot, anchor)
        self.cut = ActionCut(robot)
        self.register_buffer("commands", command_table(robot, reference))

    def distances(self, obs: Tensor, commands: Tensor) -> Tensor:
        """How far each of `commands` [rows, 2 x joints] is from the one in the observation."""
        return (obs[:, : commands.shape[1]] - commands).abs().sum(dim=1)

    def forward(self, obs: Tensor, frame: Tensor) -> Tensor:
        """The action [1, joints], from the `TrackingInputs.TERMS` [1, width] of that frame [1]."""
        _, _, orientation, gyro, own_angles, *rest = obs.split(self.inputs.sizes, dim=1)
        # The actor never saw the marks of `commands`, and would magnify one on a still joint.
        angles, speeds = self.inputs.command[frame].chunk(2, dim=1)
        if self.to_root is not None:
            orientation = self.to_root(orientation, own_angles + self.inputs.default, angles)
        obs = torch.cat([angles, speeds, orientation, gyro, own_angles, *rest], dim=1)
        actor_obs, base_action = self.inputs(obs, frame)
        return self.cut(base_action + self.inputs.weights[frame] * self.actor(actor_obs))


class TrackingGraph(nn.Module):
    """Gives the action for the frame that `command` is from, and the reference at `time_step`."""

    INPUTS = ("obs", "time_step")
    OUTPUTS = ("actions", *TABLES)

    def __init__(self, policy: FramePolicy, tables: list[Tensor]) -> None:
        super().__init__()
        self.policy = policy
        self.last_frame = len(policy.commands) - 1
        self.link_tables = nn.ParameterList(
            nn.Parameter(table, requires_grad=False) for table in tables
        )

    def example(self) -> tuple[Tensor, ...]:
        """Inputs to trace the graph with."""
        return torch.ones(1, sum(self.policy.inputs.sizes)), torch.zeros(1, 1)

    def forward(self, obs: Tensor, time_step: Tensor) -> tuple[Tensor, ...]:
        """`OUTPUTS`, from the `TrackingInputs.TERMS` [1, width] and a frame's number [1, 1]."""
        asked = self._frame(time_step)
        actions = self.policy(obs, self._observed_frame(obs, asked, self._frame(time_step - 1)))
        # A controller fetches the first frame with an observation of zeros, and passes the answer
        # back as its last action. Training began each episode with zeros there.
        blank = obs.abs().sum(dim=1, keepdim=True) == 0
        actions = torch.where(blank, 0.0, actions)
        joint_pos, joint_vel = self.policy.commands[asked].chunk(2, dim=1)
        return actions, joint_pos, joint_vel, *(table[asked] for table in self.link_tables)

    def _frame(self, time_step: Tensor) -> Tensor:
        return time_step[:, 0].clamp(0, self.last_frame).long()

    def _observed_frame(self, obs: Tensor, asked: Tensor, before: Tensor) -> Tensor:
        """Of those two frames, the one whose command is nearer to the observation's."""
        policy = self.policy
        from_asked = policy.distances(obs, policy.commands[asked])
        from_before = policy.distances(obs, policy.commands[before])
        return torch.where(from_asked < from_before, asked, before)


class LookupGraph(nn.Module):
    """For a controller that reads the motion itself. It finds the frame by `command` alone."""

    INPUTS = ("obs",)
    OUTPUTS = ("actions",)

    def __init__(self, policy: FramePolicy) -> None:
        super().__init__()
        self.policy = policy

    def example(self) -> tuple[Tensor, ...]:
        """Inputs to trace the graph with."""
        return (torch.ones(1, sum(self.policy.inputs.sizes)),)

    def forward(self, obs: Tensor) -> Tensor:
        """The action [1, joints], from the `TrackingInputs.TERMS` [1, width]."""
        distances = self.policy.distances(obs, self.policy.commands)
        actions: Tensor = self.policy(obs, distances.argmin(dim=0, keepdim=True))
        return actions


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


def robot_graph(model: Model, source: EnvSource, controller: Controller) -> Graph:
    """What is exported of a robot's policy. A tracking one must have been left with one clip."""
    robot = source.robot
    assert robot is not None
    reference = source.reference
    if reference is not None:
        reference.index(None)  # which refuses several clips
    anchor = controller.anchor(source)
    companions = unitree.companions(source) if controller.is_unitree else {}
    metadata = common_metadata("magail-robot-policy", model.spec)
    metadata |= robot_metadata(source, model.path.resolve().name, anchor)

    actor = model.actors[0]
    module: TrackingGraph | LookupGraph | JoystickGraph
    if reference is None:
        module = JoystickGraph(actor, robot)
        metadata["commands"] = command_limits(source.kwargs.get("commands"))
    elif controller.is_unitree:
        module = LookupGraph(FramePolicy(actor, robot, reference, anchor))
    else:
        tables = link_tables(robot, reference, robot.links)
        module = TrackingGraph(FramePolicy(actor, robot, reference, anchor), tables)
    steps = controller_steps(source, model.policy, anchor)
    return Graph(
        module=module,
        inputs=dict(zip(module.INPUTS, module.example(), strict=True)),
        outputs=module.OUTPUTS,
        metadata=metadata,
        checks=(({name: call[name] for name in module.INPUTS}, [due]) for call, due in steps),
        notes=controller.notes(source),
        companions=companions,
    )


def robot_metadata(source: EnvSource, run_name: str, anchor: int) -> dict[str, str]:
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
        "anchor_body_name": robot.model.body(anchor).name,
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


def controller_steps(
    source: EnvSource, policy: Policy, anchor: int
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
                calls = _tracking_calls(task, commands, anchor)
            obs, _, terminated, truncated, _ = env.step(policy(obs))
            for inputs in calls:
                yield inputs, cut(task.last[0]).numpy()
            if terminated or truncated:
                return


def _tracking_calls(
    task: TrackingTask, commands: Tensor, anchor: int
) -> list[dict[str, np.ndarray]]:
    """The inputs for one frame in each timing, with the command as the file itself gives it."""
    frame = int(task.frame)
    poses = torch.stack([task.physics.qpos[0], task.reference.qpos[frame].double()])
    own, wanted = task.body.rig.pose(poses).rotation[anchor]
    _, _, _, *measured = task.controller_obs().split(task.inputs.sizes, dim=1)
    orientation = (own.T @ wanted)[None, :, :2].flatten(1).float()
    obs = torch.cat([commands[frame, None], orientation, *measured], dim=1).numpy()
    return [{"obs": obs, "time_step": np.array([[frame + lead]], np.float32)} for lead in LEADS]
