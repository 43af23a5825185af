import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from subbasal import InputError
from subbasal.io.neuronj import format_tracings, parse_tracings

IMAGE_SHAPE = (100, 200)
TWO_SEGMENT_TRACING = """// Tracing N7
7
0
0
// a label that looks like a comment
// Segment 1 of Tracing N7
10
20
150
25
// Segment 2 of Tracing N7
160
30
// End"""


def create_file_text(tracing):
    return format_tracings([], IMAGE_SHAPE).replace("// End", tracing)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_parse_tracings_concatenates_segments_as_rows_and_columns(newline):
    text = create_file_text(TWO_SEGMENT_TRACING).replace("\n", newline)
    (tracing,) = parse_tracings(text, IMAGE_SHAPE)
    assert tracing.tolist() == [[20, 10], [25, 150], [30, 160]]


def test_parse_tracings_accepts_version_1_3_and_file_without_tracings():
    legacy_text = create_file_text(TWO_SEGMENT_TRACING).replace(
        "1.4.3\n// Parameters\n0\n", "1.3.0\n// Parameters\n"
    )
    assert len(parse_tracings(legacy_text, IMAGE_SHAPE)) == 1
    assert parse_tracings(format_tracings([], IMAGE_SHAPE), IMAGE_SHAPE) == []


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (create_file_text(TWO_SEGMENT_TRACING)[:-40], "truncated"),
        (create_file_text(TWO_SEGMENT_TRACING.replace("160", "200")), r"\(200, 30\), outside"),
        (create_file_text(TWO_SEGMENT_TRACING.replace("160\n", "")), "damaged"),
        ("x,y\n1,2", "not a NeuronJ"),
    ],
)
def test_parse_tracings_rejects_malformed_file(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_tracings(text, IMAGE_SHAPE)


@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 99), st.integers(0, 199)), min_size=2, max_size=5),
        max_size=4,
    )
)
def test_format_tracings_round_trip_preserves_endpoints(tracings):
    text = format_tracings([np.array(tracing, float) for tracing in tracings], IMAGE_SHAPE)
    parsed_tracings = parse_tracings(text, IMAGE_SHAPE)
    assert [(tuple(tracing[0]), tuple(tracing[-1])) for tracing in parsed_tracings] == [
        (tracing[0], tracing[-1]) for tracing in tracings
    ]


@given(st.integers(0, 420), st.text(max_size=5))
def test_parse_tracings_returns_points_in_bounds_or_raises_on_corrupt_text(offset, inserted_text):
    text = create_file_text(TWO_SEGMENT_TRACING)
    corrupt_text = text[: -offset - 1] + inserted_text + text[len(text) - offset :]
    try:
        tracings = parse_tracings(corrupt_text, IMAGE_SHAPE)
    except InputError:
        tracings = []
    assert all(((tracing >= 0) & (tracing < IMAGE_SHAPE)).all() for tracing in tracings)


def test_format_tracings_declares_bright_neurites():
    assert "// Parameters\n0\n" in format_tracings([], IMAGE_SHAPE)
