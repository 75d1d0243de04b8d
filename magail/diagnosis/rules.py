"""Reading a run's log for the ways in which adversarial imitation fails.

Each rule needs evidence over many updates, and a policy that is not yet doing well: a healthy run
also has an accurate discriminator, little noise and long plateaus, but at its end.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from statistics import fmean

from magail.algo.learner import Metrics
from magail.diagnosis.findings import Finding

SHORT = 20  # updates, for what never happens in a healthy run
LONG = 80  # updates, for a standstill
MEMORY = 240  # updates over which progress is looked for, as a healthy run pauses for 100
ACCURATE = 0.95
FAR = 1.0  # `Check/distance`, in the expert's standard deviations
PROGRESS = 0.07  # the relative gain, from one half of a window to the next, that counts as learning
SMALL = 0.2  # gains count against this at least: from nothing to twice nothing is no progress
FLAT = 0.003  # standard deviation of the imitation reward over a rollout
STILL = 0.25  # of the expert's speed
COLLAPSED = 0.03  # of actions scaled to [-1, 1]
GAP = 0.5  # of the return on fast physics
EVALUATIONS = 3  # in a row, that must show such a gap

Verdict = tuple[str, str] | None  # the evidence and the remedy, if a rule finds its fault


class Diagnosis:
    """Give it each row of the log. It reports each kind of fault once.

    Args:
        ending_is_falling: Whether an episode that terminates has failed.
        known: The kinds that have been reported already.
    """

    def __init__(self, ending_is_falling: bool, known: Iterable[str] = ()) -> None:
        self.ending_is_falling = ending_is_falling
        self.known = set(known)
        self.rows: deque[Metrics] = deque(maxlen=MEMORY)
        self.evaluations: deque[Metrics] = deque(maxlen=EVALUATIONS)

    def remember(self, row: Metrics) -> None:
        """Take a row without judging it, as from the log of a run that is resumed."""
        self.rows.append(row)
        if "Eval/return" in row:
            self.evaluations.append(row)

    def observe(self, row: Metrics) -> list[Finding]:
        """Take the newest row, and return the faults that now show."""
        self.remember(row)
        rules: dict[str, Callable[[], Verdict]] = {
            "flat-reward": self._flat_reward,
            "falling-pays": self._falling_pays,
            "collapsed-deviation": self._collapsed_std,
            "standing-still": self._standing_still,
            "discriminator-wins": self._discriminator_wins,
            "physics-gap": self._physics_gap,
        }
        findings = []
        for kind, rule in rules.items():
            verdict = None if kind in self.known else rule()
            if verdict:
                findings.append(Finding(kind, *verdict, int(row["steps"])))
                self.known.add(kind)
        return findings

    def _values(self, key: str, window: int) -> list[float]:
        """Nothing until the log is as long as the window."""
        if len(self.rows) < window:
            return []
        return [row[key] for row in list(self.rows)[-window:] if key in row]

    def _mean(self, key: str, window: int) -> float:
        """NaN, for which no comparison holds, if there is no value."""
        return fmean(self._values(key, window) or [math.nan])

    def _gain(self, key: str, window: int) -> float:
        """The relative change from the first half of the window to the second."""
        values = self._values(key, window)
        half = len(values) // 2
        if half == 0:
            return 0.0
        before = fmean(values[:half])
        after = fmean(values[-half:])
        return (after - before) / max(abs(before), SMALL)

    def _falls(self, window: int) -> bool:
        return self.ending_is_falling and self._mean("Episode/terminated", window) > 0.8

    def _struggles(self, window: int) -> bool:
        return self._falls(window) or self._mean("Check/distance", window) > FAR

    def _improves(self, window: int) -> bool:
        longer = self._gain("Episode/length", window)
        gains = [
            -self._gain("Check/distance", window),
            self._gain("Reward/rewards_i", window),
            longer if self.ending_is_falling else -longer,
        ]
        return max(gains) > PROGRESS

    def _flat_reward(self) -> Verdict:
        stds = self._values("Reward/rewards_i_std", SHORT)
        if not (stds and max(stds) < FLAT and self._struggles(SHORT)):
            return None
        reward = self._mean("Reward/rewards_i", SHORT)
        evidence = (
            f"For {SHORT} updates the imitation reward has been {reward:.3f} "
            f"on every step, to within {max(stds):.1g}, so it tells the policy nothing."
        )
        if reward < 0.1 and self._mean("Acc/acc_pi", SHORT) > 0.9:
            remedy = "The discriminator is too sure: raise --disc-grad-penalty, or lower --lr-disc."
        else:
            remedy = (
                "The discriminator learns nothing: raise --lr-disc, or lower --disc-grad-penalty, "
                "--disc-logit-reg and --disc-weight-decay."
            )
        return evidence, remedy

    def _falling_pays(self) -> Verdict:
        window = LONG // 2
        gains = self._values("Check/ending_gain", window)
        if not (gains and min(gains) > 0 and self._falls(window)):
            return None
        if self._gain("Episode/length", window) > 0:
            return None
        return (
            f"A fall is worth {fmean(gains):.3g} more than going on at the mean reward, and "
            f"episodes have shrunk to {self._mean('Episode/length', window // 2):.0f} steps.",
            "Make falling cost more: --absorbing, or for ICCGAN a lower --terminate-reward.",
        )

    def _collapsed_std(self) -> Verdict:
        stds = self._values("Policy/std", SHORT)
        if not (stds and max(stds) < COLLAPSED and self._struggles(SHORT)):
            return None
        return (
            f"The policy's deviation is down to {stds[-1]:.2g} before it has learned, so it "
            "no longer explores.",
            "Raise --log-std or --entropy-coef, and lengthen --std-half-life.",
        )

    def _standing_still(self) -> Verdict:
        ratios = self._values("Check/speed_ratio", LONG)
        if not (ratios and max(ratios[len(ratios) // 2 :]) < STILL) or self._falls(LONG // 2):
            return None
        if self._gain("Check/speed_ratio", LONG) > 2 * PROGRESS:
            return None
        return (
            f"The policy stays up but stands still: for {LONG} updates it has moved at "
            f"{fmean(ratios):.0%} of the expert's speed.",
            "Raise --imitation-weight against --task-weight, or stop paying for mere survival with "
            "--absorbing. A batched env can also start in motion, with --expert-start-prob 0.5.",
        )

    def _discriminator_wins(self) -> Verdict:
        accuracy = (self._mean("Acc/acc_pi", LONG) + self._mean("Acc/acc_exp", LONG)) / 2
        if not (accuracy > ACCURATE and self._struggles(LONG)) or self._improves(len(self.rows)):
            return None
        return (
            f"For {LONG} updates the discriminator has been {accuracy:.1%} accurate, and the "
            "policy has not improved: its distance from the expert stays at "
            f"{self._mean('Check/distance', LONG):.2f}.",
            "Raise --disc-grad-penalty, lower --lr-disc or --epoch-disc, and see that the features "
            "below are ones that a policy can match.",
        )

    def _physics_gap(self) -> Verdict:
        pairs = [(r.get("Check/fast_return", math.nan), r["Eval/return"]) for r in self.evaluations]
        if len(pairs) < EVALUATIONS:
            return None
        if not all(fast > 0 and exact < GAP * fast for fast, exact in pairs):
            return None
        gaps = [fast - exact for fast, exact in pairs]
        if gaps[-1] < gaps[0]:
            return None
        return (
            f"The policy earns {pairs[-1][0]:,.0f} on the physics that it trains in and "
            f"{pairs[-1][1]:,.0f} on exact physics. In three evaluations the gap has widened from "
            f"{gaps[0]:,.0f} to {gaps[-1]:,.0f}.",
            "Continue with --resume --physics exact, or train with more noise (--log-std).",
        )
