"""Pixel sizes of ImageJ and OME files, read through `read_stack`."""

import numpy as np
import pytest
import tifffile
from helpers import draw_band, generate_noise, render_frame

from subbasal import InputError, read_stack
from subbasal.core.labels import NATIVE_UM_PER_PX

FRAME = render_frame(draw_band([(20, 30), (300, 350)]))


def write_imagej_tiff(path, description, pixels_per_unit, **options):
    resolution = np.broadcast_to(pixels_per_unit, 2).tolist()
    description = f"ImageJ=1.54f\n{description}\n".encode("latin-1")
    tifffile.imwrite(
        path, FRAME, description=description, metadata=None, resolution=resolution, **options
    )
    return path


@pytest.mark.parametrize(
    ("unit", "um_per_unit"),
    [
        *((unit, 1) for unit in ("um", "µm", r"\u00B5m", "Microns", "micrometre", "micrometers")),
        *((unit, 1e-4) for unit in (r"\u00C5", "angstrom")),
        ("nm", 1e-3),
        ("mm", 1e3),
        ("millimeter", 1e3),
        ("cm", 1e4),
        ("inch", 25_400),
        ("inches", 25_400),
        ("m", 1e6),
    ],
)
def test_read_stack_converts_imagej_units(tmp_path, unit, um_per_unit):
    path = write_imagej_tiff(tmp_path / "a.tif", f"unit={unit}", um_per_unit / 0.8)
    assert read_stack(path).um_per_px == pytest.approx(0.8)


def test_read_stack_converts_imagej_unit_of_each_axis(tmp_path):
    path = write_imagej_tiff(tmp_path / "a.tif", "unit=um\nyunit=nm", (2, 0.002))
    assert read_stack(path).um_per_px == pytest.approx(0.5)
    with pytest.raises(InputError, match="not square"):
        read_stack(write_imagej_tiff(path, "unit=um\nyunit=mm", 2))


@pytest.mark.parametrize(
    ("unit", "pixels_per_unit"),
    [("inch", 96), ("cm", 28.35), ("um", 72 / 25_400), ("pixel", 1), ("a.u.", 2), ("sec", 2)],
)
def test_read_stack_ignores_print_resolution_and_non_length_units(tmp_path, unit, pixels_per_unit):
    path = write_imagej_tiff(tmp_path / "a.tif", f"unit={unit}", pixels_per_unit)
    assert read_stack(path).um_per_px == NATIVE_UM_PER_PX


@pytest.mark.parametrize(
    ("unit", "um_per_unit"),
    [
        ("m", 1e6),
        ("dm", 1e5),
        ("pm", 1e-6),
        ("Mm", 1e12),
        ("Å", 1e-4),
        ("in", 25_400),
        ("thou", 25.4),
        ("li", 25_400 / 12),
        ("pt", 25_400 / 72),
        ("ft", 304_800),
    ],
)
def test_read_stack_converts_ome_unit_of_each_axis(tmp_path, unit, um_per_unit):
    metadata = {
        "PhysicalSizeX": 800,
        "PhysicalSizeXUnit": "nm",
        "PhysicalSizeY": 0.8 / um_per_unit,
        "PhysicalSizeYUnit": unit,
    }
    tifffile.imwrite(tmp_path / "a.ome.tif", FRAME, metadata=metadata)
    assert read_stack(tmp_path).um_per_px == pytest.approx(0.8)


def test_read_stack_reads_ome_companion_file(tmp_path):
    template = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{}</OME>'
    reference = template.format('<BinaryOnly MetadataFile="a.companion.ome" UUID="urn:uuid:1"/>')
    tifffile.imwrite(tmp_path / "a.ome.tif", FRAME, description=reference, metadata=None)
    assert read_stack(tmp_path).um_per_px == NATIVE_UM_PER_PX
    image = '<Image><Pixels PhysicalSizeX="0.7" PhysicalSizeY="0.7"/></Image>'
    (tmp_path / "a.companion.ome").write_text(template.format(image))
    assert read_stack(tmp_path).um_per_px == 0.7


def test_read_stack_rejects_ome_images_of_different_pixel_sizes(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for um_per_px in (0.8, 1.0):
            writer.write(FRAME, metadata={"PhysicalSizeX": um_per_px, "PhysicalSizeY": um_per_px})
    with pytest.raises(InputError, match="several pixel sizes"):
        read_stack(tmp_path)


def test_read_stack_uses_calibration_and_ignores_dpi(tmp_path):
    image = generate_noise(shape=(500, 500))
    tifffile.imwrite(
        tmp_path / "ij.tif", image, imagej=True, resolution=(2, 2), metadata={"unit": "um"}
    )
    tifffile.imwrite(
        tmp_path / "a.ome.tif", image, metadata={"PhysicalSizeX": 0.8, "PhysicalSizeY": 0.8}
    )
    tifffile.imwrite(tmp_path / "dpi.tif", image, resolution=(96, 96), resolutionunit="inch")
    pixel_sizes = [
        read_stack(tmp_path / name).um_per_px for name in ("ij.tif", "a.ome.tif", "dpi.tif")
    ]
    assert pixel_sizes == [0.5, 0.8, None]
