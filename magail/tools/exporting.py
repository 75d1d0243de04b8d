"""`export`: a policy as one ONNX file that needs nothing of ours."""

from pathlib import Path

from magail.base import storage
from magail.base.errors import TrainingError, require
from magail.base.text import Keyed
from magail.envs.source import EnvLike
from magail.policy import Model
from magail.scenarios.base import ExpertFiles
from magail.scenarios.choice import scenario_of_model

TOLERANCE = 1e-4


def export(
    model: Path | str,
    out: Path | str = "policy.onnx",
    *,
    env: EnvLike | None = None,
    env_kwargs: Keyed | None = None,
    clip: str | None = None,
    expert: object = None,
    body: Path | str | None = None,
    algo: type | str | None = None,
    clip_fps: float = 0.0,
) -> dict[str, str]:
    """Write a model's policy as one ONNX file, as `magail export` does.

    The file is written only once it has given the model's own actions in the model's env.

    Args:
        env: With `env_kwargs`, for an env that the model cannot make by itself.
        clip: The one to export, of a policy that tracks several.
        expert: The clips, and `body` the robot, if the model does not hold them.
        algo: The class of a model that has its own actor.
        clip_fps: The frames a second of an `expert` that does not say.

    Returns:
        What the command prints.
    """
    for library in ("onnxscript", "onnxruntime"):
        require(library, "export", "magail export")
    loaded = Model(model, algo)
    out = Path(out)
    storage.check_ending(out, (".onnx",), "an ONNX file")
    scenario = scenario_of_model(loaded, env, env_kwargs, body)
    scenario = scenario.with_clips(ExpertFiles(expert=expert, clip=clip, clip_fps=clip_fps))
    graph = scenario.export_graph(loaded)
    content = graph.to_onnx()
    difference = graph.largest_difference(content)
    if not difference <= TOLERANCE:
        raise TrainingError(
            f"The exported policy differs from {model} by {difference:.2g}, so it was not written."
        )
    kept = storage.keep_aside(out)
    storage.write_atomically(out, content)
    result = {
        "wrote": str(out),
        "inputs": ", ".join(graph.inputs),
        "largest difference": f"{difference:.1e}",
        **graph.notes,
    }
    if kept:
        result["kept the earlier file as"] = str(kept)
    return result
