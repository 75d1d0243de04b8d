from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from magail import InputError, read_demonstrations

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
        ("Dear reader,\nthis is no table.\n", "no table of numbers"),
    ],
)
def test_an_unclear_table_names_its_fault(content, words):
    Path("t.csv").write_text(content)
    with pytest.raises(InputError, match=words):
        read_demonstrations("t.csv")
