import io

import numpy as np
import pytest
from PIL import Image

from embryostream.storage.jpeg import (
    END_MARKER,
    UnreadableImageError,
    WrongSizeError,
    decode_grey,
    is_whole,
    with_end_marker,
)


def picture(height=300, width=400):
    waves = 60 * np.sin(np.arange(width) / 9) * np.cos(np.arange(height) / 7)[:, None]
    return (128 + waves + np.random.default_rng(0).normal(0, 3, waves.shape)).astype(np.uint8)


def encoded(pixels, mode="L", format="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, format, quality=90, **options)
    return file.getvalue()


WHOLE = encoded(picture())


@pytest.mark.parametrize("options", [{}, {"mode": "RGB"}, {"progressive": True}])
def test_a_whole_jpeg_decodes_to_grey(options):
    image = decode_grey(encoded(picture(), **options))
    assert image.dtype == np.uint8
    assert image.shape == (300, 400)
    assert np.abs(image.astype(int) - picture()).mean() < 3


def test_a_missing_end_marker_changes_nothing():
    bare = WHOLE.removesuffix(END_MARKER)
    assert with_end_marker(bare) == with_end_marker(WHOLE) == WHOLE
    assert np.array_equal(decode_grey(bare), decode_grey(WHOLE))
    assert is_whole(bare)


def test_padding_after_the_end_marker_changes_nothing():
    assert np.array_equal(decode_grey(WHOLE + bytes(100)), decode_grey(WHOLE))


@pytest.mark.parametrize("padded", [False, True])
def test_a_cut_short_jpeg_is_refused_wherever_it_ends(padded):
    for length in range(0, len(WHOLE) - 100, 97):
        part = WHOLE[:length].ljust(len(WHOLE) if padded else 0, b"\0")
        assert not is_whole(part), length
        with pytest.raises(UnreadableImageError):
            decode_grey(part)


@pytest.mark.parametrize("data", [b"", b"not an image", encoded(picture(), format="PNG")], ids=len)
def test_other_bytes_are_damaged_rather_than_the_wrong_size(data):
    with pytest.raises(UnreadableImageError) as refusal:
        decode_grey(data)
    assert not isinstance(refusal.value, WrongSizeError)


def test_a_corrupt_header_raises_nothing_but_our_own_error():
    rng = np.random.default_rng(0)
    colour = encoded(picture(), mode="RGB")
    refused = 0
    for _ in range(600):
        data = bytearray(colour)
        data[rng.integers(150, 185)] = rng.integers(256)  # in and around the frame header
        refused += not is_whole(bytes(data))
    assert refused > 300


@pytest.mark.parametrize("shape", [(199, 400), (200, 4097)])
def test_a_size_outside_the_limits_is_refused_by_name(shape):
    data = encoded(picture(*shape))
    with pytest.raises(WrongSizeError, match=f"{shape[1]} x {shape[0]}"):
        decode_grey(data)
    assert is_whole(data)
    assert not is_whole(data[:2000])


def test_real_frames_without_the_marker_pass_whole_and_fail_halved(real_data):
    frames = [path.read_bytes() for path in (real_data / "stork-v").rglob("*.jpg")]
    assert len(frames) == 57
    assert all(is_whole(frame) for frame in frames)
    assert not any(is_whole(frame[: len(frame) // 2]) for frame in frames)
