import pytest
import torch
from support import TINY

import magail
from magail.algo.optimizer import Optimizer
from magail.algo.soap import REFRESH_EVERY, Soap
from magail.algo.threads import wide_vectors


def problem():
    """Least squares on strongly correlated inputs."""
    torch.manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(12, 12)).Q * torch.logspace(0, -2, 12)
    inputs = torch.randn(256, 12) @ mixing.T
    targets = inputs @ torch.randn(12, 5)
    return torch.nn.Linear(12, 5), lambda layer: (layer(inputs) - targets).square().mean()


def descend(optimizer, layer, loss, steps):
    for _ in range(steps):
        optimizer.descend(loss(layer))
    return loss(layer).item()


def test_it_is_adam_in_the_bases_of_its_first_gradient():
    torch.manual_seed(0)
    weight, turned = (torch.zeros(5, 12, requires_grad=True) for _ in range(2))
    soap, adam = Soap([weight], 0.01, 0), torch.optim.Adam([turned], 0.01, betas=(0.9, 0.99))
    first, *later = torch.randn(6, 5, 12)
    weight.grad = first
    soap.step()
    left, right = (soap.state[weight][side] for side in ("left", "right"))
    diagonal = (left.T @ first @ right).diagonal()
    torch.testing.assert_close(diagonal.abs(), torch.linalg.svdvals(first))
    assert not weight.any()  # the first gradient only makes the bases
    for grad in later:
        weight.grad = grad
        soap.step()
        turned.grad = left.T @ grad @ right
        adam.step()
    torch.testing.assert_close(weight, left @ turned @ right.T)


def test_its_bases_become_the_eigenvectors_of_the_gradients_covariances():
    layer, loss = problem()
    soap = Soap(layer.parameters(), 1e-9, 0)
    descend(soap, layer, loss, 20 * REFRESH_EVERY)
    left, _, right = torch.linalg.svd(layer.weight.grad)
    state = soap.state[layer.weight]
    assert abs(state["left"][:, 0] @ left[:, 0]) > 0.999 < abs(state["right"][:, 0] @ right[0])


@pytest.mark.parametrize("kind", ["adam", "soap"])
def test_the_option_sets_all_three_optimisers(kind):
    algo = magail.Trainer("Humanoid", optimizer=kind, disc_optimizer="same", **TINY).algo
    kinds = {type(one) for one in (algo.optim_actor, algo.optim_critic, algo.optim_d)}
    assert kinds == {Soap if kind == "soap" else Optimizer}


def test_the_moments_of_another_optimiser_are_not_loaded():
    soap, adam = (magail.Trainer("Humanoid", optimizer=one, **TINY) for one in ("soap", "adam"))
    soap.iterate()
    adam.algo.load_models(soap.algo.save_models("."))
    assert not adam.algo.optim_actor.state
    assert torch.equal(adam.algo.actor.linear.weight, soap.algo.actor.linear.weight)


@pytest.mark.parametrize(
    ("capabilities", "uses_onednn"),
    [({}, False), ({"avx512_bf16": True}, True), ({"avx512_bf16": True, "amx_bf16": True}, False)],
)
def test_wide_vectors_are_asked_for_only_where_they_keep_single_precision(
    monkeypatch, capabilities, uses_onednn
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    matmul = torch.backends.mkldnn.matmul
    before = matmul.fp32_precision
    with wide_vectors():
        assert (matmul.fp32_precision == "bf16") == uses_onednn
    assert matmul.fp32_precision == before


def test_wide_vectors_keep_single_precision():
    if not torch.cpu.get_capabilities().get("avx512_bf16"):
        pytest.skip("needs a processor with AVX-512 BF16")
    a, b = torch.randn(2, 256, 256, generator=torch.Generator().manual_seed(0))
    with wide_vectors():
        assert ((a @ b).double() - a.double() @ b.double()).abs().max() < 1e-3  # bfloat16 has 0.1


@pytest.mark.parametrize("decay, least, most", [(0.0, 0.5, 10), (1.0, 0.05, 0.2)])
def test_weight_decay_bounds_the_weights_that_noisy_gradients_drive_apart(decay, least, most):
    torch.manual_seed(0)
    layer = torch.nn.Linear(8, 8)
    optimizer = Soap(layer.parameters(), 0.03, 1.0)
    optimizer.decay = decay
    for _ in range(1000):
        optimizer.descend((layer(torch.randn(8, 8)) * torch.randn(8, 8)).sum())
    assert least < layer.weight.std() < most
