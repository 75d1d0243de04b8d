"""The check before training: could the simulator have produced the expert's data?

If it could not, the discriminator wins on that difference, whatever the policy does.
"""

import contextlib
from typing import cast

import torch
from gymnasium import spaces
from torch import Tensor

from magail.buffers.transitions import Expert, Transitions
from magail.diagnosis.check_velocities import CLOSE, Rates, check_rates, discover
from magail.diagnosis.findings import Finding
from magail.envs.body.kinematics import SLIDE, quat_columns, rotation
from magail.envs.columns import column_names, rate_columns
from magail.envs.features.layout import QVEL_ANGULAR, STATE_QUAT, qpos_of
from magail.envs.protocol import BatchedEnv, Masking
from magail.envs.source import EnvSource

SAMPLES = 2048  # of the expert's steps
REPLAYED = 128  # of those, that the simulator is put into
EXPLORED = 256  # steps of random actions
NEEDS_ABSORBING = "needs-absorbing"
WIDEST = 1000  # columns among which rates are looked for, as every pair is tried
PAST_LIMIT = 0.75  # radians: MuJoCo's limits are soft, and a strong expert leans on them
UNDER_FLOOR = 0.1  # metres
OUT_OF_SCALE = 30  # times the largest value that the env itself reaches
UNEXPLAINED = 0.6  # of a column's change in a step, when the expert's action is played
FEWEST_STEPS = 20  # of the env's own, from which anything is concluded
STANDARDISED = 0.15  # how far from 0 and 1 the means and standard deviations of such data lie
# Correlations of a column with its next value: above the first it is smooth, and below the second
# it is not.
SMOOTH = 0.9
UNRELATED = 0.3
JUMP = 3  # times the env's own change in a step


def check_expert(
    source: EnvSource, expert: Expert, holds_joints_still: bool = False
) -> list[Finding]:
    """Run the parts that the env allows. It draws on no random numbers but its own.

    Args:
        holds_joints_still: Whether a servo can hold a joint that the expert never moves.
    """
    spec = source.spec
    generator = torch.Generator().manual_seed(0)
    steps = expert.sample(SAMPLES, generator)
    if not spec.settable:
        with contextlib.closing(source.batched(1, physics="exact", threads=1)) as env:
            own = _explore(env, generator)
        with source.plain() as plain:
            box = cast(spaces.Box, spaces.flatten_space(plain.observation_space))
        return check_by_play(source, expert, own, box)

    names = column_names(source)
    known = Rates({column: (rate, spec.dt) for column, rate in rate_columns(source).items()})
    with contextlib.closing(source.batched(REPLAYED, physics="exact", threads=1)) as env:
        own = _explore(env, generator)
        findings = _check_poses(source, env, steps, names)
        if source.body:  # a clipped velocity is not the rate, nor a state to start from
            steps = _unclipped(steps, source.body.velocity_clip)
        findings += _check_constants(steps, own, names, known if holds_joints_still else None)
        if source.rig:
            findings += _check_angular_velocity(source, steps)
        findings += check_rates(steps, known, names, spec.dt)
        if steps.action is not None and not findings:
            findings += _check_dynamics(env, steps, names)
    return findings


def check_by_play(
    source: EnvSource, expert: Expert, own: Transitions, box: spaces.Box
) -> list[Finding]:
    """For an env that cannot be put into a state: by its `own` random steps, and its flat `box`."""
    steps = expert.sample(SAMPLES, torch.Generator().manual_seed(0))
    names = column_names(source)
    findings = _check_range(source, steps, own, names, box)
    findings += _check_constants(steps, own, names)
    if len(own) <= FEWEST_STEPS:
        return findings
    if len(names) < WIDEST:
        findings += check_rates(steps, discover(own), names, source.spec.dt)
    return findings or _check_standardised(steps, own) or _check_continuity(steps, own, names)


def check_endings(terminating_share: float) -> list[Finding]:
    """For a method that could have absorbing states, and has not."""
    if terminating_share < 1:
        return []
    evidence = (
        "Every demonstration ends by terminating, as on reaching a goal. The imitation "
        "reward pays for each step, so the policy would learn to put that off."
    )
    return [Finding(NEEDS_ABSORBING, evidence, "Train with --absorbing.")]


