"""Writing binary glTF: a node for each link, with its shapes and one animation."""

import mujoco
import numpy as np
import pygltflib as gltf

from magail.buffers.motion.clip import without_sign_flips

from .armature import Armature, Bone
from .shapes import mesh_of

SHOWN_GROUPS = 3  # of geoms, as in MuJoCo's viewer
KINDS = {1: gltf.SCALAR, 3: gltf.VEC3, 4: gltf.VEC4}
DEFAULT_RGBA = (0.5, 0.5, 0.5, 1)  # a geom of any other colour overrides its material
GAMMA = 2.2  # from MuJoCo's colours to glTF's linear ones
ROUGHNESS = 0.7


class _Document:
    """A glTF file in the making. Each `add` method returns the index of what it has added."""

    def __init__(self) -> None:
        self.file = gltf.GLTF2(scene=0, scenes=[gltf.Scene(nodes=[0])])
        self.blob = bytearray()

    def add_array(self, values: np.ndarray, target: int | None = None) -> int:
        """An accessor for `values` [rows, 1, 3 or 4], with a buffer view for that `target`."""
        if values.dtype.kind in "iu":
            values = np.ascontiguousarray(values, "<u4")
            component = gltf.UNSIGNED_INT
        else:
            values = np.ascontiguousarray(values, "<f4")
            component = gltf.FLOAT
        view = gltf.BufferView(
            buffer=0, byteOffset=len(self.blob), byteLength=values.nbytes, target=target
        )
        accessor = gltf.Accessor(
            bufferView=len(self.file.bufferViews),
            componentType=component,
            count=len(values),
            type=KINDS[values.shape[1]],
            min=values.min(axis=0).tolist(),
            max=values.max(axis=0).tolist(),
        )
        self.blob += values.tobytes()
        self.file.bufferViews.append(view)
        self.file.accessors.append(accessor)
        return len(self.file.accessors) - 1

    def add_material(self, rgba: np.ndarray) -> int:
        """An opaque material, which all shapes of that colour share."""
        linear = [*(rgba[:3].astype(float) ** GAMMA).tolist(), 1.0]
        surface = gltf.PbrMetallicRoughness(
            baseColorFactor=linear, metallicFactor=0, roughnessFactor=ROUGHNESS
        )
        material = gltf.Material(pbrMetallicRoughness=surface, alphaCutoff=None)
        if material not in self.file.materials:
            self.file.materials.append(material)
        return self.file.materials.index(material)

    def to_bytes(self) -> bytes:
        self.file.buffers = [gltf.Buffer(byteLength=len(self.blob))]
        self.file.set_binary_blob(bytes(self.blob))
        return b"".join(self.file.save_to_bytes())


def glb_of(armature: Armature) -> bytes:
    """The content of a .glb file, in metres. Its nodes stand as in the first frame."""
    document = _Document()
    file = document.file
    model = armature.rig.model
    animation = gltf.Animation(name="motion")
    frames = len(armature.bones[0].positions)
    times = document.add_array(np.arange(frames)[:, None] / armature.fps)

    def animate(node: int, path: str, values: np.ndarray) -> None:
        target = gltf.AnimationChannelTarget(node=node, path=path)
        channel = gltf.AnimationChannel(sampler=len(animation.samplers), target=target)
        sampler = gltf.AnimationSampler(input=times, output=document.add_array(values))
        animation.channels.append(channel)
        animation.samplers.append(sampler)

    for index, bone in enumerate(armature.bones):
        quats = without_sign_flips(bone.rotations.as_quat())
        node = gltf.Node(
            name=bone.name,
            translation=bone.positions[0].tolist(),
            rotation=quats[0].tolist(),
            children=armature.children(index),
        )
        primitives = [_primitive(document, model, geom, bone) for geom in _shown(model, bone.link)]
        if primitives:
            node.mesh = len(file.meshes)
            file.meshes.append(gltf.Mesh(name=bone.name, primitives=primitives))
        file.nodes.append(node)
        animate(index, "rotation", quats)
        if bone.slides:
            animate(index, "translation", bone.positions)
    file.animations = [animation]
    return document.to_bytes()


def _colour(model: mujoco.MjModel, geom: int) -> np.ndarray:
    material = model.geom_matid[geom]
    if material >= 0 and np.array_equal(model.geom_rgba[geom], DEFAULT_RGBA):
        return model.mat_rgba[material]
    return model.geom_rgba[geom]


def _shown(model: mujoco.MjModel, link: int) -> list[int]:
    """A link's visible geoms, each shape once: a URDF often has one to see and one to collide."""
    fields = (model.geom_type, model.geom_dataid, model.geom_size, model.geom_pos, model.geom_quat)
    by_shape: dict[bytes, int] = {}
    for geom in np.flatnonzero(model.geom_bodyid == link).tolist():
        opacity = _colour(model, geom)[3]
        if model.geom_group[geom] < SHOWN_GROUPS and opacity:
            shape = b"".join(field[geom].tobytes() for field in fields)
            by_shape.setdefault(shape, geom)
    return list(by_shape.values())


def _primitive(document: _Document, model: mujoco.MjModel, geom: int, bone: Bone) -> gltf.Primitive:
    points, normals, faces = mesh_of(model, geom)
    attributes = gltf.Attributes()
    attributes.POSITION = document.add_array(points @ bone.axes.T, gltf.ARRAY_BUFFER)
    if normals is not None:
        attributes.NORMAL = document.add_array(normals @ bone.axes.T, gltf.ARRAY_BUFFER)
    indices = document.add_array(faces.reshape(-1, 1), gltf.ELEMENT_ARRAY_BUFFER)
    material = document.add_material(_colour(model, geom))
    return gltf.Primitive(attributes=attributes, indices=indices, material=material)
