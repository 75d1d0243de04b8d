"""Starting and stopping a sweep's processes, here and through submitit."""

import os
import sys
from pathlib import Path

import pytest
from support import finish, start

import magail
from magail.sweeping.cluster import Cluster

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere nothing is forked")

# Each run computes on two threads, in which a badly forked process would hang.
LAUNCH = """
import pathlib
from magail.sweeping import launch

def work(threads):
    import torch
    torch.set_num_threads(threads)
    pathlib.Path("sum").write_text(str(int(torch.zeros(1000, 1000).exp().sum())))

if __name__ == "__main__":
    launch.PRELOADED[:] = ["starts_a_pool"]
    cores = launch.Cores(1)
    rounds = cores.run([work], 2)
    print(launch.can_fork(), [ended for _, some in zip(range(100), rounds) for ended in some])
    rounds.close()
"""
STARTS_A_POOL = "import torch; torch.set_num_threads(2); torch.ones(1000, 1000).exp()"
COUNT_THREADS = """
import importlib, os
from magail.sweeping.launch import PRELOADED
import torch
torch.set_num_threads(2)
before = len(os.listdir("/proc/self/task"))
for name in PRELOADED:
    importlib.import_module(name)
print(len(os.listdir("/proc/self/task")) - before)
"""


@linux_only
@pytest.mark.slow
def test_a_run_does_not_hang_whatever_a_preloaded_module_does():
    Path("launching.py").write_text(LAUNCH)
    Path("starts_a_pool.py").write_text(STARTS_A_POOL)
    assert finish(start("launching.py")).strip() == "False [(0, '')]"
    assert Path("sum").read_text() == "1000000"


@linux_only
@pytest.mark.slow
def test_our_preloaded_modules_start_no_thread():
    without_numpys_pool = {"OPENBLAS_NUM_THREADS": "1"}
    assert finish(start("-c", COUNT_THREADS, env=os.environ | without_numpys_pool)).strip() == "0"


class Submitted:
    """Stands for `map_array`, and keeps the threads that each run is given."""

    def __call__(self, function, works, threads):
        self.threads = threads
        return []


@pytest.fixture
def slurm(monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setattr("shutil.which", lambda name: f"/bin/{name}")

    def cluster(options, threads=0):
        found = Cluster("slurm", options, Path("out"))
        found.executor.map_array = Submitted()
        list(found.run([print], threads))
        return found.executor

    return cluster


def test_a_clusters_run_uses_the_cores_that_its_job_gets(slurm):
    for options, threads, cores in (
        ({}, 0, 1),
        ({"cpus_per_task": 4}, 0, 4),
        ({"cpus_per_task": 2, "slurm_cpus_per_task": 8}, 0, 8),
        ({"slurm_cpus_per_task": 2}, 6, 6),
    ):
        executor = slurm(options, threads)
        assert executor.map_array.threads == [cores]
        assert executor.parameters["cpus_per_task"] == cores
    with pytest.raises(magail.InputError, match="cpus_per_task must be"):
        slurm({"slurm_cpus_per_task": "many"})


def test_a_job_is_requeued_as_often_as_a_long_run_needs(slurm):
    assert slurm({})._executor.max_num_timeout == 1000
    assert slurm({"slurm_max_num_timeout": 7})._executor.max_num_timeout == 7
