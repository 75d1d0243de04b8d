"""Notes that repeat a sentence are folded into a table, and lose nothing."""

from magail.base.notes import note_lines


def test_gains_become_one_table_with_a_column_for_each_number_that_varies():
    notes = [
        "g1.xml: chose stiffness 52.11, damping 3 and limit inf for hip_1, hip_2.",
        "g1.xml: a URDF has no time step, so it is 0.005 s.",
        "g1.xml: chose stiffness 1e-05, damping 3 and limit 5 for knee.",
    ]
    assert note_lines(notes) == [
        "note: g1.xml: chose stiffness N, damping 3 and limit N for those below. "
        "The table gives each N.",
        "  stiffness  limit  for",
        "  52.11      inf    hip_1, hip_2",
        "  1e-05      5      knee",
        "note: g1.xml: a URDF has no time step, so it is 0.005 s.",
    ]


def test_the_same_note_on_many_files_is_said_once():
    notes = [f"clip {index}.bvh: dropped {index + 1} opening frames." for index in range(4)]
    assert note_lines(notes, most_rows=2) == [
        "note: in each of these: dropped N opening frames. The table gives each N.",
        "  in          dropped",
        "  clip 0.bvh  1",
        "  clip 1.bvh  2",
        "  and 2 more, which --dry-run lists",
    ]


def test_different_notes_stay_as_they_are_and_equal_ones_are_said_once():
    notes = ["joint2 is stuck.", "joint3 is stuck.", "", "a: b\nc"]
    assert note_lines(notes + notes) == [f"note: {note}" for note in notes]
