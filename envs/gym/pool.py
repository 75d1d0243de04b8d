"""Copies of a plain env, which spread over several processes once that is seen to pay.

They begin in this process, where their first steps are timed. An env that moves goes on from the
state that it had, so neither the choice nor its moment changes any number.
"""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from magail.base import progress
from magail.base.errors import first_line

from . import obstacles
from .obstacles import Observer, Obstacle
from .workers import Argument, HasEnv, Item, Job, Result, Workers, run_job

OBSERVED_STEPS = 4  # the first, which are searched for obstacles, and so take longer
# A decision rests on at least this many steps and seconds, which also makes the forks worth it.
TIMED_STEPS = 12
TIMED_SECONDS = 0.25
QUICK_SECONDS = 1e-3  # a step of all the envs, below which no exchange is worth measuring
TIMED_EXCHANGES = 15
WORTH_IT = 0.8  # the most that a step may then take, as a share of its time in one process
# A forked env is taken to hang after this long, plus a multiple of the time of its first steps.
HANG_SECONDS = 5.0
HANG_FACTOR = 5


@dataclass
class Sharing:
    """What has been found out about an env in worker processes, so that it is said only once."""

    name: str
    obstacle: str = ""
    announced: bool = False

    def refuse(self, obstacle: str) -> None:
        """Keep the env in one process from now on, and tell the user why."""
        self.obstacle = obstacle
        progress.note(f"{self.name} is slow, but cannot be sent to other processes: {obstacle}.")

    def announce(self, processes: int) -> None:
        """Tell the user that the env has moved."""
        if not self.announced:
            progress.note(f"{self.name} is slow, so {processes} processes share its copies.")
        self.announced = True


def best_process_count(step: float, exchange: float, envs: int, most: int) -> int:
    """How many processes take a step soonest, this one among them.

    Args:
        step: The seconds in which one process steps all the `envs`.
        exchange: The seconds that a request to one worker and its answer take.
    """

    def seconds(processes: int) -> float:
        return step * math.ceil(envs / processes) / envs + exchange * (processes - 1)

    best = min(range(1, most + 1), key=seconds)
    return best if seconds(best) <= WORTH_IT * step else 1


