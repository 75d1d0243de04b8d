"""Writing binary glTF: one animation, of a body's links with their shapes or of a skin."""

import mujoco
import numpy as np
import pygltflib as gltf
from scipy.spatial.transform import Rotation

from magail.buffers.motion.clip import without_sign_flips
from magail.envs.body.rig import Rig

from .armature import Armature, link_axes
from .figure import Figure
from .shapes import mesh_of
from .skin import rest_positions, skin_of

SHOWN_GROUPS = 3  # of geoms, as in MuJoCo's viewer
KINDS = {1: gltf.SCALAR, 3: gltf.VEC3, 4: gltf.VEC4, 16: gltf.MAT4}
DEFAULT_RGBA = (0.5, 0.5, 0.5, 1)  # a geom of any other colour overrides its material
GAMMA = 2.2  # from MuJoCo's colours to glTF's linear ones
ROUGHNESS = 0.7
BONE_RGBA = np.array([0.25, 0.5, 0.75, 1])


class _Document:
    """A glTF file in the making. Each `add` method returns the index of what it has added."""

    def __init__(self) -> None:
        self.file = gltf.GLTF2(scene=0, scenes=[gltf.Scene(nodes=[0])])
        self.blob = bytearray()

    def add_array(self, values: np.ndarray, target: int | None = None) -> int:
        """An accessor for `values` [rows, 1, 3, 4 or 16], with a buffer view for `target`."""
        if values.dtype == "<u2":
            component = gltf.UNSIGNED_SHORT
        elif values.dtype.kind in "iu":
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

    def add_bones(self, armature: Armature) -> list[int]:
        """A node for each bone that is no end site, at rest, and one animation that moves them.

        These must be the first nodes. The result has the index of each one's bone.
        """
        joints = [index for index, bone in enumerate(armature.bones) if not bone.is_end_site]
        animation = gltf.Animation(name="motion")
        times = self.add_array(np.arange(armature.frames)[:, None] / armature.fps)

        def animate(path: str, values: np.ndarray) -> None:
            target = gltf.AnimationChannelTarget(node=len(self.file.nodes), path=path)
            channel = gltf.AnimationChannel(sampler=len(animation.samplers), target=target)
            sampler = gltf.AnimationSampler(input=times, output=self.add_array(values))
            animation.channels.append(channel)
            animation.samplers.append(sampler)

        for index in joints:
            bone = armature.bones[index]
            if bone.rotations is not None:
                animate("rotation", without_sign_flips(bone.rotations.as_quat()))
            if bone.positions is not None:
                animate("translation", bone.positions)
            children = [joints.index(one) for one in armature.children(index) if one in joints]
            node = gltf.Node(name=bone.name, translation=bone.offset.tolist(), children=children)
            self.file.nodes.append(node)
        self.file.animations = [animation]
        return joints

    def to_bytes(self) -> bytes:
        self.file.buffers = [gltf.Buffer(byteLength=len(self.blob))]
        self.file.set_binary_blob(bytes(self.blob))
        return b"".join(self.file.save_to_bytes())


def glb_of_links(armature: Armature, rig: Rig) -> bytes:
    """The content of a .glb file with the body's shapes, whose nodes stand as in the first frame.

    Args:
        armature: From `armature_of`.
    """
    document = _Document()
    file = document.file
    model = rig.model
    axes = link_axes(rig)
    document.add_bones(armature)
    for node, bone, link in zip(file.nodes, armature.bones, rig.bodies, strict=False):
        if bone.rotations is not None:
            node.rotation = bone.rotations[0].as_quat().tolist()
        if bone.positions is not None:
            node.translation = bone.positions[0].tolist()
        primitives = [_primitive(document, model, geom, axes[link]) for geom in _shown(model, link)]
        if primitives:
            node.mesh = len(file.meshes)
            file.meshes.append(gltf.Mesh(name=bone.name, primitives=primitives))
    return document.to_bytes()


def glb_of_skin(armature: Armature, figure: Figure) -> bytes:
    """The content of a .glb file in which the figure's bones are the joints of a skin.

    The joints keep their file's units and axes. One node above them gives metres with y up.
    """
    document = _Document()
    file = document.file
    joints = document.add_bones(armature)
    to_y_up = Rotation.from_euler("x", -90, degrees=True) * figure.clip.axes
    to_scene = figure.metres * to_y_up.as_matrix()

    inverse_binds = np.tile(np.eye(4), (len(joints), 1, 1))
    inverse_binds[:, :3, :3] = np.linalg.inv(to_scene)
    inverse_binds[:, :3, 3] = -rest_positions(armature)[joints]
    by_column = document.add_array(inverse_binds.swapaxes(1, 2).reshape(-1, 16))
    file.skins = [gltf.Skin(joints=list(range(len(joints))), inverseBindMatrices=by_column)]

    skin = skin_of(armature, figure.base)
    weights = np.tile([1.0, 0, 0, 0], (len(skin.points), 1))
    influences = np.searchsorted(joints, skin.bones)[:, None] * weights
    attributes = gltf.Attributes()
    attributes.POSITION = document.add_array(skin.points @ to_scene.T, gltf.ARRAY_BUFFER)
    attributes.JOINTS_0 = document.add_array(influences.astype("<u2"), gltf.ARRAY_BUFFER)
    attributes.WEIGHTS_0 = document.add_array(weights, gltf.ARRAY_BUFFER)
    primitive = gltf.Primitive(attributes=attributes, material=document.add_material(BONE_RGBA))
    file.meshes = [gltf.Mesh(name="bones", primitives=[primitive])]

    scale = [figure.metres] * 3
    top = gltf.Node(name="Armature", rotation=to_y_up.as_quat().tolist(), scale=scale, children=[0])
    file.nodes += [top, gltf.Node(name="bones", mesh=0, skin=0)]
    file.scenes[0].nodes = [len(joints), len(joints) + 1]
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


def _primitive(
    document: _Document, model: mujoco.MjModel, geom: int, axes: np.ndarray
) -> gltf.Primitive:
    points, normals, faces = mesh_of(model, geom)
    attributes = gltf.Attributes()
    attributes.POSITION = document.add_array(points @ axes.T, gltf.ARRAY_BUFFER)
    if normals is not None:
        attributes.NORMAL = document.add_array(normals @ axes.T, gltf.ARRAY_BUFFER)
    indices = document.add_array(faces.reshape(-1, 1), gltf.ELEMENT_ARRAY_BUFFER)
    material = document.add_material(_colour(model, geom))
    return gltf.Primitive(attributes=attributes, indices=indices, material=material)
