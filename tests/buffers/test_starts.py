"""Where in the demonstrations training episodes start."""

import numpy as np
import pytest
import torch

from magail.buffers.demos.demonstrations import Demonstrations


def clock(*lengths):
    """Each state is its episode's number, and the share of that episode that has passed."""
    time = torch.cat([torch.arange(steps) for steps in lengths])
    episode = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
    state = torch.stack([episode, time / torch.tensor(lengths)[episode]], dim=1)
    return Demonstrations(state, state, time < 0, episode, time, lengths)


def test_the_first_fifth_of_each_episode_has_three_fifths_of_its_starts():
    starts = clock(100, 300).sample_starts(20_000, 0.5, torch.Generator().manual_seed(0))
    for episode, share in enumerate((0.25, 0.75)):
        passed = starts[starts[:, 0] == episode, 1].numpy()
        fifths = np.histogram(passed + 1e-6, bins=5, range=(0, 1))[0] / len(starts)
        assert fifths == pytest.approx(share * np.array([0.6, 0.1, 0.1, 0.1, 0.1]), abs=0.01)


def test_steps_that_were_left_out_never_move_a_start_to_the_end_of_the_data():
    late = clock(100).with_rows(torch.arange(40, 100))
    starts = late.sample_starts(4000, 0.5, torch.Generator().manual_seed(0))
    assert (starts[:, 1] > 0.9).float().mean() < 0.1
