"""Whether a policy depends on the noise that it was trained with."""

from magail.algo.learner import Metrics
from magail.diagnosis.findings import Finding

RETURN_GAP = 0.3  # of the larger return's size
SUCCESS_GAP = 0.3
DISTANCE_GAP = 0.5  # in the expert's standard deviations. The distance must also be double
REMEDY = (
    "Train for longer, or with less noise (--log-std, --std-half-life). To use this model as it "
    "is, sample its actions: pass deterministic=False to load_policy."
)


def needs_noise(criterion: str, deterministic: Metrics, sampled: Metrics) -> Finding | None:
    """A finding if the `deterministic` evaluation is far worse, by the run's `--select`."""
    if criterion == "imitation":
        name = "distance"
    elif criterion == "success":
        name = "success_rate"
    else:
        name = "return"
    if f"Eval/{name}" not in deterministic.keys() & sampled.keys():
        return None
    without = deterministic[f"Eval/{name}"]
    noisy = sampled[f"Eval/{name}"]
    is_far_worse = {
        "distance": without > max(2 * noisy, noisy + DISTANCE_GAP),
        "success_rate": without < noisy - SUCCESS_GAP,
        "return": without < noisy - RETURN_GAP * max(abs(without), abs(noisy)),
    }
    if not is_far_worse[name]:
        return None
    evidence = (
        f"The selected policy depends on its noise. Its {name.replace('_', ' ')} is {noisy:,.2f} "
        f"with sampled actions, but {without:,.2f} with the deterministic ones of eval and export."
    )
    return Finding("needs-noise", evidence, REMEDY)
