"""Robots that are made up to differ. Each link is given where it stands, with x forward."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from magail.envs.body.file import read_body
from magail.envs.body.robot import Robot

X, Y, Z = np.eye(3)
THIGH, SHIN, ANKLE = 0.32, 0.28, 0.05
HIP = np.array([0, 0.09, THIGH + SHIN + ANKLE])
SIDES = {"left": 1, "right": -1}


@dataclass(frozen=True)
class Link:
    name: str
    parent: str
    place: np.ndarray
    axis: np.ndarray
    range: tuple = (-2, 2)
    mass: float = 0.4
    end: np.ndarray | None = None  # of a rod from its joint
    box: tuple | None = None  # its centre and its half sizes
    torque: float = 80


def mirrored(links, side):
    """A left limb as that of either side, with the right one's axes as a mirror shows them."""
    flip = np.array([1, SIDES[side], 1])
    own = {link.name for link in links}
    return [
        dataclasses.replace(
            link,
            name=f"{side}_{link.name}",
            parent=f"{side}_{link.parent}" if link.parent in own else link.parent,
            place=link.place * flip,
            axis=link.axis * flip * SIDES[side],
            end=None if link.end is None else link.end * flip,
            box=link.box and (link.box[0] * flip, link.box[1]),
        )
        for link in links
    ]


def chained(parent, *links):
    parents = [parent, *(link.name for link in links)]
    return [
        dataclasses.replace(link, parent=above) for link, above in zip(links, parents, strict=False)
    ]


def leg(bend=0.0, ankles=2, skewed=False, toe=False):
    """Its hip yaw is half way down the thigh. A `bend` below 0 is a bird's."""
    tilt = np.arcsin(
        SHIN * np.sin(bend) / np.hypot(THIGH + SHIN * np.cos(bend), SHIN * np.sin(bend))
    )
    knee = HIP + THIGH * (np.sin(tilt) * X - np.cos(tilt) * Z)
    ankle = knee + SHIN * (np.sin(tilt - bend) * X - np.cos(tilt - bend) * Z)
    down = (knee - HIP) / THIGH
    knee_range = (-bend, 2.4 - bend) if bend >= 0 else (-2.4 - bend, -bend)
    links = [
        Link("hip_pitch", "", HIP - 0.03 * Y, Y),
        Link("hip_roll", "", HIP - 0.02 * X, X, (-0.6, 0.8)),
        Link("thigh", "", HIP + 0.15 * down, down, (-1, 1), 2, knee),
    ]
    if skewed:
        links = [
            Link("hip_a", "", HIP + 0.05 * (Z - X), (Z - X) / 2**0.5, (-1, 1)),
            Link("hip_b", "", HIP - 0.04 * (Z + X), (Z + X) / 2**0.5, (-1, 1)),
            Link("thigh", "", HIP, Y, mass=2, end=knee),
        ]
    links.append(Link("shin", "", knee + 0.03 * Y, Y, knee_range, 1.5, ankle))
    links += [Link("ankle", "", ankle, Y, (-1, 0.7)), Link("foot", "", ankle, X, (-0.4, 0.4))][
        :ankles
    ]
    if ankles:
        sole = (ankle + 0.03 * X - 0.04 * Z, (0.1, 0.035, 0.01))
        links[-1] = dataclasses.replace(links[-1], box=sole)
    if toe:
        tip = (ankle + 0.15 * X - 0.04 * Z, (0.02, 0.035, 0.01))
        links.append(Link("toe", "", ankle + 0.13 * X - 0.04 * Z, Y, (-0.8, 0.2), 0.1, box=tip))
    return chained("pelvis", *links)


