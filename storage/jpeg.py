"""Strict JPEG decoding: a whole frame without its end marker passes, a cut-short one does not."""

import numpy as np
import simplejpeg
from numpy.typing import NDArray

MIN_SIDE = 200
MAX_SIDE = 4096
END_MARKER = b"\xff\xd9"


class UnreadableImageError(Exception):
    """The bytes are not a whole JPEG of a size that a frame can have."""


class WrongSizeError(UnreadableImageError):
    """The JPEG's header gives a size that no frame has."""


def with_end_marker(data: bytes) -> bytes:
    """Append the end marker that some instruments leave off."""
    return data if data.endswith(END_MARKER) else data + END_MARKER


def shape_of(data: bytes) -> tuple[int, int]:
    """Give the height and width of a JPEG that decodes."""
    height, width, _, _ = simplejpeg.decode_jpeg_header(with_end_marker(data))
    return height, width


def decode_grey(data: bytes, longest: int = MAX_SIDE) -> NDArray[np.uint8]:
    """Decode to one grey channel, or raise UnreadableImageError.

    The picture is halved, up to three times, until no side is over `longest`. Every byte must
    still be sound.
    """
    marked = with_end_marker(data)
    try:
        height, width = shape_of(marked)
        if min(height, width) < MIN_SIDE or max(height, width) > MAX_SIDE:
            raise WrongSizeError(
                f"the image is {width} x {height} px; a frame's sides are {MIN_SIDE} to {MAX_SIDE}"
            )
        shrink = next((by for by in (1, 2, 4) if max(height, width) <= by * longest), 8)
        pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(
            marked, "GRAY", strict=True, min_height=height // shrink, min_width=width // shrink
        )
    except ValueError as error:
        raise UnreadableImageError(f"the JPEG is damaged or cut short: {error}") from error
    return pixels[:, :, 0]


def is_whole(data: bytes) -> bool:
    """Tell a finished file from one that is cut short or still being written."""
    try:
        decode_grey(data, longest=1)
    except WrongSizeError:
        return data.endswith(END_MARKER)
    except UnreadableImageError:
        return False
    return True
