"""SOAP (Vyas et al. 2024): Adam in the eigenbases of each weight matrix's gradient covariances."""

import math
from typing import Any

import torch
from torch import Tensor

from . import distributed
from .optimizer import Optimizer

BETAS = (0.9, 0.99)
EPSILON = 1e-8
COVARIANCE_DECAY = 0.98
COVARIANCE_EVERY = 2  # steps between updates of the covariances
REFRESH_EVERY = 16  # steps between updates of the bases
WIDEST = 1024  # a matrix with a longer side gets plain Adam, as its bases would cost too much


class Soap(Optimizer):
    """A matrix's two moments are kept in its bases, `left` and `right`. Vectors get plain Adam."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        weights = [one for one in self.param_groups[0]["params"] if one.grad is not None]
        is_first_step = not any(self.state.values())
        states = [self.state[one] or self._begin(one) for one in weights]
        if is_first_step:
            # In its own bases a gradient is diagonal, and Adam would magnify its rounding.
            return
        group = self.param_groups[0]
        steps = group.get("steps", 0) + 1  # a number, so that no GPU is waited for
        group["steps"] = steps
        grads = [_rotated(one.grad, state) for one, state in zip(weights, states, strict=True)]
        means = [state["exp_avg"] for state in states]
        squares = [state["exp_avg_sq"] for state in states]
        torch._foreach_lerp_(means, grads, 1 - BETAS[0])
        torch._foreach_mul_(squares, BETAS[1])
        torch._foreach_addcmul_(squares, grads, grads, 1 - BETAS[1])
        scales = torch._foreach_sqrt(squares)
        torch._foreach_add_(scales, EPSILON)
        rate = self.lr * math.sqrt(1 - BETAS[1] ** steps) / (1 - BETAS[0] ** steps)
        changes = torch._foreach_div(means, scales)
        for one, state, change in zip(weights, states, changes, strict=True):
            if "left" not in state:
                one.sub_(change, alpha=rate)
                continue
            one.addmm_(state["left"] @ change, state["right"].T, alpha=-rate)
            if steps % COVARIANCE_EVERY == 0:
                for side, grad in _sides(one):
                    state[f"{side}_covariance"].addmm_(grad, grad.T, beta=COVARIANCE_DECAY)
            if steps % REFRESH_EVERY == 0:
                _refresh(state)

    def _begin(self, weight: Tensor) -> dict[str, Tensor]:
        state = self.state[weight]
        state["step"] = torch.zeros(())  # unused, but Adam's `load_state_dict` looks for it
        state["exp_avg"] = torch.zeros_like(weight)
        state["exp_avg_sq"] = torch.zeros_like(weight)
        if weight.ndim == 2 and max(weight.shape) <= WIDEST:
            for side, grad in _sides(weight):
                covariance = grad @ grad.T
                state[f"{side}_covariance"] = covariance
                basis = torch.linalg.eigh(covariance.double().nan_to_num(0, 0, 0)).eigenvectors
                state[side] = _of_rank_0(basis.flip(1).to(weight))
        return state


def same_kind(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> bool:
    """Whether it could have saved that state. The one's moments mean nothing to the other."""
    return not saved["state"] or isinstance(optimizer, Soap) == (
        "steps" in saved["param_groups"][0]
    )


def _rotated(grad: Tensor, state: dict[str, Tensor]) -> Tensor:
    return state["left"].T @ grad @ state["right"] if "left" in state else grad


def _sides(weight: Any) -> tuple[tuple[str, Tensor], ...]:
    return ("left", weight.grad), ("right", weight.grad.T)


def _of_rank_0(values: Tensor) -> Tensor:
    """Rounding differs between machines, and a basis would magnify it. So all take rank 0's."""
    values = values.contiguous()
    return distributed.all_reduce(values.zero_() if distributed.rank() else values)


def _refresh(state: dict[str, Tensor]) -> None:
    """One step of orthogonal iteration on each basis, with its vectors sorted by eigenvalue."""
    mean = state["left"] @ state["exp_avg"] @ state["right"].T
    for axis, side in enumerate(("left", "right")):
        stretched = state[f"{side}_covariance"] @ state[side]
        order = _of_rank_0((state[side] * stretched).sum(dim=0).argsort(descending=True))
        state[side] = _of_rank_0(torch.linalg.qr(stretched[:, order]).Q)
        state["exp_avg_sq"] = state["exp_avg_sq"].index_select(axis, order)
    state["exp_avg"] = _rotated(mean, state)
