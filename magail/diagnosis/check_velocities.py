"""Whether recorded velocities are the rates at which the recorded positions change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

import torch
from torch import Tensor

from magail.buffers.transitions import Transitions
from magail.diagnosis.findings import Finding

# Cosines between a position's changes and a rate.
EXACT = 0.99  # in an env's own steps, from which one column counts as another's rate
CLOSE = 0.8  # above this they match
LOOSE = 0.45  # below this they do not
# Ratios of a change to what its rate implies, from which they are off.
STEP_RATIO = 1.15  # for all joints alike
COLUMN_RATIO = 1.7  # for one among them
# In a step this long, a joint can turn around, and its two ends say less about the way between.
COARSE_SECONDS = 0.03
COARSE_RATIO = 1.4
SLOW = 0.02  # of the typical column's movement: less is rounding, and says nothing


@dataclass(frozen=True)
class Rates:
    """Which columns of a state are the rates of which others."""

    columns: dict[int, tuple[int, float]]  # a position's column: its rate's, and the seconds a step
    moment: float = 0.5  # the share of a step at which the rate is read


def agreement(steps: Transitions, moment: float) -> tuple[Tensor, Tensor]:
    """Cosines and slopes [changing column, rate column] between changes and values."""
    change = (steps.next_state - steps.state).double()
    rate = steps.state.lerp(steps.next_state, moment).double()
    # An angle that wraps around jumps, so each column's largest changes are left out.
    kept = (change.abs() <= change.abs().quantile(0.98, dim=0)).double()
    change = change * kept
    products = change.T @ rate
    rate_squares = (kept.T @ rate.square()).clamp(min=1e-30)
    change_squares = change.square().sum(dim=0).clamp(min=1e-30)[:, None]
    return products / (change_squares * rate_squares).sqrt(), products / rate_squares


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
    """The faults of the expert's rates.

    Args:
        names: Of the state's columns.
        dt: The seconds of a step, or 0 if that is unknown.
    """
    if not known.columns:
        return []
    comparison = _Comparison(expert, known, names)
    return comparison.scale_findings(dt) + comparison.order_findings()


class _Comparison:
    """Each moving position of the expert's, held against the column that should be its rate."""

    def __init__(self, expert: Transitions, known: Rates, names: Sequence[str]) -> None:
        self.names = names
        self.rate_of = {j: rate for j, (rate, _) in known.columns.items()}
        self.cosines, slopes = agreement(expert, known.moment)
        moves = (expert.next_state - expert.state).abs().mean(dim=0)
        activity = {}
        for j, (rate, seconds) in known.columns.items():
            implied = float(expert.state[:, rate].abs().mean()) * seconds
            activity[j] = max(float(moves[j]), implied)
        least = max(SLOW * median(activity.values()), 1e-6)
        self.cosine = {}  # of each moving position with its rate
        self.ratio = {}  # of its change to what that rate implies
        for j, (rate, seconds) in known.columns.items():
            if activity[j] > least:
                self.cosine[j] = float(self.cosines[j, rate])
                self.ratio[j] = float(slopes[j, rate]) / seconds

    def _rate_name(self, j: int) -> str:
        return self.names[self.rate_of[j]]

    def scale_findings(self, dt: float) -> list[Finding]:
        """Positions that follow their rates, but too quickly or too slowly."""
        ratios = {j: ratio for j, ratio in self.ratio.items() if self.cosine[j] > CLOSE}
        if not ratios:
            return []
        findings = []
        common = median(ratios.values())
        limit = COARSE_RATIO if dt > COARSE_SECONDS else STEP_RATIO
        alike = []
        if _off(common, limit):
            alike = [j for j in ratios if not _off(ratios[j] / common, limit)]
        if len(alike) > 0.6 * len(ratios):
            seconds = f", as if a step took {common * dt:.3g} s and not {dt:.3g} s" if dt else ""
            evidence = (
                f"The expert's positions change {common:.2f} times as much in a step as its "
                f"velocities imply{seconds}. This holds for {_listed(self.names, alike)}."
            )
            remedy = (
                "Record at the env's time step and keep every frame, or correct the clip's fps or "
                "the velocities' units."
            )
            findings.append(Finding("time-step", evidence, remedy))
        else:
            common = 1.0
        rescaled = [
            f"{self.names[j]} changes {ratio:.3g} times as fast as {self._rate_name(j)} says"
            for j, ratio in ratios.items()
            if _off(ratio / common, COLUMN_RATIO)
        ]
        if rescaled:
            evidence = f"In the expert's data, {'; '.join(rescaled[:3])}."
            remedy = "One of the two has other units, such as degrees. Convert it."
            findings.append(Finding("rescaled-column", evidence, remedy))
        return findings

    def order_findings(self) -> list[Finding]:
        """Positions that do not follow their rates."""
        names = self.names
        followed = {  # the other column that each of them is most like
            j: int(self.cosines[j].index_fill(0, torch.tensor(j), 0).argmax())
            for j, cosine in self.cosine.items()
            if cosine < LOOSE
        }
        swapped = [j for j in followed if self._is_swapped(j, followed)]
        rest = [j for j in followed if j not in swapped]
        findings = []
        if swapped:
            pairs = [
                f"{names[j]} follows {names[followed[j]]}, not {self._rate_name(j)}"
                for j in swapped
            ]
            evidence = f"In the expert's data, {'; '.join(pairs[:4])}."
            remedy = "Put the columns in the order of the env's observation."
            findings.append(Finding("swapped-columns", evidence, remedy))
        if rest:
            worst = min(rest, key=self.cosine.__getitem__)
            evidence = (
                f"The expert's velocities disagree with its positions in {_listed(names, rest)}: "
                f"the change of {names[worst]} has a correlation of "
                f"{self.cosine[worst]:.2f} with {self._rate_name(worst)}."
            )
            remedy = (
                "Check their signs and order, and that each next state is one step after its state."
            )
            findings.append(Finding("velocities", evidence, remedy))
        return findings

    def _is_swapped(self, j: int, followed: Mapping[int, int]) -> bool:
        """Limbs move alike, so following another's rate means little unless its owner lost it."""
        cosine = float(self.cosines[j, followed[j]])
        owners = [owner for owner, rate in self.rate_of.items() if rate == followed[j]]
        if not owners:
            return cosine > EXACT
        return cosine > CLOSE and any(owner in followed for owner in owners)


def _off(ratio: float, limit: float) -> bool:
    return not 1 / limit < ratio < limit


def _listed(names: Sequence[str], columns: Sequence[int]) -> str:
    listed = ", ".join(names[column] for column in columns[:4])
    if len(columns) > 4:
        listed += f" and {len(columns) - 4} more"
    return listed
