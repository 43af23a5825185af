"""File formats, orientations and unreadable files, read through `read_stack`."""

import struct
import zlib

import av
import numpy as np
import pytest
import tifffile
from helpers import add_banner, generate_noise
from PIL import Image, ImageOps

from subbasal import InputError, read_stack

FRAME = generate_noise()
FRAMES = np.stack([generate_noise(seed) for seed in range(5)])


def create_pillow_writer(mode, **options):
    def write_image(path):
        image = Image.fromarray(FRAME)
        if mode == "P":
            image = Image.fromarray(255 - FRAME)
            image.putpalette([grey for grey in range(255, -1, -1) for _ in range(3)])
        image.convert(mode).save(path, **options)

    return write_image


def create_tiff_writer(array, **options):
    return lambda path: tifffile.imwrite(path, array, **options)


LOSSLESS_WRITERS = {
    "packbits.tif": create_pillow_writer("L", compression="packbits"),
    "lzw.TIF": create_pillow_writer("L", compression="tiff_lzw"),
    "96dpi.tif": create_pillow_writer("L", dpi=(96, 96)),
    "72dpi.tif": create_pillow_writer("L", dpi=(72, 72)),
    "grey-alpha.png": create_pillow_writer("LA"),
    **{
        f"{mode}.{suffix}": create_pillow_writer(mode)
        for mode in ("L", "RGB", "RGBA", "P")
        for suffix in ("png", "bmp", "tiff")
    },
    "16bit.tif": create_tiff_writer(FRAME * np.uint16(257)),
    "16bit-shifted.tif": create_tiff_writer(FRAME * np.uint16(256)),
    "16bit-unscaled.tif": create_tiff_writer(FRAME.astype(np.uint16)),
    "16bit.png": lambda path: Image.fromarray(FRAME * np.uint16(257)).save(path),
    "12bit.tif": create_tiff_writer(np.rint(FRAME / 255 * 4095).astype(np.uint16)),
    "unit-float.tif": create_tiff_writer(FRAME / np.float32(255)),
    "float.tif": create_tiff_writer(FRAME.astype(float)),
    "white-is-zero.tif": create_tiff_writer(~FRAME, photometric="miniswhite"),
    "planar.tif": create_tiff_writer(
        np.stack([FRAME] * 3), photometric="rgb", planarconfig="separate"
    ),
    "banner.png": lambda path: Image.fromarray(add_banner(FRAME)).save(path),
}


@pytest.mark.parametrize("name", LOSSLESS_WRITERS)
def test_read_stack_decodes_lossless_formats_identically(tmp_path, name):
    LOSSLESS_WRITERS[name](tmp_path / name)
    stack = read_stack(tmp_path)
    assert stack.images.dtype == np.uint8
    assert np.array_equal(stack.images, FRAME[None])
    assert stack.um_per_px == 400 / 384


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_stack_applies_orientation(tmp_path, orientation, suffix):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(FRAME[:48, :64]).save(path, exif=exif)
    with path.open("rb") as file, Image.open(file) as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(read_stack(path).images, [expected])


def write_video(path, images, codec="rawvideo", pixel_format="gray"):
    with av.open(path, "w") as video:
        stream = video.add_stream(codec, rate=15)
        codec_context = stream.codec_context
        codec_context.width, codec_context.height, codec_context.pix_fmt = 384, 384, pixel_format
        for image in images:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="gray")))
        video.mux(stream.encode())


@pytest.mark.parametrize(
    ("codec", "pixel_format"), [("rawvideo", "gray"), ("rawvideo", "bgr24"), ("ffv1", "gray")]
)
def test_read_stack_reads_avi(tmp_path, codec, pixel_format):
    images = np.stack([generate_noise(seed) for seed in range(3)])
    write_video(tmp_path / "scan.avi", images, codec, pixel_format)
    assert np.array_equal(read_stack(tmp_path / "scan.avi").images, images)


def create_truncating_writer(write_file):
    def write_truncated_file(path):
        write_file(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])

    return write_truncated_file


def create_png_header_writer(side_px):
    header = b"IHDR" + struct.pack(">IIBBBBB", side_px, side_px, 8, 0, 0, 0, 0)
    chunks = (
        struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    )
    return lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


INVALID_FILES = {
    "empty.png": (lambda path: path.touch(), "empty"),
    "text.jpg": (lambda path: path.write_text("no image"), "damaged"),
    "short.jpg": (create_truncating_writer(create_pillow_writer("L")), "truncated"),
    "short.png": (create_truncating_writer(create_pillow_writer("L")), "truncated"),
    "short.tif": (create_truncating_writer(create_tiff_writer(FRAME)), "truncated"),
    "short-stack.tif": (
        create_truncating_writer(create_tiff_writer(FRAMES, imagej=True)),
        "truncated",
    ),
    "short.avi": (create_truncating_writer(lambda path: write_video(path, FRAMES)), "truncated"),
    "export.e2e": (lambda path: path.write_bytes(b"CMDb"), "Heidelberg"),
    "export.SDB": (lambda path: path.write_bytes(b"CMDb"), "Heidelberg"),
    "huge.png": (create_png_header_writer(60_000), "exceeds the limit"),
    "large.png": (create_png_header_writer(10_000), "exceeds the limit"),
    "oblong.tif": (
        create_tiff_writer(FRAME, imagej=True, resolution=(1, 2), metadata={"unit": "um"}),
        "not square",
    ),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_read_stack_reports_path_and_cause_of_invalid_file(tmp_path, name):
    write_file, expected_message = INVALID_FILES[name]
    write_file(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: .*{expected_message}"):
        read_stack(tmp_path / name)


def test_read_stack_rejects_excess_frame_count(tmp_path, monkeypatch):
    monkeypatch.setattr("subbasal.io.frames.MAX_FRAME_COUNT", 3)
    tifffile.imwrite(tmp_path / "long.tif", FRAMES)
    with pytest.raises(InputError, match="5 frames exceed the limit"):
        read_stack(tmp_path)
