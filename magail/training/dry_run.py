"""`train --dry-run`: all that a run does before it trains, without its folder."""

import contextvars
import os
import sys
from pathlib import Path

from magail.algo import distributed
from magail.algo.distributed import broadcast, fail_together
from magail.algo.learner import StateDict
from magail.base.errors import InputError
from magail.base.terminal import printable
from magail.buffers.retarget.pipeline import ADDS_TO_CACHE
from magail.training import summary
from magail.training.claim import destination
from magail.training.folder import RunFolder
from magail.training.origins import resolved_options
from magail.training.run import require_same_data
from magail.training.selection import criterion_of
from magail.training.settings import Request, resolve
from magail.training.trainer import Trainer


def preview_run(**options: object) -> None:
    """Refuse what `train` would refuse of these options, and else print what it would do."""
    contextvars.copy_context().run(_preview, options)


def _preview(options: dict[str, object]) -> None:
    ADDS_TO_CACHE.set(False)
    distributed.join()
    request = fail_together(lambda: Request(**options))
    out, resume = destination(request)
    folder = Path(out or "runs")
    saved = broadcast(fail_together(lambda: _checkpoint(folder, resume) if out else None))
    settings = fail_together(lambda: resolve(request, saved))
    with Trainer.from_settings(settings) as trainer:
        criterion = criterion_of(trainer)
        if saved is not None:
            require_same_data(saved, trainer, folder)
        if distributed.rank() != 0:
            return
        _require_writable(folder)
        resolved = resolved_options(trainer.config, settings, request, options, saved)
        lines = summary.preview(trainer, resolved, criterion)
        if saved is not None:
            lines.append(f"it would resume at step {saved['steps']:,}")
        for line in lines:
            print(printable(line, sys.stdout), flush=True)
        for warning in (*trainer.ignored, *trainer.findings):
            print(printable(f"warning: {warning}", sys.stderr), file=sys.stderr)
        print(f"{_verdict(trainer)} To train, leave out --dry-run.")


def _checkpoint(folder: Path, resume: bool) -> StateDict | None:
    """As a run reads it, but without the lock, which is a file."""
    if distributed.rank() != 0:
        return None
    return RunFolder(folder).checkpoint(resume)


def _require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"{folder} cannot be written: {nearest} is not a folder that you may write in. "
            "Choose another --out."
        )


def _verdict(trainer: Trainer) -> str:
    if trainer.findings:
        return "The run can start, but the check of its data gave the warnings above."
    return "The run can start."
