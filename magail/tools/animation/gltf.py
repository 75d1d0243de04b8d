"""Writing binary glTF: a node for each link, with its shapes and one animation."""

from typing import Any

import mujoco
import numpy as np
import pygltflib as gltf

from .armature import Armature, Bone
from .shapes import surface_of

SHOWN_GROUPS = 3  # of geoms, as in MuJoCo's viewer
KINDS = {1: gltf.SCALAR, 3: gltf.VEC3, 4: gltf.VEC4}
DEFAULT_RGBA = (0.5, 0.5, 0.5, 1)  # a geom of any other colour overrides its material


class _Document:
    def __init__(self) -> None:
        self.file, self.blob = gltf.GLTF2(scene=0, scenes=[gltf.Scene(nodes=[0])]), bytearray()

    def array(self, values: np.ndarray, **view: Any) -> int:
        """Store [rows, 1, 3 or 4], and return its accessor."""
        whole = values.dtype.kind in "iu"
        values = np.ascontiguousarray(values, "<u4" if whole else "<f4")
        place = {"buffer": 0, "byteOffset": len(self.blob), "byteLength": values.nbytes}
        self.file.bufferViews.append(gltf.BufferView(**place, **view))
        self.blob += values.tobytes()
        accessor = gltf.Accessor(
            bufferView=len(self.file.accessors),
            componentType=gltf.UNSIGNED_INT if whole else gltf.FLOAT,
            count=len(values),
            type=KINDS[values.shape[1]],
            min=values.min(axis=0).tolist(),
            max=values.max(axis=0).tolist(),
        )
        self.file.accessors.append(accessor)
        return len(self.file.accessors) - 1


def glb_of(armature: Armature) -> bytes:
    document, animation = _Document(), gltf.Animation(name="motion")
    file, frames = document.file, len(armature.bones[0].places)
    times = document.array(np.arange(frames)[:, None] / armature.fps)
    for index, bone in enumerate(armature.bones):
        quats = bone.turns.as_quat()
        quats[1:] *= np.cumprod(np.where((quats[1:] * quats[:-1]).sum(1) < 0, -1, 1))[:, None]
        node = gltf.Node(
            name=bone.name, translation=bone.places[0].tolist(), rotation=quats[0].tolist()
        )
        node.children = [i for i, other in enumerate(armature.bones) if other.parent == index]
        if primitives := _primitives(document, armature.rig.model, bone):
            node.mesh = len(file.meshes)
            file.meshes.append(gltf.Mesh(name=bone.name, primitives=primitives))
        file.nodes.append(node)
        tracks = {"rotation": quats} | ({"translation": bone.places} if bone.slides else {})
        for path, values in tracks.items():
            target = gltf.AnimationChannelTarget(node=index, path=path)
            channel = gltf.AnimationChannel(sampler=len(animation.samplers), target=target)
            animation.channels.append(channel)
            sampler = gltf.AnimationSampler(input=times, output=document.array(values))
            animation.samplers.append(sampler)
    file.animations, file.buffers = [animation], [gltf.Buffer(byteLength=len(document.blob))]
    file.set_binary_blob(bytes(document.blob))
    return b"".join(file.save_to_bytes())


def _primitives(document: _Document, model: mujoco.MjModel, bone: Bone) -> list[gltf.Primitive]:
    primitives, drawn = [], set()
    for geom in np.flatnonzero(model.geom_bodyid == bone.link).tolist():
        rgba, material = model.geom_rgba[geom], model.geom_matid[geom]
        if material >= 0 and np.array_equal(rgba, DEFAULT_RGBA):
            rgba = model.mat_rgba[material]
        # A URDF often has one mesh twice, to be seen and to collide.
        fields = (
            model.geom_type,
            model.geom_dataid,
            model.geom_size,
            model.geom_pos,
            model.geom_quat,
        )
        shape = b"".join(field[geom].tobytes() for field in fields)
        if model.geom_group[geom] >= SHOWN_GROUPS or not rgba[3] or shape in drawn:
            continue
        drawn.add(shape)
        points, normals, faces = surface_of(model, geom)
        attributes = gltf.Attributes(
            POSITION=document.array(points @ bone.axes.T, target=gltf.ARRAY_BUFFER)
        )
        if normals is not None:
            attributes.NORMAL = document.array(normals @ bone.axes.T, target=gltf.ARRAY_BUFFER)
        indices = document.array(faces.reshape(-1, 1), target=gltf.ELEMENT_ARRAY_BUFFER)
        linear = [*(rgba[:3].astype(float) ** 2.2).tolist(), 1.0]
        surface = gltf.PbrMetallicRoughness(
            baseColorFactor=linear, metallicFactor=0, roughnessFactor=0.7
        )
        material = gltf.Material(pbrMetallicRoughness=surface, alphaCutoff=None)
        if material not in (materials := document.file.materials):
            materials.append(material)
        primitives.append(
            gltf.Primitive(
                attributes=attributes, indices=indices, material=materials.index(material)
            )
        )
    return primitives
