from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from magail import InputError, read_demonstrations
from magail.buffers import fit
from magail.buffers.formats.steps import demonstrations
from magail.buffers.formats.table import read_table
from magail.envs import EnvSource

STATES = np.round(np.random.default_rng(0).normal(size=(7, 3)), 4)
EPISODE = [1, 1, 1, 1, 2, 2, 2]


@given(
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    title=st.sampled_from(["", "Trial 3, left leg", "# 2 episodes"]),
    heading=st.sampled_from(["episode", "Episode", "EPISODE ID"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quote=st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(marks, title, heading, end, encoding, quote):
    separator, decimal = marks
    rows = [[heading.replace(separator, "_"), "x", "y", "z"]]
    rows += [
        [str(e), *(str(v).replace(".", decimal) for v in row)]
        for e, row in zip(EPISODE, STATES, strict=True)
    ]
    lines = [
        separator.join(f'"{c}"' if quote and separator != " " else c for c in row) for row in rows
    ]
    Path("t.csv").write_bytes(end.join([title, *lines]).encode(encoding))
    demos = read_demonstrations("t.csv")
    np.testing.assert_allclose(demos.state, STATES[[0, 1, 2, 4, 5]], rtol=1e-6)
    np.testing.assert_allclose(demos.next_state, STATES[[1, 2, 3, 5, 6]], rtol=1e-6)


def test_bare_numbers_are_one_episode():
    np.savetxt("t.csv", STATES, delimiter=",")
    np.save("t.npy", STATES)
    for name in ("t.csv", "t.npy"):
        np.testing.assert_allclose(read_demonstrations(name).next_state, STATES[1:], rtol=1e-6)


def test_numbered_columns_go_by_number_under_a_row_of_units():
    Path("t.csv").write_text("episode,obs_1,obs_10,obs_2\n-,m,m,m\n7,1,3,2\n7,4,6,5\n")
    assert read_demonstrations("t.csv").next_state.tolist() == [[4, 5, 6]]


def test_columns_take_their_roles_from_their_names():
    Path("t.csv").write_text(
        "Time (s),obs_0,obs_1,action_0,Reward\n0,1,2,9,5\n1,3,4,8,6\n0,5,6,7,1\n1,7,8,6,1\n"
    )
    demos = read_demonstrations("t.csv")
    assert demos.state.tolist() == [[1, 2], [5, 6]] and demos.action.tolist() == [[9], [7]]
    assert demos.returns == (11, 2) and "Time (s)" in demos.notes[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x,y,z\n1,2,3\n4,5\n", "2 values on line 3"),
        ("x,y,z\n1,2,3\n4,,6\n", "line 3, column 2: the cell is empty"),
        ("x;y;z\n1;2;3\n4;1.234,5;6\n", "'1.234,5' is not a number"),
        ("1,2,3\n#DIV/0!,5,6\n7,8,9\n", "line 2, column 1: '#DIV/0!'"),
        ("x,y,z\n1,2,3\n4,nan,6\n", "not finite on line 3"),
        ("episode,x,y\n1,1,5,2,5\n1,3,5,4,5\n", "decimal commas"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "decimal commas"),
        ("episode,x\n1,1\n2,1\n1,1\n", "earlier episode on line 4"),
        ('x,y\n0.5,900\n0.25,"1,000"\n', "'1,000' is not a number"),
        ("step,player,x\n0,a,1\n0,b,9\n1,a,2\n1,b,8\n", "several rows for one step"),
        ("Dear reader,\nthis is no table.\n", "no table of numbers"),
    ],
)
def test_an_unclear_table_names_its_fault(content, words):
    Path("t.csv").write_text(content)
    with pytest.raises(InputError, match=words):
        read_demonstrations("t.csv")


def table(header, cells=lambda row, episode, step: row, separator=","):
    steps = [0, 1, 2, 3, 0, 1, 2]
    rows = map(cells, STATES.tolist(), EPISODE, steps)
    Path("t.csv").write_text("\n".join([header, *(separator.join(map(str, row)) for row in rows)]))
    return read_demonstrations("t.csv")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("1,2,3", lambda row, *_: row),
        ("0,1,2", lambda row, *_: row),
        (",0,1,2", lambda row, episode, step: [4 * episode + step, *row]),
        ("obs[1],obs[10],obs[2]", lambda row, *_: [row[0], row[2], row[1]]),
        ("s(1),s(10),s(2)", lambda row, *_: [row[0], row[2], row[1]]),
        ("q1 (m),q10 (m),q2 (m)", lambda row, *_: [row[0], row[2], row[1]]),
        ("q10,q2,height", lambda row, *_: [row[1], row[0], row[2]]),
        ("x,y,z\n-,-,-", lambda row, *_: row),
        ('x,"y\n(m)",z,note', lambda row, *_: [*row, '"two\nlines"']),
        ("x,y,z,size", lambda row, *_: [*row, 'about 5"']),
        ("2024\nx,y,z", lambda row, *_: row),
        ("cart data\nrun one\np,q,r", lambda row, *_: row),
        ("PK_id,x,y,z", lambda row, episode, step: [4 * episode + step, *row]),
        (
            "env,policy,x,y,z,note",
            lambda row, _, step: ["Hopper-v5", "sac", *row, "ok" * (step % 2)],
        ),
        ("time,x,y,z", lambda row, episode, step: [f"2024-05-01T10:0{episode}:0{step}", *row]),
    ],
)
def test_headers_and_text_are_never_taken_for_states(header, cells):
    demos = table(header, cells)
    np.testing.assert_allclose(demos.state, STATES[:-1], rtol=1e-6)


