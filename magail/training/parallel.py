"""What a run does differently under several ranks: sharing out, agreeing and resuming."""

from collections.abc import Sequence

import numpy as np
import torch

from magail.algo import distributed
from magail.algo.learner import Learner, Metrics, StateDict
from magail.base.errors import InputError
from magail.base.options import flag
from magail.base.storage import on_cpu
from magail.config.run import PATH_OPTIONS, Config

SHARED_OUT = ("num_envs", "minibatch_size", "rehearse", "batch_size", "replay_size")
OF_A_MACHINE = {"threads", "device", "quiet", "out", *PATH_OPTIONS}


def rank_config(config: Config) -> Config:
    """This rank's share of envs and batches, so that together they do what one process does."""
    values = config.flat()
    values |= {key: distributed.per_rank(values[key]) for key in SHARED_OUT}
    if values["device"] == "cuda" and distributed.world_size() > 1:
        values["device"] = f"cuda:{distributed.local_rank_and_size()[0]}"
    return Config.of(values)


def rank_seed(seed: int, steps: int = 0) -> int:
    """For this rank's envs and sampling, from the step at which they begin."""
    if not (distributed.rank() or steps):
        return seed
    return int(np.random.SeedSequence([seed, distributed.rank(), steps]).generate_state(1)[0])


def check_agreement(description: StateDict) -> None:
    """Refuse ranks that differ in their options, their data or their body."""
    own = {flag(k): v for k, v in description["config"].items() if k not in OF_A_MACHINE}
    own["their data"] = [file | {"name": "", "content": ""} for file in description["data"]]
    own["their body"] = description["body"] and description["body"] | {"name": ""}
    own["their version of magail"] = description["versions"]["magail"]
    first, *others = distributed.gather(own)
    for rank, other in enumerate(others, 1):
        differing = [key for key in first if first[key] != other.get(key)]
        if differing:
            what = differing[0]
            if what.startswith("--"):
                what += f": {first[what]} and {other.get(what)}"
            raise InputError(
                f"Ranks 0 and {rank} differ in {what}. Give all the same command and files."
            )


def broadcast_weights(algo: Learner) -> None:
    """Give every rank the first one's weights, and random numbers of its own."""
    if distributed.world_size() == 1:
        return
    modules = [part for part in algo.parts().values() if isinstance(part, torch.nn.Module)]
    weights = distributed.broadcast([on_cpu(module.state_dict()) for module in modules])
    for module, state in zip(modules, weights, strict=True):
        module.load_state_dict(state)
    if distributed.rank():
        algo.generator.manual_seed(rank_seed(algo.config.seed))


def merged(rows: Sequence[Metrics]) -> Metrics:
    """The mean of the ranks' metrics. Counts are added up."""
    keys = dict.fromkeys(key for row in rows for key in row)
    totals = {key: sum(row.get(key, 0.0) for row in rows) for key in keys}
    counts = {key: sum(key in row for row in rows) for key in keys} | {"Episode/diverged": 1}
    return {key: total / counts[key] for key, total in totals.items()}


def gather_progress(algo: Learner) -> StateDict:
    """What each rank alone knows, as entries of last.pth. Only rank 0's answer is whole."""
    own = {
        "progress": {name: on_cpu(part.state_dict()) for name, part in algo.resume_state().items()},
        "generator": algo.generator.get_state(),
        "torch_rng": torch.get_rng_state(),
    }
    first, *others = distributed.gather_at_first(own)
    return first | {"other_ranks": others}


def restore(algo: Learner, saved: StateDict) -> None:
    """Resume. With another number of ranks than before, the episodes begin afresh."""
    of_ranks = [saved, *saved.get("other_ranks", [])]
    own = of_ranks[distributed.rank() % len(of_ranks)]
    same_ranks = len(of_ranks) == distributed.world_size()
    for name, part in algo.resume_state().items():
        if same_ranks or name.startswith(("replay", "rehearsal")):
            part.load_state_dict(own["progress"][name])
    algo.load_state_dict(saved | {"generator": own["generator"]})
    torch.set_rng_state(own["torch_rng"])
    if not same_ranks:
        algo.generator.manual_seed(rank_seed(algo.config.seed, algo.steps))
