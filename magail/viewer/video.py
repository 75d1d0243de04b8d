"""Drawing a MuJoCo body, and writing frames as MP4 or GIF."""

import contextlib
import copy
import io
import itertools
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import imageio_ffmpeg
import mujoco
import numpy as np
from PIL import Image

from magail.base import storage
from magail.base.errors import InputError, first_line
from magail.base.progress import with_progress
from magail.base.storage import keep_aside
from magail.viewer.opengl import prepare_renderer

GIF_FPS = 25
MP4_FPS = 50
GIF_WIDTH = 320  # pixels, by default
MP4_WIDTH = 640
GIF_COLOURS = 64
PALETTE_STRIDE = 13  # between the rows of pixels that those are chosen by


@dataclass(frozen=True)
class Video:
    """A video that is to be written: an MP4 or a GIF, by the ending of its `path`."""

    path: Path
    seconds: float  # at most
    width: int | None = None  # in pixels

    @property
    def fps(self) -> int:
        """Its frames a second."""
        return frame_rate(self.path)

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height."""
        return frame_size(self.path, self.width)

    def write(self, frames: Iterable[np.ndarray]) -> None:
        """Take as many of the RGB `frames` as fill it."""
        count = max(round(self.seconds * self.fps), 1)
        progress = with_progress(range(count), "drawing the video", "frames")
        write_video(self.path, (frame for _, frame in zip(progress, frames, strict=False)))


def is_gif(path: Path) -> bool:
    """Whether a video's name asks for a GIF, and not an MP4."""
    return path.suffix.lower() == ".gif"


def frame_rate(path: Path) -> int:
    """The frames a second of a video with this name."""
    return GIF_FPS if is_gif(path) else MP4_FPS


def frame_size(path: Path, width: int | None) -> tuple[int, int]:
    """Width and height. Both are even, as MP4 needs."""
    width = width or (GIF_WIDTH if is_gif(path) else MP4_WIDTH)
    return width // 2 * 2, width * 3 // 8 * 2


def for_watching(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy whose floor never ends and shows the body's speed, and whose lights follow it."""
    model = copy.copy(model)
    for floor in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE):
        model.geom_size[floor] = (0, 0, 1)
        material = model.geom_matid[floor]
        if material >= 0:
            model.mat_texrepeat[material] = 1
            model.mat_texuniform[material] = 1
            model.mat_reflectance[material] = 0
            model.mat_specular[material] = 0
    model.light_castshadow[:] = 0  # a software renderer takes many times as long with shadows
    model.light_active[:] = 0
    model.vis.headlight.ambient[:] = 0.45
    model.vis.headlight.diffuse[:] = 0.6
    for texture in np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_2D):
        size = model.tex_width[texture] * model.tex_height[texture] * model.tex_nchannel[texture]
        pixels = model.tex_data[model.tex_adr[texture] :][:size]
        pixels[:] = 150 + pixels // 4  # Gymnasium's floor is too harsh to see a body against
    return model


def aim(camera: mujoco.MjvCamera, data: mujoco.MjData) -> None:
    """Look from the side at the body's centre of mass."""
    camera.type = mujoco.mjtCamera.mjCAMERA_FREE
    camera.lookat[:] = data.subtree_com[0]
    camera.distance = 2.2 * max(float(np.ptp(data.geom_xpos[1:], axis=0).max()), 1.3)
    camera.azimuth = 110.0
    camera.elevation = -15.0


class Stage:
    """Renders poses of one model with a camera that follows the body. Close it after use."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        self.model = for_watching(model)
        self.model.vis.global_.offwidth = width
        self.model.vis.global_.offheight = height
        self.data = mujoco.MjData(self.model)
        self.camera: mujoco.MjvCamera | None = None
        try:
            prepare_renderer()
            self.renderer = mujoco.Renderer(self.model, height, width)
        except Exception as error:  # each OpenGL back end has errors of its own
            raise InputError(
                f"MuJoCo cannot render here: {first_line(error)}. Without a screen, install "
                "libegl1 and libgl1-mesa-dri and set MUJOCO_GL=egl."
            ) from error

    def pose(self, qpos: np.ndarray) -> mujoco.MjvScene:
        """Set the scene, to which more may be added before `render`."""
        self.data.qpos[:] = qpos
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        if self.camera is None:
            self.camera = mujoco.MjvCamera()
            aim(self.camera, self.data)
        self.camera.lookat[:2] = self.data.subtree_com[0, :2]
        self.renderer.update_scene(self.data, self.camera)
        return self.renderer.scene

    def face(self, qpos: np.ndarray) -> None:
        """Move the camera to the side of a body in this pose."""
        self.camera = None
        self.pose(qpos)
        assert self.camera is not None
        ahead = self.data.xmat[1].reshape(3, 3)[:, 0]
        self.camera.azimuth += np.degrees(np.arctan2(ahead[1], ahead[0]))

    def hide_body(self) -> mujoco.MjvScene:
        """Leave only the floor in the scene."""
        scene = self.renderer.scene
        for geom in scene.geoms[: scene.ngeom]:
            if geom.type != mujoco.mjtGeom.mjGEOM_PLANE:
                geom.rgba[3] = 0
        return scene

    def render(self) -> np.ndarray:
        """The scene as RGB pixels [height, width, 3]."""
        return self.renderer.render()

    def close(self) -> None:
        """Release the OpenGL context."""
        self.renderer.close()


def add_rod(
    scene: mujoco.MjvScene,
    start: np.ndarray,
    end: np.ndarray,
    colour: tuple[float, float, float, float],
    arrow: bool = False,
) -> None:
    """Add a thin rod or an arrow between two points [3] to a scene."""
    kind = mujoco.mjtGeom.mjGEOM_ARROW if arrow else mujoco.mjtGeom.mjGEOM_CAPSULE
    geom = scene.geoms[scene.ngeom]
    mujoco.mjv_initGeom(geom, kind, np.zeros(3), np.zeros(3), np.zeros(9), np.array(colour, "f"))
    mujoco.mjv_connector(geom, kind, 0.02, start, end)
    scene.ngeom += 1


def write_video(path: Path, frames: Iterable[np.ndarray]) -> None:
    """Write RGB frames that were taken at `frame_rate(path)`."""
    content = _gif(frames) if is_gif(path) else _mp4(frames)
    keep_aside(path)
    storage.write_atomically(path, content)


def _gif(frames: Iterable[np.ndarray]) -> bytes:
    pictures = list(frames)
    # One palette for all, or colours would flicker. An arrow may be in only a few of the frames.
    sample = Image.fromarray(np.concatenate(pictures)[::PALETTE_STRIDE])
    palette = sample.quantize(GIF_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=2)
    images = map(Image.fromarray, pictures)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    memory = io.BytesIO()
    first.save(memory, "GIF", save_all=True, append_images=rest, duration=1000 / GIF_FPS, loop=0)
    return memory.getvalue()


def _mp4(frames: Iterable[np.ndarray]) -> bytes:
    frames = iter(frames)
    first = next(frames)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "video.mp4")
        size = (first.shape[1], first.shape[0])
        writer = imageio_ffmpeg.write_frames(str(file), size, fps=MP4_FPS, macro_block_size=2)
        with contextlib.closing(writer):
            writer.send(None)
            for frame in itertools.chain([first], frames):
                writer.send(np.ascontiguousarray(frame))
        return file.read_bytes()
