"""A robot as it is simulated, as an MJCF that plain MuJoCo loads."""

from pathlib import PurePath

from magail.envs.body.robot import Robot


def mjcf_files(robot: Robot, name: str) -> dict[str, bytes]:
    """The content of the file `name` and of its meshes and textures, by their relative paths.

    It has the floor, a position actuator for each driven joint, and the keyframe `home`.
    """
    spec = robot.spec.copy()
    spec.add_key(name="home", qpos=robot.stance, ctrl=robot.default)
    assets = {key: text.encode("latin-1") for key, text in robot.file.assets.items()}
    folder = f"{PurePath(name).stem}_assets"
    if assets:
        spec.meshdir = folder
        spec.texturedir = folder
    files = {f"{folder}/{key}": content for key, content in assets.items()}
    spec.assets = files
    return {name: spec.to_xml().encode()} | files
