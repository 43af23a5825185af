"""Image layers that other readers have opened."""

import numpy as np
import pytest
import tifffile
from helpers import add_banner, generate_noise
from napari.components import ViewerModel
from napari.layers import Image, Labels
from npe2 import PluginManager

from subbasal import InputError
from subbasal.core.labels import NATIVE_UM_PER_PX
from subbasal.napari.convert import convert_to_stack, get_layer_pixel_size, get_transform_options

FRAME = generate_noise()


@pytest.mark.parametrize("relative_path", ["scan/0.tif", "scan"])
def test_convert_to_stack_reads_calibration_that_builtin_reader_drops(tmp_path, relative_path):
    (tmp_path / "scan").mkdir()
    options = {"imagej": True, "resolution": (1280, 1280), "metadata": {"unit": "mm"}}
    for index in range(2):
        tifffile.imwrite(tmp_path / f"scan/{index}.tif", FRAME, **options)
    PluginManager.instance().discover()
    (layer,) = ViewerModel().open(tmp_path / relative_path, plugin="napari")
    assert get_layer_pixel_size(layer) == convert_to_stack(layer).um_per_px == 0.78125


def test_convert_to_stack_converts_unit_of_each_axis():
    layer = Image(FRAME, scale=(800, 0.0008), units=("nm", "mm"))
    assert convert_to_stack(layer).um_per_px == pytest.approx(0.8)


def test_convert_to_stack_rejects_non_square_pixels():
    layer = Image(FRAME, scale=(0.8, 0.8), units=("mm", "µm"))
    assert get_layer_pixel_size(layer) is None
    with pytest.raises(InputError, match="not square"):
        convert_to_stack(layer)


@pytest.mark.parametrize(("turn_count", "offset"), [(0, (0, 0)), (2, (100, 0)), (3, (0, 100))])
def test_get_transform_options_aligns_labels_beside_banner(turn_count, offset):
    data = np.rot90(add_banner(FRAME), turn_count)
    layer = Image(data, scale=(2, 2), translate=(5, 7), rotate=30)
    stack = convert_to_stack(layer)
    ((_, image),) = stack.iter_named_images()
    assert np.array_equal(image, np.rot90(FRAME, turn_count))
    assert stack.um_per_px == NATIVE_UM_PER_PX
    labels_layer = Labels(image, **get_transform_options(layer))
    assert labels_layer.data_to_world((0, 0)) == pytest.approx(layer.data_to_world(offset))