def test_two_numbered_columns_have_a_header_too():
    assert len(table("0,1", lambda row, *_: row[:2])) == 6


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ('"episode" "x" "y" "action"', ""),
        ('"episode" "x" "y" "action"', '"7"'),
        ("# episode,x,y,action", ""),
        ("episode x y action_left_knee", ""),
    ],
)
def test_a_header_as_r_and_numpy_write_it_gives_the_roles(header, name):
    demos = table(header, lambda row, episode, _: [name, episode, *row], " ")
    np.testing.assert_allclose(demos.action[:, 0], STATES[[0, 1, 2, 4, 5], 2], rtol=1e-6)
    assert demos.width == 2


def test_only_an_episodes_last_step_may_lack_its_action():
    def cells(row, episode, step):
        return [episode, *row[:2], *(["", ""] if (episode, step) in empty else [row[2], 1])]

    empty = [(1, 3), (2, 2)]
    assert table("episode,x,y,action,reward", cells).returns == (3, 2)
    empty = [(1, 1)]
    with pytest.raises(InputError, match="line 3, column 4: the cell is empty"):
        table("episode,x,y,action,reward", cells)


@pytest.mark.parametrize("form", ["{} m", "({})", "tensor({})", "np.float32({})", "[{} 0.5]"])
def test_a_column_of_numbers_with_units_or_brackets_is_refused_and_not_dropped(form):
    with pytest.raises(InputError, match="is not a number"):
        table("x,y,z", lambda row, *_: [*row[:2], form.format(row[2])])


def written(text):
    Path("t.csv").write_text(text, encoding="utf-8")
    return read_table(Path("t.csv"))


@pytest.mark.parametrize(
    ("heading", "name", "unit"),
    [
        ("x (ft)", "x", "ft"),
        ("X [cm]", "X", "cm"),
        ("x/m", "x", "m"),
        ("timestamp_ms", "timestamp", "ms"),
        ("timeMs", "time", "Ms"),
        ("knee (deg/s)", "knee", "deg/s"),
        ("x_min", "x_min", ""),
        ("left_foot", "left_foot", ""),
        ("obs[1]", "obs[1]", ""),
        ("Loss/actor", "Loss/actor", ""),
    ],
)
def test_a_heading_gives_a_name_and_a_unit(heading, name, unit):
    column = written(f"{heading},other\n1.5,2\n2.5,3\n").columns[0]
    assert (column.name, column.unit) == (name, unit)


@pytest.mark.parametrize(
    "top",
    [
        "x (cm),y (cm)",
        "x,y\ncm,cm",
        "x,y\n[cm],[cm]",
        "# x/cm y/cm",
        "# units: cm\nx,y",
        "#X,Y: the agent's coordinates (in cm)\n#X,Y",
    ],
)
def test_a_unit_counts_wherever_it_is_stated(top):
    x, y = written(f"{top}\n150,20\n250,30\n").columns
    assert (x.key, y.key) == ("x", "y")
    assert x.numbers_in("m").tolist() == [1.5, 2.5]


def test_a_title_is_not_searched_for_units():
    assert written("People in yard\nx,y\n1.5,2\n2,3\n").columns[0].numbers_in("m")[0] == 1.5


@pytest.mark.parametrize("top", ["x (cubit),y", "# unit: cubit\nx,y"])
def test_an_unknown_unit_is_refused_by_name(top):
    with pytest.raises(InputError, match="'cubit', which is no unit of length"):
        written(f"{top}\n1.5,2\n2.5,3\n").columns[0].numbers_in("m")


