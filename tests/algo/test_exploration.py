"""How DAC explores: the distance from the expert's range, and noise that lasts."""

import pytest
import torch
from support import Slider, slider_expert

import magail
from magail.algo import exploration
from magail.algo.exploration import ExpertRange, correlated_noise


def steps(states, next_states):
    return magail.Transitions(torch.tensor(states), torch.tensor(next_states))


def test_the_distance_is_from_the_experts_box_in_its_deviations_and_leaves_out_a_goal():
    expert = steps([[-1.0, 5.0], [1.0, 5.0]], [[1.0, 5.0], [-1.0, 5.0]])
    own = steps([[0.0, 0.0], [0.0, 9.0]], [[0.5, 0.0], [-0.5, 9.0]])
    box = ExpertRange(2)
    states = torch.tensor([[0.5, 5.0], [-4.0, 5.0], [21.0, 5.0], [0.0, 900.0]])
    assert not box.distance(states).any()
    box.fit(expert, own)
    assert box.distance(states).tolist() == pytest.approx([0, 3, 20, 0])
    assert box.wildness(states).tolist() == pytest.approx([0, 0, 0.5, 0])
    assert (box.penalty(states) > 0).tolist() == [False, False, True, False]


def test_noise_keeps_its_size_and_lasts_longer_from_env_to_env_or_where_it_is_wild():
    noise = torch.randn(6, 3, 20_000, generator=torch.Generator().manual_seed(0))

    def size_and_correlation(wildness):
        before, after = correlated_noise(noise, torch.full((3,), wildness))[-2:]
        return after.std(dim=1).tolist(), ((before * after).mean(dim=1) / after.var(dim=1)).tolist()

    sizes, correlations = size_and_correlation(0.0)
    assert sizes == pytest.approx([1, 1, 1], abs=0.03)
    assert correlations == pytest.approx([0, 0.45, 0.9], abs=0.03)
    sizes, correlations = size_and_correlation(1.0)
    assert sizes == pytest.approx([exploration.WILDEST_SCALE] * 3, abs=0.1)
    assert correlations == pytest.approx([0.9] * 3, abs=0.03)


def test_an_episode_that_has_strayed_is_cut_and_all_are_where_many_have(monkeypatch):
    monkeypatch.setattr(exploration, "WILDEST_STEPS", 4)
    algo = magail.Trainer(Slider, slider_expert(), "dac", num_envs=100, threads=1).algo
    algo.expert_range.weight.fill_(1.0)

    def cuts(strayed):
        algo.collector.state = 100.0 * (torch.arange(100) < strayed)[:, None]
        return algo.collector.draw(algo.actor, 4)[-1].cut

    assert not cuts(0).any() and cuts(50).all()
    few = cuts(2)
    assert few[:2].all() and few.sum() < 20
