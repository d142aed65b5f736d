"""16-bit pictures, bad EXIF and huge pictures, in PNG files that are written here byte by byte."""

import struct
import zlib

import numpy as np
import pytest

from tflite_ext import InputError, Tensor
from tflite_ext.io.images import ImageOptions, read_image
from tflite_ext.model.metadata import PortMetadata

pytest.importorskip("PIL")
pytestmark = pytest.mark.filterwarnings("error", "ignore::tflite_ext.Notice")
DEEP = np.random.default_rng(0).integers(0, 2**16, (2, 5, 4), np.uint16)


def png(path, pixels, size=None, exif=None):
    height, width, channels = pixels.shape
    colour = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", *(size or (width, height)), 16, colour, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = [b"IHDR" + header, *([b"eXIf" + exif] if exif else []), b"IDAT" + zlib.compress(rows)]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in [*chunks, b"IEND"]
    )
    (path / "x.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path / "x.png"


def read(path, shape, dtype=np.float32):
    return read_image(path, Tensor(shape, dtype), ImageOptions(), PortMetadata())


@pytest.mark.parametrize(
    ("stored", "wanted"), [(1, [0]), (1, [0] * 3), (2, [0, 0, 0, 1]), (3, [0, 1, 2]), (4, range(4))]
)
def test_16_bits_are_kept(tmp_path, stored, wanted):
    path, expected = png(tmp_path, DEEP[..., :stored]), DEEP[None, ..., list(wanted)]
    np.testing.assert_array_equal(read(path, expected.shape, np.uint16), expected)
    np.testing.assert_array_equal(read(path, expected.shape), np.float32(expected / 65535))
    np.testing.assert_array_equal(read(path, expected.shape, np.uint8), np.round(expected / 257))


def test_depth_survives_resizing_and_greying(tmp_path):
    path = png(tmp_path, np.full((4, 4, 3), 1000, np.uint16))
    assert read(path, [1, 2, 2, 1], np.uint16).ravel().tolist() == [1000] * 4


@pytest.mark.parametrize("exif", [b"rubbish", b"II*\0\xff\xff\0\0", b"MM\0*\0\0\0\x08\0\x09\x01"])
def test_bad_exif_is_ignored(tmp_path, exif):
    path = png(tmp_path, DEEP, exif=exif)
    np.testing.assert_array_equal(read(path, [2, 5, 4], np.uint16), DEEP)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(tmp_path, orientation):
    from PIL import Image, ImageOps

    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(DEEP.astype(np.uint8)).save(tmp_path / "x.png", exif=exif)
    with Image.open(tmp_path / "x.png") as file:
        expected = np.asarray(ImageOps.exif_transpose(file))
    np.testing.assert_array_equal(read(tmp_path / "x.png", [-1, -1, 4], np.uint8), expected)
    deep = read(png(tmp_path, DEEP, exif=exif.tobytes()[6:]), [-1, -1, 4], np.uint16)
    np.testing.assert_array_equal(deep.astype(np.uint8), expected)


def test_a_lack_of_memory_is_named(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise MemoryError

    monkeypatch.setattr("PIL.Image.open", fail)
    with pytest.raises(InputError, match="too large to read: no memory"):
        read(png(tmp_path, DEEP), [2, 5, 4])


def test_a_picture_that_is_too_large(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="is too large"):
        read(png(tmp_path, DEEP, size=(20000, 20000)), [1, 2, 2, 3])
    monkeypatch.setenv("TFLITE_EXT_MAX_TENSOR_BYTES", "100")
    with pytest.raises(InputError, match=r"is too large.*takes 120 bytes"):
        read(png(tmp_path, DEEP), [1, -1, -1, 3])
