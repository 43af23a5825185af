import io
from functools import cache

import numpy as np
import pytest
from helpers import draw_band, render_frame
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import subbasal
from subbasal.imaging.non_tissue import fill_by_reflection, find_non_tissue
from subbasal.imaging.text import find_static_text, find_text, redact_text
from subbasal.simulation import simulate_frame

ROWS, COLUMNS = np.indices((384, 384))
PADDING_MASKS = {
    "thin margin": ROWS < 2,
    "two margins": (ROWS > 370) | (COLUMNS < 13),
    "wide margin": COLUMNS > 290,
    "round aperture": np.hypot(ROWS - 192, COLUMNS - 192) > 185,
    "rotated corner": ROWS + 2 * COLUMNS < 150,
}
CAPTION = "Example, Patient  1950-06-30"


@cache
def create_tissue(seed=0):
    nerve_mask = draw_band([(0, 100), (383, 160)]) | draw_band([(200, 0), (150, 383)])
    return render_frame(nerve_mask, seed)


def compress_jpeg(image, quality):
    if quality is None:
        return image
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))


def draw_text(image, position=(10, 340), *, size=14, value=255, box=None, text=CAPTION):
    """Return the image with the text, and the mask of the glyphs."""
    canvas, glyph_mask = Image.fromarray(image.copy()), Image.new("L", image.shape[::-1])
    font, draw = ImageFont.load_default(size), ImageDraw.Draw(canvas)
    if box is not None:
        draw.rectangle(np.add(draw.textbbox(position, text, font), (-4, -4, 4, 4)).tolist(), box)
    draw.text(position, text, value, font)
    ImageDraw.Draw(glyph_mask).text(position, text, 255, font)
    return np.array(canvas), np.array(glyph_mask) > 64


@pytest.mark.parametrize("quality", [None, 80])
@pytest.mark.parametrize("value", [0, 128, 255])
@pytest.mark.parametrize("name", PADDING_MASKS)
def test_find_non_tissue_finds_padding(name, value, quality):
    padding = PADDING_MASKS[name]
    image = compress_jpeg(np.where(padding, np.uint8(value), create_tissue()), quality)
    mask = find_non_tissue(image)
    assert mask[padding].mean() > 0.97
    assert not mask[ndimage.distance_transform_edt(~padding) > 8].any()


@pytest.mark.parametrize("quality", [None, 80])
@pytest.mark.parametrize("offset", [0, 15])
def test_find_non_tissue_ignores_dark_and_clipped_vignetting(offset, quality):
    illumination = np.exp(-((np.hypot(ROWS - 192, COLUMNS - 192) / 160) ** 2))
    image = np.clip(create_tissue() * illumination - offset, 0, 255).astype(np.uint8)
    assert not find_non_tissue(compress_jpeg(image, quality)).any()


def test_find_non_tissue_ignores_a_saturated_neuroma():
    image = np.where(np.hypot(ROWS - 90, COLUMNS - 250) < 20, np.uint8(255), create_tissue())
    assert not find_non_tissue(image).any()


@pytest.mark.parametrize("seed", range(8))
def test_find_non_tissue_ignores_simulated_tissue(seed):
    frame = simulate_frame(seed)
    tissue = ndimage.binary_erosion(frame.labels.layers > 0, border_value=1)
    assert not find_non_tissue(frame.image)[tissue].any()


@pytest.mark.parametrize("shape", [(2, 2), (16, 16), (16, 900), (384, 384)])
def test_find_non_tissue_accepts_blank_images_of_any_shape(shape):
    assert not find_non_tissue(np.zeros(shape, np.uint8)).any()


@pytest.mark.parametrize("quality", [None, 80])
@pytest.mark.parametrize(
    "style",
    [
        {},
        {"size": 10, "position": (200, 0)},
        {"size": 24, "position": (4, 356)},
        {"value": 200, "position": (60, 170)},
        {"value": 0},
        {"box": 0},
        {"box": 255, "value": 0},
        {"text": f"{CAPTION}\nOD, baseline\nID 0012345", "position": (5, 5)},
    ],
    ids=str,
)
def test_find_text_covers_glyphs_within_margin(style, quality):
    image, glyph_mask = draw_text(create_tissue(), **style)
    mask = find_text(compress_jpeg(image, quality))
    assert mask[glyph_mask].all()
    assert not mask[ndimage.distance_transform_edt(~glyph_mask) > 60].any()


@pytest.mark.parametrize(
    "transform", [np.rot90, np.flipud, lambda array: array.repeat(3, 0).repeat(3, 1)]
)
def test_find_text_covers_rotated_and_enlarged_text(transform):
    image, glyph_mask = draw_text(create_tissue())
    assert find_text(transform(image))[transform(glyph_mask)].all()


def test_redact_text_returns_a_clean_frame_unchanged():
    assert redact_text(create_tissue()) is create_tissue()


def test_redact_text_fills_glyphs_and_preserves_other_pixels():
    image, glyph_mask = draw_text(create_tissue())
    redacted = redact_text(image)
    assert np.ptp(redacted[glyph_mask]) == 0
    assert np.array_equal(redacted[:320], image[:320])
    assert image[glyph_mask].max() > 240


def test_find_static_text_detects_low_contrast_text():
    frames, glyph_mask = zip(
        *(draw_text(create_tissue(seed), value=125) for seed in range(8)), strict=True
    )
    assert not find_text(frames[0]).any()
    assert np.ptp(redact_text(frames[0], find_static_text(frames))[glyph_mask[0]]) == 0


def test_fill_by_reflection_mirrors_the_tissue():
    margin = ((9, 0), (0, 0))
    mask = np.pad(np.zeros((384, 384), bool), margin, constant_values=True)
    filled = fill_by_reflection(np.pad(create_tissue(), margin), mask)
    assert np.array_equal(filled, np.pad(create_tissue(), margin, mode="reflect"))


@pytest.mark.parametrize("model", ["default", "tracer"])
def test_segment_labels_padding_and_text_as_other(model):
    def measure_length(labels):
        return subbasal.measure(labels.structures, um_per_px=400 / 384).nerve_length_mm

    clean_image = create_tissue()
    image, glyph_mask = draw_text(clean_image, (190, 340))
    non_tissue = np.pad(glyph_mask, 24, constant_values=True)
    labels = subbasal.segment(np.pad(image, 24), um_per_px=400 / 384, model=model)
    assert not labels.layers[non_tissue].any()
    assert not labels.all_structures[non_tissue].any()
    expected = measure_length(subbasal.segment(clean_image, model=model))
    assert expected > 0.7
    assert measure_length(labels) == pytest.approx(expected, rel=0.05)
