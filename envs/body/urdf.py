"""A URDF as a floating robot: what MuJoCo's own parser leaves to the user."""

import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from magail.base.errors import InputError, suggest
from magail.base.storage import read_head, reading
from magail.base.text import decode

from .mjcf import compiling, read_xml

MESH_ENDINGS = (".stl", ".obj", ".msh")  # which MuJoCo reads
TIMESTEP = 0.005
LIMITED = ("revolute", "prismatic")
MOVING = (*LIMITED, "continuous")
# A <mimic> is a gear or a linkage. MuJoCo's default of 0.9 would let a loaded follower give way.
MIMIC_IMPEDANCE = 0.999

Joints = dict[str, ElementTree.Element]  # by name


@dataclass(frozen=True)
class Urdf:
    """A parsed URDF, which is not compiled yet."""

    spec: mujoco.MjSpec
    speed: dict[str, float]  # each joint's limit, which MJCF has no place for
    notes: tuple[str, ...]
    stated_mass: float  # kg, of the links that have an <inertial>
    weighed_by_shape: tuple[str, ...]  # the others that have a <collision>

    def mass_notes(self, model: mujoco.MjModel) -> list[str]:
        """What the compiled `model` weighs more than the file says."""
        added = model.body_mass.sum() - self.stated_mass
        if not self.weighed_by_shape or added < 1e-4 * self.stated_mass:
            return []
        return [
            f"weighs {added:.3g} kg more than its file's {self.stated_mass:.4g} kg, as MuJoCo "
            f"weighs a link without <inertial> by its shapes: {', '.join(self.weighed_by_shape)}."
        ]


def is_urdf(path: Path) -> bool:
    """By its ending, or else by its first element."""
    text = re.sub(r"(?s)<!--.*?(-->|\Z)", "", decode(read_head(path)) or "")
    return path.suffix.lower() == ".urdf" or bool(re.match(r"\s*(<\?[^>]*>\s*)*<robot\b", text))


def read_urdf(path: Path, strict: bool) -> Urdf:
    """With `strict`, the ranges and <mimic> joints that MuJoCo would drop hold, or are refused."""
    with reading(path, "a URDF"):
        robot = ElementTree.fromstring(read_xml(path))
        if any("xacro" in node.tag for node in robot.iter()):
            raise InputError(
                f"{path} still holds macros. Expand them: xacro {path.name} > robot.urdf"
            )
        joints = {joint.attrib["name"]: joint for joint in robot.findall("joint")}
        _check_floats(joints, path)
        notes = _find_meshes(robot, path)
        if strict:
            _check_one_root(robot, path)
            _check_mimics(joints, path)
            notes += _complete_ranges(joints, path)
        speed = _speed_limits(joints, path)
        masses = robot.findall("link/inertial/mass[@value]")
        stated_mass = sum(float(mass.attrib["value"]) for mass in masses)
    with compiling(path):
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
        if not spec.worldbody.bodies:
            raise InputError(f"{path} has no <link>. Give the URDF of the whole robot.")
        if all(joint.get("type") != "floating" for joint in joints.values()):
            spec.worldbody.first_body().add_freejoint()
    if strict:
        for equality in spec.equalities:
            equality.solimp[:2] = MIMIC_IMPEDANCE
    if robot.find("mujoco/option") is None:
        spec.option.timestep = TIMESTEP
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        notes.append(f"a URDF has no time step, so it is {TIMESTEP} s.")
    shaped = robot.findall("link[collision]")
    weighed = tuple(link.get("name", "") for link in shaped if link.find("inertial") is None)
    return Urdf(spec, speed, tuple(notes), stated_mass, weighed)


def _check_floats(joints: Joints, path: Path) -> None:
    for name, joint in joints.items():
        if joint.find("parent[@link='world']") is not None and joint.get("type") != "floating":
            raise InputError(
                f"{path} has a fixed base: the joint {name} holds it to the world. Remove that "
                'joint and the link world, or set its type="floating".'
            )