def _unclipped(steps: Transitions, clip: float) -> Transitions:
    within = torch.cat([steps.state, steps.next_state], dim=1).abs().amax(dim=1) != clip
    return steps[within] if within.sum() >= REPLAYED else steps


def _explore(env: BatchedEnv, generator: torch.Generator) -> Transitions:
    """The env's own steps under random actions, as an untrained policy takes them."""
    rows = []
    _, state = env.reset(torch.ones(env.num_envs, dtype=torch.bool))
    for _ in range(max(EXPLORED // env.num_envs, 4)):
        step = env.step(_random_actions(env, generator))
        rows.append(torch.stack([state, step.next_state])[:, ~step.diverged])
        _, state = env.reset(step.terminated | step.truncated | step.diverged)
    return Transitions(*torch.cat(rows, dim=1))


def _random_actions(env: BatchedEnv, generator: torch.Generator) -> Tensor:
    spec = env.spec
    uniform = torch.rand(env.num_envs, spec.action_dim, generator=generator)
    legal = env.legal_actions() if isinstance(env, Masking) else None
    if legal is not None:
        columns = legal.float().split(spec.choices, dim=1)
        return torch.cat([one.multinomial(1, generator=generator) for one in columns], dim=1)
    if spec.discrete:
        return (uniform * torch.tensor(spec.choices)).floor()
    low = torch.tensor(spec.action_low)
    high = torch.tensor(spec.action_high)
    bounded = high - low < 1e30
    return torch.where(bounded, low.lerp(high, uniform), 2 * uniform - 1).clamp(low, high)


def _check_poses(
    source: EnvSource, env: BatchedEnv, steps: Transitions, names: list[str]
) -> list[Finding]:
    unreachable = _check_reachable(source, env, steps.state[:REPLAYED], names)
    findings = unreachable + _check_joint_limits(source, steps.state, names)
    if not unreachable:
        findings += _check_floor(source, steps.state[:REPLAYED], names)
    return findings + _check_upright(source, steps.state, names)


def _excluded_columns(source: EnvSource) -> int:
    """How many of the root's leading `qpos` a state leaves out."""
    return int(source.model.nq - source.spec.position_dim)


def _check_reachable(
    source: EnvSource, env: BatchedEnv, state: Tensor, names: list[str]
) -> list[Finding]:
    _, yielded = env.reset(torch.ones(REPLAYED, dtype=torch.bool), state)
    for in_qpos in quat_columns(source.model):
        start = in_qpos - _excluded_columns(source)
        quat = yielded[:, start : start + 4]
        quat /= quat.norm(dim=1, keepdim=True).clamp(min=1e-9)  # as the first step would
    share, column = (~torch.isclose(yielded, state, 0.02, 0.02)).float().mean(dim=0).max(dim=0)
    if share <= 0.1:
        return []
    worst = (yielded - state)[:, column].abs().argmax()
    evidence = (
        f"Put into the expert's states, the simulator yields another {names[column]} in "
        f"{share:.0%} of them, such as {yielded[worst, column]:.3g} for "
        f"{state[worst, column]:.3g}."
    )
    remedy = "Check that the data is the env's own observation, neither normalised nor reordered."
    return [Finding("unreachable-state", evidence, remedy)]


def _check_joint_limits(source: EnvSource, state: Tensor, names: list[str]) -> list[Finding]:
    model = source.model
    beyond = []
    for joint in range(model.njnt):
        column = model.jnt_qposadr[joint] - _excluded_columns(source)
        if column < 0 or not model.jnt_limited[joint] or model.jnt_type[joint] < SLIDE:
            continue
        low, high = model.jnt_range[joint]
        values = state[:, column]
        past = (values - values.clamp(low, high)).abs()
        if (past > PAST_LIMIT).float().mean() > 0.1:
            worst = values[past.argmax()]
            beyond.append(f"{names[column]} reaches {worst:.3g}, outside {low:.2f} to {high:.2f}")
    if not beyond:
        return []
    remedy = "Check the joints' order and signs, and that angles are in radians."
    return [Finding("joint-limits", f"In the expert's data, {'; '.join(beyond[:4])}.", remedy)]


def _check_floor(source: EnvSource, state: Tensor, names: list[str]) -> list[Finding]:
    if source.rig is None:
        return []
    qpos = qpos_of(state.double(), source.spec.position_dim)
    lowest = float(source.rig.lowest(qpos).quantile(0.2))
    if -UNDER_FLOOR <= lowest <= 3 * UNDER_FLOOR:
        return []
    side = "above" if lowest > 0 else "under"
    evidence = f"In the expert's states the body is {abs(lowest):.2f} m {side} the floor."
    remedy = f"Check {names[0]}, and that the root's orientation is w, x, y, z."
    return [Finding("floor", evidence, remedy)]


def _check_upright(source: EnvSource, state: Tensor, names: list[str]) -> list[Finding]:
    if source.body is None:
        return []
    full = torch.nn.functional.pad(state, (_excluded_columns(source), 0))
    qpos, qvel = full.tensor_split([source.model.nq], dim=1)
    fallen = float((~source.body.healthy(qpos, qvel)).float().mean())
    if fallen <= 0.3:
        return []
    evidence = (
        f"{fallen:.0%} of the expert's states count as a fall in {source.name}, with a "
        f"mean {names[0]} of {state[:, 0].mean():.2f}."
    )
    remedy = "Check that the data is from this env and in its units."
    return [Finding("expert-falls", evidence, remedy)]


def _check_angular_velocity(source: EnvSource, steps: Transitions) -> list[Finding]:
    """The root's orientation must turn as its angular velocity says."""
    change = rotation(steps.state[:, STATE_QUAT]).mT @ rotation(steps.next_state[:, STATE_QUAT])
    turned = (change - change.mT)[:, [2, 0, 1], [1, 2, 0]].nan_to_num()
    velocities = (steps.state + steps.next_state)[:, source.spec.position_dim :]
    angular_velocity = velocities[:, QVEL_ANGULAR]
    cosine = float(torch.cosine_similarity(turned.flatten(), angular_velocity.flatten(), dim=0))
    if cosine > CLOSE or turned.abs().mean() < 1e-4:
        return []
    evidence = (
        "The expert's root orientation does not turn as its root spin says: "
        f"the correlation is {cosine:.2f}."
    )
    remedy = "The orientation must be w, x, y, z, and the spin in the root's own frame."
    return [Finding("root-spin", evidence, remedy)]


def _check_range(
    source: EnvSource, steps: Transitions, own: Transitions, names: list[str], box: spaces.Box
) -> list[Finding]:
    state = steps.state
    low = torch.tensor(box.low[: state.shape[1]]).float()
    high = torch.tensor(box.high[: state.shape[1]]).float()
    slack = 0.05 * (high - low).nan_to_num(posinf=0.0) + 1e-4
    past = (state - state.clamp(low, high)).abs() > slack
    if len(own):  # only a column that the expert never brings near the env's own values
        reach = own.next_state.abs().amax(dim=0)
        past |= state.abs().quantile(0.02, dim=0) > OUT_OF_SCALE * reach.clamp(min=1)
    columns = (past.float().mean(dim=0) > 0.05).nonzero()[:, 0].tolist()
    if not columns:
        return []
    least, most = state.aminmax(dim=0)
    found = [f"{names[j]} spans {least[j]:.3g} to {most[j]:.3g}" for j in columns]
    evidence = f"The expert's {'; '.join(found[:4])}, which {source.name} does not reach."
    remedy = "Check the columns' order and units, and that the data is not normalised."
    return [Finding("out-of-range", evidence, remedy)]


def _check_standardised(steps: Transitions, own: Transitions) -> list[Finding]:
    """As by `VecNormalize`. Two columns could look so by chance, and an env may do it itself."""
    std, mean = torch.std_mean(steps.state, dim=0)
    varies = std > 0
    offsets = torch.maximum(mean.abs(), (std - 1).abs())[varies]
    if len(offsets) < 3 or offsets.max() > STANDARDISED:
        return []
    own_std = own.state.std(dim=0)[varies]
    if own_std.min() > 1 / 3 and own_std.max() < 3:
        return []
    evidence = (
        "Each column of the expert's states has a mean near 0 and a standard deviation near 1, "
        f"where the env's own have {own_std.min():.2g} to {own_std.max():.2g}."
    )
    remedy = "Record the observations before they are normalised."
    return [Finding("normalised", evidence, remedy)]


def _check_continuity(steps: Transitions, own: Transitions, names: list[str]) -> list[Finding]:
    """Columns that change smoothly in the env. An expert may hold one still, but for a jitter."""
    smooth = _step_correlation(own) > SMOOTH
    own_change = (own.next_state - own.state).abs().mean(dim=0)
    leaps = _typical(steps.next_state - steps.state) > JUMP * own_change
    columns = (smooth & leaps & (_step_correlation(steps) < UNRELATED)).nonzero()[:, 0].tolist()
    if 2 * len(columns) <= smooth.sum():
        return []
    evidence = (
        f"The env changes {', '.join(names[j] for j in columns[:4])} little in a step, but in "
        "the expert's data each next value has nothing to do with the last."
    )
    remedy = "Check that the rows are in the order of time, and are of this env."
    return [Finding("discontinuous", evidence, remedy)]


def _step_correlation(steps: Transitions) -> Tensor:
    """Of each column with its next value. It is 0 for a constant one."""
    state = steps.state - steps.state.mean(dim=0)
    next_state = steps.next_state - steps.next_state.mean(dim=0)
    return torch.cosine_similarity(state, next_state, dim=0)


def _check_constants(
    steps: Transitions, own: Transitions, names: list[str], servos: Rates | None = None
) -> list[Finding]:
    """Columns that never change for the expert. The joints of `servos` may stand still."""
    both = torch.cat([steps.state, steps.next_state])
    value = both[0]
    constant = both.amax(dim=0) - both.amin(dim=0) < 1e-7
    differs = ((own.next_state - value).abs() > 1e-5).float().mean(dim=0) > 0.5
    if servos:
        for angle, (speed, _) in servos.columns.items():
            if constant[angle] and constant[speed] and value[speed].abs() < 1e-6:
                differs[[angle, speed]] = False
    found = [
        f"{names[j]} is always {value[j]:.3g} for the expert, and {own.next_state[:, j].min():.3g} "
        f"to {own.next_state[:, j].max():.3g} for a policy"
        for j in (constant & differs).nonzero()[:, 0].tolist()
    ]
    if not found:
        return []
    evidence = f"{'; '.join(found[:3])}."
    if len(found) > 3:
        evidence += f" So it is for {len(found) - 3} more."
    remedy = "That alone tells them apart. Record the column, or wrap the env to leave it out."
    return [Finding("constant-feature", evidence, remedy)]


def _check_dynamics(env: BatchedEnv, steps: Transitions, names: list[str]) -> list[Finding]:
    """Play the expert's actions from its states."""
    steps = steps[:REPLAYED]
    assert steps.action is not None
    env.reset(torch.ones(REPLAYED, dtype=torch.bool), steps.state)
    reached = env.step(steps.action).next_state
    change = _typical(steps.next_state - steps.state).clamp(min=1e-6)
    unexplained = _typical(reached - steps.next_state) / change
    worst = unexplained.argsort(descending=True)[: (unexplained > UNEXPLAINED).sum()].tolist()
    if not worst:
        return []
    evidence = (
        "The expert's actions do not lead to its next states: the simulator misses "
        f"{', '.join(names[j] for j in worst[:3])} by up to "
        f"{unexplained[worst[0]]:.1f} times a step's change."
    )
    remedy = (
        "Check the actions' order, their units (--expert-actions) and that each is beside the "
        "state that it was taken in. Or use --algo magail, which needs none."
    )
    return [Finding("dynamics", evidence, remedy)]


def _typical(values: Tensor) -> Tensor:
    return values.abs().nan_to_num(torch.inf).median(dim=0).values
