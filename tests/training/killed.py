"""For test_faults.py: one run, forked and killed again and again. Forking spares the imports."""

import os
import random
import signal
import sys
import time
from pathlib import Path

import torch
import torch._dynamo
from support import TINY

from magail.base import storage
from magail.training.run import train

OPTIONS = TINY | {
    "env": "Hopper",
    "algo": "ppo",
    "save_seconds": 0,
    "eval_every": 128,
    "quiet": True,
}


def die_within_a_save(skipped):
    """Half of a checkpoint is on disk."""
    real, counted = os.fsync, iter(range(skipped, -1, -1))

    def fsync(descriptor):
        if os.fstat(descriptor).st_size > 10_000 and not next(counted):
            os.ftruncate(descriptor, 5000)
            os.kill(os.getpid(), signal.SIGKILL)
        real(descriptor)

    storage.os.fsync = fsync


def main(kills):
    chance, last = random.Random(0), Path("run/last.pth")
    for kill in range(kills):
        delay, (ready, told) = chance.uniform(0, 0.4), os.pipe()
        if not (child := os.fork()):
            if kill % 4 == 0:
                die_within_a_save(kill % 3)
            if kill % 4 == 1:  # while it starts up
                os.write(told, b".")
            train(
                out="run",
                resume=True,
                steps="1M",
                callback=lambda _, told=told: os.write(told, b".") > 0,
                **OPTIONS,
            )
        os.close(told)
        if kill % 4:
            os.read(ready, 1)
            time.sleep(delay)
            os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        os.close(ready)
    print(torch.load(last)["steps"])


if __name__ == "__main__":
    main(int(sys.argv[1]))