class EnvPool(Generic[Item]):
    """`count` items that each hold an env, wherever they are.

    Args:
        make: Gives the item of an index.
        threads: The most processes that may step at once, with this one.

    Attributes:
        own: The items that are in this process, by index.
    """

    def __init__(
        self, make: Callable[[int], Item], count: int, sharing: Sharing, threads: int
    ) -> None:
        self.own: dict[int, Item] = {}
        self._sharing = sharing
        self._threads = threads
        self._workers: Workers[Item] | None = None
        self._may_spread = min(threads, count) > 1
        self._observer = Observer()
        self._steps = 0
        self._seconds = 0.0  # of making the envs, and of the observed resets and steps
        self._recent_steps: list[float] = []  # the seconds of each, since they were last judged
        self._recent_seconds = 0.0
        self._is_slow = False
        self._latest_results: Mapping[int, object] = {}
        with contextlib.ExitStack() as on_error, self._observer.making(), self._timed():
            on_error.callback(self.close)
            for index in range(count):
                self.own[index] = make(index)
            on_error.pop_all()

    def call(
        self, job: Job[Item, Argument, Result], arguments: Mapping[int, Argument]
    ) -> dict[int, Result]:
        """Call `job` on each item that has an argument. The results are in the same order."""
        if self._workers is not None and not arguments.keys() <= self.own.keys():
            self._workers.ask(job, arguments)
            results = run_job(self.own, job, arguments) | self._workers.answers()
            return {index: results[index] for index in arguments}
        if self._may_spread and self._steps < OBSERVED_STEPS:
            with self._observer.playing(), self._timed():
                return run_job(self.own, job, arguments)
        return run_job(self.own, job, arguments)

    def step(
        self, job: Job[Item, Argument, Result], arguments: Mapping[int, Argument]
    ) -> dict[int, Result]:
        """`call` for the job that steps the envs, by whose cost they spread."""
        if not self._may_spread:
            return self.call(job, arguments)
        if self._is_slow:
            self._may_spread = False
            return self._spread_and_step(job, arguments)
        with contextlib.ExitStack() as observing:
            if self._steps == OBSERVED_STEPS:
                observing.enter_context(self._observer.stepping(self.own[0].env))
            started = time.perf_counter()
            results = self.call(job, arguments)
            self._judge(time.perf_counter() - started)
        self._latest_results = results
        return results

    def close(self) -> None:
        """Close every env, and end the workers."""
        if self._workers is not None:
            self._workers.close()
        for item in self.own.values():
            item.env.close()

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds += time.perf_counter() - started

    def _judge(self, seconds: float) -> None:
        """Take the time of a step. An env that is quick at first is judged again and again."""
        self._steps += 1
        self._recent_steps.append(seconds)
        self._recent_seconds += seconds
        if len(self._recent_steps) < TIMED_STEPS or self._recent_seconds < TIMED_SECONDS:
            return
        self._is_slow = statistics.median(self._recent_steps) > QUICK_SECONDS
        if not self._is_slow:
            self._recent_steps.clear()
            self._recent_seconds = 0.0

    def _spread_and_step(
        self, job: Job[Item, Argument, Result], arguments: Mapping[int, Argument]
    ) -> dict[int, Result]:
        """The envs leave this process only after they have taken a step in another."""
        results: dict[int, Result] = {}
        if len(arguments) > 1 and not self._sharing.obstacle:
            try:
                results = self._try_workers(job, arguments)
            except Obstacle as obstacle:
                self._sharing.refuse(str(obstacle))
            except Exception as error:  # if it is the env's own fault, it comes again below
                self._sharing.refuse(f"in a forked one, {first_line(error)}")
        results |= run_job(self.own, job, arguments)
        return {index: results[index] for index in arguments}

    def _try_workers(
        self, job: Job[Item, Argument, Result], arguments: Mapping[int, Argument]
    ) -> dict[int, Result]:
        """Hand some of the envs over if that pays, and return the results of their first step."""
        if not obstacles.CAN_FORK:
            raise Obstacle(obstacles.NO_FORK)
        if self._observer.obstacle:
            raise Obstacle(self._observer.obstacle)
        name = self._sharing.name
        timeout = HANG_SECONDS + HANG_FACTOR * self._seconds
        step = statistics.median(self._recent_steps)
        exchange = self._exchange_seconds(timeout)
        processes = best_process_count(step, exchange, len(arguments), self._threads)
        if processes == 1:
            return {}
        obstacles.check_independent(self.own, name, timeout)

        shares = self._shares(list(arguments), processes)
        workers = Workers(shares, name)
        with contextlib.ExitStack() as on_error:
            on_error.callback(workers.kill)
            workers.ask(job, arguments)
            results = workers.answers(timeout)
            on_error.pop_all()
        self._workers = workers
        self.own = {index: item for index, item in self.own.items() if index not in results}
        self._sharing.announce(processes)
        return results

    def _shares(self, indices: Sequence[int], processes: int) -> list[dict[int, Item]]:
        """The workers' items. This process keeps the first share, and any idle item."""
        return [
            {index: self.own[index] for index in indices[process::processes]}
            for process in range(1, processes)
        ]

    def _exchange_seconds(self, timeout: float) -> float:
        """How long a worker takes to send back a message as large as a step's."""
        half = dict(list(self._latest_results.items())[::2])
        durations = []
        with obstacles.thrown_away(self.own, self._sharing.name) as worker:
            for _ in range(TIMED_EXCHANGES):
                started = time.perf_counter()
                worker.ask(_echo, half)
                worker.answers(timeout)
                durations.append(time.perf_counter() - started)
        return statistics.median(durations)


def _echo(item: HasEnv, message: object) -> object:
    return message
