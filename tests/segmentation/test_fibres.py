import numpy as np
import pytest

from subbasal.segmentation.fibres import bridge_gaps, remove_fragments


def parse_labels(text):
    """Return the labels and the candidate mask of rows such as "11??1", where ? is a candidate."""
    characters = np.array([list(row) for row in text.split()])
    return np.where(characters == "?", "0", characters).astype(np.uint8), characters != "0"


BRIDGE_CASES = {
    "short gap": ("11???11", "1111111"),
    "gap of one pixel": ("11?11", "11111"),
    "diagonal gap": ("1000 0?00 00?0 0001", "1000 0100 0010 0001"),
    "gap in a loop": ("11??11 100001 111111", "111111 100001 111111"),
    "long gap": ("1??????1", "10000001"),
    "interrupted gap": ("11?0?11", "1100011"),
    "spur": ("111??0", "111000"),
    "gap to a cell": ("11??33", "110033"),
    "no nerve": ("0??0", "0000"),
    "empty": ("000", "000"),
}


@pytest.mark.parametrize(("before", "after"), BRIDGE_CASES.values(), ids=BRIDGE_CASES)
def test_bridge_gaps_joins_only_nearby_nerves(before, after):
    assert bridge_gaps(*parse_labels(before), 5).tolist() == parse_labels(after)[0].tolist()


FRAGMENT_CASES = {
    "short fragment": ("111011111", "000011111"),
    "fibre under a cell": ("113311", "113311"),
    "stub on a cell": ("1330", "0330"),
    "stub on a neuroma": ("1220", "1220"),
    "diagonal fibre": ("1000 0100 0010 0001", "1000 0100 0010 0001"),
    "empty": ("000", "000"),
}


@pytest.mark.parametrize(("before", "after"), FRAGMENT_CASES.values(), ids=FRAGMENT_CASES)
def test_remove_fragments_removes_only_short_isolated_nerves(before, after):
    assert remove_fragments(parse_labels(before)[0], 5).tolist() == parse_labels(after)[0].tolist()
