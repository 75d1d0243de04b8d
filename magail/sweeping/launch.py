"""Carrying out a sweep's runs in processes on this machine."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from magail.base.cores import usable_cores

Work = Callable[[int], None]  # takes its number of threads
Ended = list[tuple[int, str]]  # the index of each run that has ended, and how if not by itself

# Each run is forked from a server that has loaded these, which saves it several seconds.
PRELOADED = ["magail.sweeping.jobs", "torch._dynamo"]
# With these, the server's libraries start no pool of threads. A run then sets torch's own.
NO_THREAD_POOLS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
POLL_SECONDS = 1.0
STOP_SECONDS = 120.0  # that a run has to end its update and save, before it is killed


class Cores:
    """Keeps `jobs` processes going, or with 0 as many as fill the cores."""

    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        if sys.platform == "linux":  # the server loads while this process checks the grid
            from multiprocessing import forkserver

            forkserver.set_forkserver_preload(PRELOADED)
            with _environment(NO_THREAD_POOLS):
                forkserver.ensure_running()

    def run(self, works: Sequence[Work], threads: int) -> Generator[Ended, None, None]:
        """Yield about once a second. `threads` is what the user gave each run, or 0.

        Closing the generator stops the runs, and each saves first.
        """
        cores = usable_cores()
        at_once = min(self.jobs or max(cores // (threads or 1), 1), len(works))
        threads = threads or max(cores // at_once, 1)
        if can_fork():
            new_process = multiprocessing.get_context("forkserver").Process
        else:
            new_process = multiprocessing.get_context("spawn").Process  # type: ignore[assignment]
        # Runs stop when this pipe closes, as it also does if this process is killed. A signal
        # would not do: on Windows it ends a process with no time to save.
        stop, keep_going = multiprocessing.Pipe(duplex=False)
        waiting = list(enumerate(works))
        running: dict[int, BaseProcess] = {}
        try:
            while waiting or running:
                while waiting and len(running) < at_once:
                    index, work = waiting.pop(0)
                    process = new_process(
                        target=_in_child, args=(work, threads, stop, {**os.environ})
                    )
                    process.start()
                    running[index] = process
                ended = _wait_for_any(running)
                yield [(index, _how_it_ended(running.pop(index))) for index in ended]
        finally:
            keep_going.close()
            stop.close()
            for unfinished in running.values():
                unfinished.join(STOP_SECONDS)
                unfinished.kill()


def can_fork() -> bool:
    """Whether the fork server has a single thread.

    A child that is forked from a process with a pool of OpenMP threads hangs in its first parallel
    operation. An import may start one in spite of `NO_THREAD_POOLS`, and the user's program may
    have started the server before us. Each run then begins as a new interpreter.
    """
    if sys.platform != "linux":
        return False
    probe = multiprocessing.get_context("forkserver").Process(target=_exit_with_server_threads)
    probe.start()
    probe.join()
    return probe.exitcode == 0


def _exit_with_server_threads() -> None:
    """Exit with the number of the parent's threads, beside its main one."""
    sys.exit(min(len(os.listdir(f"/proc/{os.getppid()}/task")) - 1, 100))


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _wait_for_any(running: Mapping[int, BaseProcess]) -> list[int]:
    """The keys of the processes that have ended, after a second at most."""
    ending = wait([process.sentinel for process in running.values()], POLL_SECONDS)
    for process in running.values():
        if process.sentinel in ending:  # a spawned one signals before it has quite gone
            process.join(POLL_SECONDS)
    return [index for index, process in running.items() if not process.is_alive()]


def _how_it_ended(process: BaseProcess) -> str:
    if process.exitcode is not None and process.exitcode < 0:
        return f"It was killed by {signal.Signals(-process.exitcode).name}."
    return ""


def _in_child(work: Work, threads: int, stop: Connection, variables: dict[str, str]) -> None:
    def stop_with_the_sweep() -> None:
        with contextlib.suppress(EOFError, OSError):
            stop.recv_bytes()
        signal.raise_signal(signal.SIGTERM)  # on which a run saves

    os.environ.clear()  # the server's are from when it started
    os.environ.update(variables)
    threading.Thread(target=stop_with_the_sweep, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):
        work(threads)
