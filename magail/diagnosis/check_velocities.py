"""Whether recorded velocities are the rates at which the recorded positions change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import torch
from torch import Tensor

from magail.buffers.transitions import Transitions
from magail.diagnosis.findings import Finding

EXACT = 0.99  # agreement, in an env's own steps, from which one column counts as another's rate
CLOSE, LOOSE = 0.8, 0.45  # agreements: above the first they match, and below the second they do not
STEP_RATIO, COLUMN_RATIO = 1.15, 1.7  # of rates, from which all joints or one are off
# In a step this long, a joint can turn around, and its two ends say less about the way between.
COARSE_SECONDS, COARSE_RATIO = 0.03, 1.4
SLOW = 0.02  # of the typical column's movement: less is rounding, and says nothing


@dataclass(frozen=True)
class Rates:
    columns: dict[int, tuple[int, float]]  # a position's column: its rate's, and the seconds a step
    moment: float = 0.5  # the share of a step at which the rate is read


def agreement(steps: Transitions, moment: float) -> tuple[Tensor, Tensor]:
    """Cosines and slopes [changing column, rate column] between changes and values."""
    change = (steps.next_state - steps.state).double()
    rate = steps.state.lerp(steps.next_state, moment).double()
    # An angle that wraps around jumps, so each column's largest changes are left out.
    kept = (change.abs() <= change.abs().quantile(0.98, dim=0)).double()
    change = change * kept
    products, powers = change.T @ rate, (kept.T @ rate.square()).clamp(min=1e-30)
    sizes = change.square().sum(dim=0).clamp(min=1e-30)[:, None]
    return products / (sizes * powers).sqrt(), products / powers


def discover(steps: Transitions) -> Rates:
    """From an env's own steps. Integrators read the rate at a step's start, middle or end."""
    found = [Rates(_exact(steps, moment), moment) for moment in (0.5, 0.0, 1.0)]
    return max(found, key=lambda rates: len(rates.columns))


def _exact(steps: Transitions, moment: float) -> dict[int, tuple[int, float]]:
    cosines, slopes = agreement(steps, moment)
    best, rates = cosines.fill_diagonal_(0).max(dim=1)
    # A sine follows its angle's rate only while the angle is small.
    squares = steps.state[:32].square()
    circular = ((squares[:, None] + squares[..., None] - 1).abs().amax(dim=0) < 1e-4).any(dim=1)
    moving = ((best > EXACT) & ~circular).nonzero()[:, 0].tolist()
    return {j: (int(rates[j]), float(slopes[j, rates[j]])) for j in moving}


def check_rates(
    expert: Transitions, known: Rates, names: Sequence[str], dt: float
) -> list[Finding]:
    return list(_findings(expert, known, names, dt)) if known.columns else []


def _findings(
    expert: Transitions, known: Rates, names: Sequence[str], dt: float
) -> Iterator[Finding]:
    rates = known.columns
    of = {j: names[rate] for j, (rate, _) in rates.items()}
    cosines, slopes = agreement(expert, known.moment)
    moves = (expert.next_state - expert.state).abs().mean(dim=0)
    implied = {j: float(expert.state[:, k].abs().mean()) * step for j, (k, step) in rates.items()}
    activity = {j: max(float(moves[j]), implied[j]) for j in rates}
    active = [j for j in rates if activity[j] > max(SLOW * median(activity.values()), 1e-6)]
    ratios = {j: float(slopes[j, rates[j][0]]) / rates[j][1] for j in active}
    matching = [j for j in active if cosines[j, rates[j][0]] > CLOSE]
    common = median(ratios[j] for j in matching) if matching else 1.0
    limit = COARSE_RATIO if dt > COARSE_SECONDS else STEP_RATIO
    alike = [j for j in matching if not _off(ratios[j] / common, limit)]
    if _off(common, limit) and len(alike) > 0.6 * len(matching):
        seconds = f", as if a step took {common * dt:.3g} s and not {dt:.3g} s" if dt else ""
        yield Finding(
            "time-step",
            f"The expert's positions change {common:.2f} times as much in a step as its "
            f"velocities imply{seconds}. This holds for {_listed(names, alike)}.",
            "Record at the env's time step and keep every frame, or correct the clip's fps or "
            "the velocities' units.",
        )
    else:
        common = 1.0
    if scaled := [j for j in matching if _off(ratios[j] / common, COLUMN_RATIO)]:
        pairs = [
            f"{names[j]} changes {ratios[j]:.3g} times as fast as {of[j]} says" for j in scaled
        ]
        remedy = "One of the two has other units, such as degrees. Convert it."
        yield Finding("rescaled-column", f"In the expert's data, {'; '.join(pairs[:3])}.", remedy)
    unlike = [j for j in active if cosines[j, rates[j][0]] < LOOSE]
    others = {j: int(cosines[j].index_fill(0, torch.tensor(j), 0).argmax()) for j in unlike}
    following = [j for j in unlike if cosines[j, others[j]] > CLOSE]
    swapped = [j for j in following if _swapped(j, others, rates, cosines)]
    if swapped:
        pairs = [f"{names[j]} follows {names[others[j]]}, not {of[j]}" for j in swapped]
        remedy = "Put the columns in the order of the env's observation."
        yield Finding("swapped-columns", f"In the expert's data, {'; '.join(pairs[:4])}.", remedy)
    if rest := [j for j in unlike if j not in swapped]:
        worst = min(rest, key=lambda j: float(cosines[j, rates[j][0]]))
        yield Finding(
            "velocities",
            f"The expert's velocities disagree with its positions in {_listed(names, rest)}: "
            f"the change of {names[worst]} has a correlation of "
            f"{cosines[worst, rates[worst][0]]:.2f} with {of[worst]}.",
            "Check their signs and order, and that each next state is one step after its state.",
        )


def _swapped(
    j: int, others: Mapping[int, int], rates: Mapping[int, tuple[int, float]], cosines: Tensor
) -> bool:
    """Limbs move alike, so following another's rate means little unless its owner has lost it."""
    owners = [i for i, (rate, _) in rates.items() if rate == others[j]]
    return any(i in others for i in owners) or (not owners and float(cosines[j, others[j]]) > EXACT)


def _off(ratio: float, limit: float) -> bool:
    return not 1 / limit < ratio < limit


def _listed(names: Sequence[str], columns: Sequence[int]) -> str:
    more = f" and {len(columns) - 4} more" if len(columns) > 4 else ""
    return ", ".join(names[column] for column in columns[:4]) + more
