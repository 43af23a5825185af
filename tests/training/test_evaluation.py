import pytest

from subbasal.training.evaluation import ClassScore, ModelComparison


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([(0.8, 0.9, 999)], True),
        ([(0.8, 0.8, 999)], False),
        ([(0.5, 0.9, 999), (0.8, 0.6, 999)], False),
        ([(0.8, 0.8, 999), (0, 1, 20)], False),
    ],
)
def test_is_better_requires_gain_without_regression(scores, expected):
    assert ModelComparison([ClassScore("class", *score) for score in scores]).is_better == expected


@pytest.mark.parametrize(("cell_dice", "regressed_classes"), [(0.75, []), (0.55, ["immune cell"])])
def test_regressed_classes_uses_inter_reader_dice_for_small_objects(cell_dice, regressed_classes):
    comparison = ModelComparison(
        [ClassScore("nerve", 0.78, 0.9, 999), ClassScore("immune cell", 1, cell_dice, 999)]
    )
    assert comparison.regressed_classes == regressed_classes
    assert comparison.is_better == (not regressed_classes)
