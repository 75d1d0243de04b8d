"""A URDF as a floating robot: what MuJoCo's own parser leaves to the user."""

import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from magail.base.errors import InputError
from magail.base.storage import read_head, reading
from magail.base.text import decode

from .mjcf import compiling, read_xml

MESH_ENDINGS = (".stl", ".obj", ".msh")  # which MuJoCo reads
TIMESTEP = 0.005


@dataclass(frozen=True)
class Urdf:
    spec: mujoco.MjSpec
    speed: dict[str, float]  # each joint's limit, which MJCF has no place for
    notes: tuple[str, ...]


def is_urdf(path: Path) -> bool:
    text = re.sub(r"(?s)<!--.*?(-->|\Z)", "", decode(read_head(path)) or "")
    return path.suffix.lower() == ".urdf" or bool(re.match(r"\s*(<\?[^>]*>\s*)*<robot\b", text))


def read_urdf(path: Path) -> Urdf:
    with reading(path, "a URDF"):
        robot = ElementTree.fromstring(read_xml(path))
        joints = {joint.attrib["name"]: joint for joint in robot.findall("joint")}
        limits = {name: joint.find("limit[@velocity]") for name, joint in joints.items()}
        speed = {k: float(v.attrib["velocity"]) for k, v in limits.items() if v is not None}
    if any("xacro" in node.tag for node in robot.iter()):
        raise InputError(f"{path} still holds macros. Expand them: xacro {path.name} > robot.urdf")
    for name, joint in joints.items():
        if joint.find("parent[@link='world']") is not None and joint.get("type") != "floating":
            raise InputError(
                f"{path} has a fixed base: the joint {name} holds it to the world. Remove that "
                'joint and the link world, or set its type="floating".'
            )
    notes = _find_meshes(robot, path)
    with compiling(path):
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
        if all(joint.get("type") != "floating" for joint in joints.values()):
            spec.worldbody.first_body().add_freejoint()
    if robot.find("mujoco/option") is None:
        spec.option.timestep = TIMESTEP
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        notes.append(f"a URDF has no time step, so it is {TIMESTEP} s.")
    return Urdf(spec, {name: limit for name, limit in speed.items() if limit > 0}, tuple(notes))


def _find_meshes(robot: ElementTree.Element, path: Path) -> list[str]:
    """Give each mesh its full path. A missing one that is only for looks is left out."""
    compiler, lost = robot.find("mujoco/compiler"), []
    folder = "" if compiler is None else compiler.attrib.pop("meshdir", "")
    if compiler is not None:
        compiler.set("strippath", "false")
    for link in robot.findall("link"):
        for shape in link.findall("visual") + link.findall("collision"):
            if (mesh := shape.find("geometry/mesh")) is None:
                continue
            name = mesh.get("filename", "")
            if found := _locate(name, path.parent.resolve(), folder):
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
    note = f"left out {len(lost)} <visual> meshes that are missing or not STL or OBJ"
    return [f"{note}, such as {lost[0]}."] if lost else []


def _locate(name: str, beside: Path, folder: str) -> Path | None:
    """A `package://` path starts at some folder above the URDF."""
    given = Path(re.sub(r"^(package|file|model)://", "", name).replace("\\", "/"))
    tails = [Path(*given.parts[start:]) for start in range(len(given.parts))]
    homes = [beside, beside / folder, beside / "meshes", *list(beside.parents)[:2]]
    paths = (home / tail for tail in tails for home in homes)
    return next((p for p in paths if p.suffix.lower() in MESH_ENDINGS and p.is_file()), None)
