"""`inspect`: what a file holds, and whether it fits an env."""

from pathlib import Path
from typing import Any

from magail.buffers import fit, read_demonstrations
from magail.envs.source import EnvSource
from magail.errors import InputError


def inspect(path: Path | str, source: EnvSource | None = None) -> dict[str, Any]:
    """What `inspect --json` prints. The figures are as recorded, before any mending."""
    demos = read_demonstrations(path)
    result: dict[str, Any] = {
        "kind": "demonstrations",
        "format": demos.format,
        "episodes": len(demos.lengths),
        "transitions": len(demos),
        "state_width": demos.width,
        "action_width": 0 if demos.action is None else demos.action.shape[1],
    }
    optional = {"return_mean": demos.return_mean, "env_id": demos.env_id or None, "dt": demos.dt or None}
    result |= {key: value for key, value in optional.items() if value is not None}
    if source is not None:
        spec = source.spec
        try:
            demos = fit(demos, spec, use_actions=demos.action is not None)
        except InputError as error:
            result |= {"fits": False, "reason": str(error)}
        else:
            result["fits"] = True
    return result | {"notes": list(demos.notes)}