def _check_one_root(robot: ElementTree.Element, path: Path) -> None:
    children = {child.get("link") for child in robot.findall("joint/child")}
    links = [link.get("name", "") for link in robot.findall("link")]
    roots = [link for link in links if link not in children and link != "world"]
    if len(roots) > 1:
        raise InputError(
            f"{path} has several links that hang from no joint: {', '.join(roots)}. Only the root "
            "may, so join the others to it, or remove them."
        )


def _check_mimics(joints: Joints, path: Path) -> None:
    moving = {name: joint for name, joint in joints.items() if joint.get("type") in MOVING}
    for name, joint in moving.items():
        mimic = joint.find("mimic")
        if mimic is None:
            continue
        leader = mimic.get("joint", "")
        others = [other for other in moving if other != name]
        if leader not in others:
            raise InputError(
                f"{path}: the joint {name} mimics {leader}, which is no other moving joint."
                f'{suggest(leader, others)} Name one, or give {name} type="fixed".'
            )


def _complete_ranges(joints: Joints, path: Path) -> list[str]:
    """An end of a range that is left out is 0, where MuJoCo would drop the other end too."""
    unlimited = []
    for name, joint in joints.items():
        if joint.get("type") not in LIMITED:
            continue
        limit = joint.find("limit")
        if limit is None or not {"lower", "upper"} & set(limit.attrib):
            unlimited.append(name)
            continue
        lower = _limit(limit, "lower", name, path)
        upper = _limit(limit, "upper", name, path)
        limit.attrib = {"lower": "0", "upper": "0"} | limit.attrib
        if lower >= upper and joint.find("mimic") is None:  # a follower needs no range of its own
            raise InputError(
                f'{path}: the joint {name} has no room between lower="{lower:g}" and '
                f'upper="{upper:g}". Give it its range, or type="fixed" to lock it, or '
                'type="continuous" to free it.'
            )
    if not unlimited:
        return []
    return [f"these joints state no range, and so have none: {', '.join(unlimited)}."]


def _speed_limits(joints: Joints, path: Path) -> dict[str, float]:
    """A limit of 0 is one that was not filled in."""
    speeds = {}
    for name, joint in joints.items():
        limit = joint.find("limit")
        if limit is not None:
            speeds[name] = _limit(limit, "velocity", name, path)
    return {name: speed for name, speed in speeds.items() if speed > 0}


def _limit(limit: ElementTree.Element, key: str, joint: str, path: Path) -> float:
    text = limit.get(key, "0")
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f'{path}: the joint {joint} has {key}="{text}". Write a number, such as 1.57.'
        ) from None


def _find_meshes(robot: ElementTree.Element, path: Path) -> list[str]:
    """Give each mesh its full path. A missing one that is only for looks is left out."""
    compiler = robot.find("mujoco/compiler")
    folder = ""
    if compiler is not None:
        folder = compiler.attrib.pop("meshdir", "")
        compiler.set("strippath", "false")
    lost = []
    for link in robot.findall("link"):
        for shape in link.findall("visual") + link.findall("collision"):
            mesh = shape.find("geometry/mesh")
            if mesh is None:
                continue
            name = mesh.get("filename", "")
            found = _locate(name, path.parent.resolve(), folder)
            if found:
                mesh.set("filename", str(found))
            elif shape.tag == "visual":
                link.remove(shape)
                lost.append(name)
            else:
                raise InputError(
                    f"{path}: the <collision> of the link {link.get('name')} needs the mesh "
                    f"{name}, which was not found as STL or OBJ. Put it beside the URDF or in "
                    "meshes/, or give that link a <box>, <sphere> or <cylinder>."
                )
    if not lost:
        return []
    note = f"left out {len(lost)} <visual> meshes that are missing or not STL or OBJ"
    return [f"{note}, such as {lost[0]}."]


def _locate(name: str, beside: Path, folder: str) -> Path | None:
    """A `package://` path starts at some folder above the URDF."""
    given = Path(re.sub(r"^(package|file|model)://", "", name).replace("\\", "/"))
    tails = [Path(*given.parts[start:]) for start in range(len(given.parts))]
    homes = [beside, beside / folder, beside / "meshes", *list(beside.parents)[:2]]
    paths = (home / tail for tail in tails for home in homes)
    return next((p for p in paths if p.suffix.lower() in MESH_ENDINGS and p.is_file()), None)
