"""`export`: a policy as one ONNX file that needs nothing of ours, or a robot as an MJCF."""

from pathlib import Path

from magail.base import storage
from magail.base.errors import InputError, TrainingError, require
from magail.base.text import Keyed
from magail.deployment import unitree
from magail.deployment.controllers import Controller
from magail.deployment.mjcf import mjcf_files
from magail.envs.source import EnvLike, EnvSource
from magail.policy import Model
from magail.scenarios.base import ExpertFiles
from magail.scenarios.choice import scenario_of_model

TOLERANCE = 1e-3  # a robot's graph magnifies float32's rounding to about a tenth of this


def export(
    model: Path | str,
    out: Path | str | None = None,
    *,
    env: EnvLike | None = None,
    env_kwargs: Keyed | None = None,
    clip: str | None = None,
    expert: object = None,
    body: Path | str | None = None,
    algo: type | str | None = None,
    clip_fps: float = 0.0,
    controller: str | None = None,
    anchor: str | None = None,
) -> dict[str, str]:
    """Write a model's policy as one ONNX file, as `magail export` does.

    The file is written only once it has given the model's own actions in the model's env.

    Args:
        out: By default `policy.onnx`. A name that ends in `.xml` gets a robot as it was simulated,
            and not its policy.
        env: With `env_kwargs`, for an env that the model cannot make by itself.
        clip: The one to export, of a policy that tracks several.
        expert: The clips, and `body` the robot, if the model does not hold them.
        algo: The class of a model that has its own actor.
        clip_fps: The frames a second of an `expert` that does not say.
        controller: The one that a robot's policy is for: `beyondmimic`, `robojudo` or `unitree`.
            The last reads several files, so `out` is then a folder, and by default `policy`.
        anchor: The link whose orientation a robot's controller measures. By default it is the
            torso, or the root of a robot without a waist.

    Returns:
        What the command prints.
    """
    if out is None:
        out = "policy" if controller == "unitree" else "policy.onnx"
    out = Path(out)
    target = Controller(controller or Controller.name, anchor)
    loaded = Model(model, algo)
    scenario = scenario_of_model(loaded, env, env_kwargs, body)
    if controller or anchor:
        scenario = scenario.for_controller(target)
    if out.suffix.lower() == ".xml":
        return _export_robot(scenario.source, out)

    for library in ("onnxscript", "onnxruntime"):
        require(library, "export", "magail export")
    if not target.is_unitree:
        storage.check_ending(out, (".onnx",), "an ONNX file")
    elif out.is_file() or storage.FORMAT_ENDINGS.fullmatch(out.suffix.lower()):
        raise InputError(
            f"--controller unitree writes a folder of several files, and --out {out} names a file. "
            "Name a folder."
        )
    scenario = scenario.with_clips(ExpertFiles(expert=expert, clip=clip, clip_fps=clip_fps))
    graph = scenario.export_graph(loaded)
    content = graph.to_onnx()
    difference = graph.largest_difference(content)
    if not difference <= TOLERANCE:
        raise TrainingError(
            f"The exported policy differs from {model} by {difference:.2g}, so it was not written."
        )
    files = {out / unitree.POLICY if target.is_unitree else out: content}
    files |= {out / name: companion for name, companion in graph.companions.items()}
    return {
        "wrote": ", ".join(map(str, files)),
        "inputs": ", ".join(graph.inputs),
        "largest difference": f"{difference:.1e}",
        **graph.notes,
        **_write(files),
    }


def _export_robot(source: EnvSource, out: Path) -> dict[str, str]:
    if source.robot is None:
        raise InputError(
            f"--out {out} would write a robot's MJCF, but this is a model of {source.name}. End it "
            "with .onnx for the policy."
        )
    storage.check_ending(out, (".xml",), "an MJCF file")
    files = {out.parent / name: text for name, text in mjcf_files(source.robot, out.name).items()}
    result = {"wrote": str(out)}
    if len(files) > 1:
        result["meshes and textures"] = str(list(files)[-1].parent)
    return result | _write(files)


def _write(files: dict[Path, bytes]) -> dict[str, str]:
    """Write them, and keep any other content that was there. Returns what to say of that."""
    kept = []
    for path, content in files.items():
        if path.is_file() and path.read_bytes() != content:
            kept.append(str(storage.keep_aside(path)))
        storage.write_atomically(path, content)
    return {"kept the earlier file as": ", ".join(kept)} if kept else {}
