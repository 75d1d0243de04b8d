"""Finding the folder that a run is to use, and holding it against other runs."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from magail.algo import distributed
from magail.algo.learner import StateDict
from magail.base.errors import InputError
from magail.config.run import Config
from magail.training.folder import RunFolder
from magail.training.settings import Request


def destination(request: Request) -> tuple[str | None, bool]:
    """The folder that the user named, if any, and whether they resume the run in it."""
    out = request.values.get("out")
    resume = request.values.get("resume", False)
    if resume and not out:
        raise InputError("--resume needs the run's folder. Pass it as --out.")
    return out, resume


@dataclass
class Claim:
    """The run's folder, held until `stack` closes.

    Rank 0 alone reads and writes it, so the machines need not share a disk.
    """

    stack: contextlib.ExitStack
    out: str | None
    resume: bool
    folder: RunFolder | None = None

    def existing_run(self) -> StateDict | None:
        """Hold `out` if it exists, and return the checkpoint that is to be resumed there."""
        if distributed.rank() == 0 and self.out and Path(self.out).exists():
            return self._hold(RunFolder(Path(self.out)))
        return None

    def create(self, config: Config) -> None:
        """Make the folder, unless one is held already."""
        if distributed.rank() != 0 or self.folder:
            return
        folder = RunFolder(Path(self.out)) if self.out else RunFolder.new(config)
        if self._hold(folder) is not None:
            raise InputError(f"Another run has just used {folder.path}. Run the command again.")

    def _hold(self, folder: RunFolder) -> StateDict | None:
        self.folder = folder
        self.stack.callback(folder.release)
        folder.claim()
        return folder.checkpoint(self.resume)