def arm(spread=False, wrist=True, fingers=False):
    shoulder = np.array([0.02, 0.2, HIP[2] + 0.4])
    along = Y if spread else -Z
    across = -Z if spread else -Y
    elbow, hand = shoulder + 0.22 * along, shoulder + 0.42 * along
    links = [
        Link("shoulder_pitch", "", shoulder - 0.05 * Y, Y, (-3, 3), torque=20),
        Link("shoulder_roll", "", shoulder, X, (-2.5, 2.5), torque=20),
        Link("upper_arm", "", shoulder + 0.1 * along, along, mass=0.6, end=elbow, torque=20),
        Link("forearm", "", elbow, across, (0, 2.4), end=hand, torque=20),
    ]
    if wrist:
        links.append(Link("hand", "", hand, across, mass=0.2, end=hand + 0.06 * along, torque=5))
    links = chained("torso", *links)
    for name, x in (("thumb", 0.03), ("index", 0), ("little", -0.03)) * fingers:
        base = hand + 0.06 * along + x * X
        bones = [base + step * 0.03 * along for step in range(3)]
        first, second = (
            Link(f"{name}{i}", "", bones[i], X, (0, 1.5), 0.02, bones[i + 1], torque=1)
            for i in range(2)
        )
        links += chained(links[3 + wrist].name, first, second)
    return links


def biped(arms=True, waist=True, head=False, tail=False, root="pelvis", **limbs):
    of_arm = {key: limbs.pop(key) for key in ("spread", "wrist", "fingers") if key in limbs}
    hips = HIP * Z
    pelvis = Link("pelvis", "", hips, Z, mass=4, box=(hips + 0.06 * Z, (0.05, 0.05, 0.03)))
    chest = (hips + 0.3 * Z, (0.06, 0.11, 0.13))
    torso = Link("torso", "", hips + 0.12 * Z, Z, mass=9, box=chest)
    ends = [pelvis, torso] if root == "pelvis" else [torso, pelvis]
    between = [Link("waist", "", hips + 0.12 * Z, Y, (-0.6, 0.6))] * waist
    links = chained("", ends[0], *between, ends[1])
    for side in SIDES:
        links += mirrored(leg(**limbs) + arm(**of_arm) * arms, side)
    if head:
        neck = hips + 0.46 * Z
        skull = Link("head", "", neck, Y, mass=1.5, end=neck + 0.2 * Z)
        links += chained("torso", Link("neck", "", neck, Z), skull)
    if tail:  # which reaches the floor
        bones = [hips - 0.1 * X, hips * 0.5 - 0.2 * X, 0.04 * Z - 0.3 * X]
        parts = [Link(f"tail{i}", "", bones[i], Y, mass=0.3, end=bones[i + 1]) for i in range(2)]
        links += chained("pelvis", *parts)
    return links


def quadruped(bone=0.25, length=0.3, hind_knees=-1, front_knees=-1, spine=False, neck=False):
    """With straight legs. Knees of -1 jut out backwards, and those of 1 forwards."""
    top = 2 * bone * Z + 0.02 * Z
    links = [Link("trunk", "", top, Z, mass=10, box=(top, (length, 0.05, 0.04)))]
    if spine:
        links.append(Link("rump", "trunk", top - 0.1 * X, Y, (-0.3, 0.3), mass=2))
    for end, x, knees in (("front", 1, front_knees), ("hind", -1, hind_knees)):
        hip = top + x * length * X + 0.15 * Y
        own = chained(
            "rump" if spine and end == "hind" else "trunk",
            Link(f"{end}_hip", "", hip - 0.07 * Y, X, (-0.8, 0.8)),
            Link(f"{end}_thigh", "", hip, Y, (-3, 3), 1, hip - bone * Z),
            Link(
                f"{end}_shin",
                "",
                hip - bone * Z,
                Y,
                sorted((0, 2.7 * knees)),
                0.3,
                hip - 2 * bone * Z,
            ),
        )
        links += [link for side in SIDES for link in mirrored(own, side)]
    if neck:
        base = top + (length + 0.05) * X
        links.append(Link("head", "trunk", base, Y, mass=1, end=base + 0.2 * (X + Z)))
    return links


def names_of(links, names="own"):
    """What the file calls each link and its joint."""
    if names == "numbers":
        return {link.name: f"p{7 * index % 101}" for index, link in enumerate(links)}
    lies = {"left": "right", "right": "left", "thigh": "forearm", "forearm": "thigh"}
    lies |= {"shin": "hand", "hand": "shin", "front": "hind", "hind": "front"}
    if names == "own":
        lies = {}
    return {link.name: "_".join(lies.get(w, w) for w in link.name.split("_")) for link in links}