@pytest.mark.parametrize(
    ("top", "clock", "rate"),
    [
        ("time,x", lambda row: f"{row / 60:.3f}", 60),
        ("time,x", lambda row: f"{row / 29.97:.6f}", pytest.approx(29.97, abs=1e-4)),
        ("time (ms),x", lambda row: 20 * row, 50),
        ("timestamp_ns,x", lambda row: 1_700_000_000 * 10**9 + row * 10**7, 100),
        ("time,x", lambda row: f"2024-05-01T10:00:{row / 4:05.2f}", 4),
        ("# framerate: 25 fps\nframe,x", lambda row: 5 * row, 5),
        ("Sample rate (Hz),120\nq,x", lambda row: 0.5, 120),
        ("time,x", lambda row: row, None),
        ("frame,x", lambda row: row, None),
    ],
)
def test_the_clock_gives_the_frame_rate(top, clock, rate):
    table = written("\n".join([top, *(f"{clock(row)},0.5" for row in range(90))]))
    assert table.frame_rate() == rate and table.is_even()


def test_a_clock_with_a_gap_is_not_even_and_the_pair_across_it_is_dropped():
    rows = [row for row in range(40) if row != 20]
    table = written("\n".join(["time,x", *(f"{row / 50},{row}" for row in rows)]))
    assert not table.is_even() and table.frame_rate() == pytest.approx(50)
    demos = read_demonstrations("t.csv")
    assert (demos.next_state - demos.state).unique().tolist() == [1]
    assert (len(demos), demos.dt) == (37, 0.02)


def test_a_column_that_is_not_used_may_hold_anything():
    table = written(f"step,x,y,note\n0,1,2,\n,3,4,{'a' * 2000}\n2,5,6,slow, then fast\nn/a,7,8\n")
    assert demonstrations(table).next_state.tolist() == [[3, 4], [5, 6], [7, 8]]


@pytest.mark.parametrize("label", ["Jos\xe9", "\u884c\u4eba", "\u0445\u043e\u0434"])
def test_a_table_in_utf8_is_read_whatever_its_length(label):
    for padding in range(8):
        rows = "".join(f"{row}.5,{label}\n" for row in range(500))
        table = written(f"x,who{'_' * padding}\n{rows}")
        assert table.columns[1].labels()[1] == [label]
        assert len(read_demonstrations("t.csv")) == 499


def test_ids_are_told_apart_as_numbers_or_as_text():
    ids = ["10", "P1", "2.0", "2", "12345678901234567890", "12345678901234567891"]
    indices, names = written("id,x\n" + "".join(f"{one},0.5\n" for one in ids)).columns[0].labels()
    assert [names[index] for index in indices] == ["10", "P1", "2", "2", *ids[4:]]


@pytest.mark.parametrize("role", ["agent", "scene"])
def test_no_pair_leads_from_one_agent_or_scene_to_another(role):
    rows = ["a,1", "b,10", "A,2", "b,20"] if role == "agent" else ["1,1", "1,2", "2,10", "2,20"]
    demos = demonstrations(written("\n".join([f"{role},x", *rows])))
    assert (demos.state.tolist(), demos.next_state.tolist()) == ([[1], [10]], [[2], [20]])


def test_units_are_converted_for_an_env_whose_own_are_known():
    spec = EnvSource("Pendulum").spec
    rows = "\n0,1,0,180\n0.05,1,0,90\n"
    demos = fit(demonstrations(written(f"time,cos(theta),sin (theta),speed (deg/s){rows}")), spec)
    assert demos.state[0].tolist() == pytest.approx([1, 0, np.pi])
    with pytest.raises(InputError, match="speed is in 'knots'"):
        fit(demonstrations(written(f"time,cos,sin,speed (knots){rows}")), spec)
    with pytest.raises(InputError, match="time step of 5e-05 s"):
        fit(demonstrations(written(f"time (ms),cos,sin,speed{rows}")), spec)


def test_rows_are_counted_before_any_is_parsed():
    Path("t.csv").write_text("Title\nx,y\n1,2\n\n# remark\n3,4\n,\n5,6,7,8\n")
    with pytest.raises(InputError, match="has 3 rows, past the limit of 2"):
        read_table(Path("t.csv"), most_rows=2)
    with pytest.raises(InputError, match="4 values on line 8"):
        read_table(Path("t.csv"), most_rows=3)


@pytest.mark.parametrize("flags", [("0", "0", "1"), ("0", "1", ""), ("0", "1", "1")])
def test_done_may_stand_on_the_last_step_or_on_the_final_state(flags):
    rows = ["episode,x,reward,done"]
    for episode, start in enumerate((0, 10)):
        for step, reward in enumerate(("1", "2", "")):
            rows.append(f"{episode},{start + step},{reward},{flags[step]}")
    Path("trips.csv").write_text("\n".join(rows))
    demos = read_demonstrations("trips.csv")
    assert demos.next_state[:, 0].tolist() == [1, 2, 11, 12]
    assert demos.terminated.tolist() == [False, True, False, True]
    assert demos.returns == (3, 3)
