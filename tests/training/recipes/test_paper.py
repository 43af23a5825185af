from subbasal.training.recipes.paper import create_trainer_configs
from subbasal.training.settings import TrainingSettings


def test_create_trainer_configs_halves_learning_rate_every_20_epochs():
    config = create_trainer_configs(100, TrainingSettings(recipe="paper"))["structures"]
    steps = [epoch * config.step_count // 100 for epoch in (19, 20, 99)]
    assert [config.get_learning_rate(step) for step in steps] == [0.0005, 0.00025, 0.0005 / 16]


def test_create_trainer_configs_scales_steps_and_batch_with_length():
    full_config, short_config = (
        create_trainer_configs(100, TrainingSettings(recipe="paper", length=length))["structures"]
        for length in (1, 0.04)
    )
    assert (full_config.step_count, full_config.batch_size) == (2000, 80)
    assert (short_config.step_count, short_config.batch_size) == (400, 16)
