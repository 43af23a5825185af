import numpy as np
import pytest

from subbasal.models.model_card import PostprocessingConfig
from subbasal.segmentation.postprocessing import resolve_objects

CONFIG = PostprocessingConfig(smallest_nerve=3, smallest_neuroma=2, smallest_immune_cell=2)

RULE_CASES = {
    "neuroma with cell majority": ("2233333", "3333333"),
    "cell with neuroma majority": ("2222233", "2222222"),
    "nerve with cell majority": ("1113333", "3333333"),
    "cell with nerve majority": ("1111133", "1111133"),
    "enclosed region": ("11111 12221 11111", "11111 11111 11111"),
    "region adjacent to background": (
        "11111 12220 11111",
        "11111 12220 11111",
    ),
    "enclosed background": ("11111 10001 11111", "11111 10001 11111"),
    "objects below minimum area": ("1100302001110", "0000000001110"),
    "small object on nerve": ("1113111", "1111111"),
}


def parse_labels(text):
    return np.array([list(map(int, row)) for row in text.split()], np.uint8)


@pytest.mark.parametrize(("before", "after"), RULE_CASES.values(), ids=RULE_CASES)
def test_resolve_objects_applies_each_rule(before, after):
    assert resolve_objects(parse_labels(before), CONFIG).tolist() == parse_labels(after).tolist()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("111133333", "111133333"),
        ("11133333", "33333333"),
        ("1113333333111", "3333333333333"),
        ("111133333333111", "111133333333333"),
    ],
    ids=["large nerve", "small nerve", "two small nerves", "large and small nerve"],
)
def test_resolve_objects_protects_large_nerve_from_cell(before, after):
    config = CONFIG.model_copy(update={"clear_nerve": 4})
    assert resolve_objects(parse_labels(before), config).tolist() == parse_labels(after).tolist()
    assert (resolve_objects(parse_labels(before), CONFIG) == 3).all()