def mjcf(links, names="own", frame=(0, 0, 0), on_floor=False, backwards=False, limits=True, size=1):
    """Without actuators, as a URDF is.

    Args:
        frame: The angles about x, y and z, in degrees, by which the whole robot is drawn turned.
        on_floor: Whether the root's origin is under the soles, and starts at the world's.
        backwards: Whether each link lists its children in the reverse order.
    """
    turn = Rotation.from_euler("xyz", frame, degrees=True)
    called = names_of(links, names)

    def text(*vectors):
        return " ".join(f"{value:.6f}" for value in turn.apply(vectors).ravel())

    def body(link, origin):
        place = link.place * size
        if on_floor and not link.parent:
            place = -0.03 * Z
        centre = link.place * size - place
        parts = "<freejoint/>"
        if link.parent:
            low, high = link.range
            torque = link.torque * size**3
            parts = (
                f'<joint name="{called[link.name]}" axis="{text(link.axis)}" range="{low} {high}" '
                f'limited="{str(limits).lower()}" actuatorfrcrange="{-torque} {torque}"/>'
            )
        mass = f'mass="{link.mass * size**3}"'
        if link.box:
            sizes = " ".join(str(half * size) for half in link.box[1])
            quat = " ".join(map(str, turn.as_quat(scalar_first=True)))
            at = text(link.box[0] * size - place)
            parts += f'<geom type="box" pos="{at}" quat="{quat}" size="{sizes}" {mass}/>'
        elif link.end is not None:
            ends = text(centre, link.end * size - place)
            parts += f'<geom type="capsule" fromto="{ends}" size="{radius(link) * size}" {mass}/>'
        else:
            inertia = " ".join([str(1e-3 * link.mass * size**5)] * 3)
            parts += f'<inertial pos="{text(centre)}" {mass} diaginertia="{inertia}"/>'
        children = [body(child, place) for child in links if child.parent == link.name]
        parts += "".join(children[:: -1 if backwards else 1])
        at = text(place - origin) if link.parent or not on_floor else "0 0 0"
        return f'<body name="{called[link.name]}" pos="{at}">{parts}</body>'

    return (
        '<mujoco><compiler angle="radian"/><option timestep="0.005"/>'
        f"<worldbody>{body(links[0], np.zeros(3))}</worldbody></mujoco>"
    )


def radius(link):
    return 0.008 if link.mass < 0.1 else 0.02


def robot(links, config="", **drawn):
    Path("it.xml").write_text(mjcf(links, **drawn))
    Path("it.yaml").write_text(f"mjcf: it.xml\n{config}")
    return Robot(read_body("it.yaml"))


# How each is built, and how its file draws it.
BIPEDS = {
    "plain": ({}, {}),
    "misleading names": ({"head": True}, {"names": "lies", "backwards": True}),
    "torso as root": ({"root": "torso", "spread": True, "wrist": False}, {"names": "numbers"}),
    "root on the floor": ({"skewed": True, "bend": 0.7}, {"on_floor": True, "names": "numbers"}),
    "no arms, a tail": ({"arms": False, "tail": True, "ankles": 1}, {"names": "numbers"}),
    "fingers and toes": ({"fingers": True, "toe": True, "waist": False}, {"names": "numbers"}),
    "faces backwards": ({}, {"frame": (0, 0, 180), "names": "lies"}),
    "y up, z forward": ({"spread": True}, {"frame": (-90, -90, 0), "names": "numbers"}),
    "small, no limits": ({"wrist": False}, {"size": 0.35, "limits": False, "frame": (0, 0, 90)}),
    "bird": ({"arms": False, "bend": -0.9}, {"names": "numbers"}),
    "point feet": ({"arms": False, "ankles": 0}, {"names": "numbers"}),
}
QUADRUPEDS = {
    "plain": ({}, {}),
    "other order": ({"neck": True}, {"backwards": True, "names": "lies"}),
    "knees inwards": ({"hind_knees": 1, "bone": 0.33}, {"names": "numbers", "on_floor": True}),
    "faces along y": ({"bone": 0.15, "length": 0.2}, {"frame": (0, 0, 90), "names": "numbers"}),
    "a spine": ({"spine": True}, {"names": "numbers"}),
}
