"""The seeds that a user's env is given in training."""

import numpy as np
import torch
from support import Slider

from magail.envs import EnvSource
from magail.training.validation import SELECTION_SEED


def test_they_fit_numpys_old_generator_and_are_not_those_of_an_evaluation():
    seeds = []

    class OldStyle(Slider):
        def reset(self, *, seed=None, options=None):
            np.random.RandomState(seed)  # as dm_control does, which refuses more than 32 bits
            seeds.append(seed)
            return super().reset(seed=seed)

    EnvSource(OldStyle).batched(50).reset(torch.ones(50, dtype=torch.bool))
    assert len(set(seeds)) == 50 and min(seeds) > SELECTION_SEED + 1_000_000
