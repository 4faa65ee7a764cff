"""Decode and crop frames in PyTorch: the twin of `preprocess.crop`, for any device."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torchvision.io import ImageReadMode, decode_jpeg

from embryostream.inference.preprocess import CROP_SIDE, MID_GREY, View, crop, fade_mask, text_boxes
from embryostream.storage.jpeg import decode_grey, with_end_marker


def decode_frames(jpegs: Sequence[bytes], device: torch.device) -> list[Tensor]:
    """Give grey images, by nvJPEG on a GPU. That checks nothing, so pass only whole frames."""
    try:
        return _decode_together(jpegs, device)
    except RuntimeError:
        # nvJPEG knows fewer kinds of JPEG than libjpeg does. One such frame must not stop a dish.
        if len(jpegs) == 1:
            return [torch.tensor(decode_grey(jpegs[0]), device=device)]
        return [decode_frames([jpeg], device)[0] for jpeg in jpegs]


def crop_frames(images: Sequence[Tensor], views: Sequence[View]) -> Tensor:
    """Give the crops' grey levels as float32 [n, 224, 224], on the images' device."""
    alike = defaultdict(list)
    for row, (image, view) in enumerate(zip(images, views, strict=True)):
        alike[image.shape, view.side].append(row)
    crops = torch.empty(len(images), CROP_SIDE, CROP_SIDE, device=images[0].device)
    for rows in alike.values():
        crops[rows] = _crop_alike(torch.stack([images[r] for r in rows]), [views[r] for r in rows])
    return crops


def _decode_together(jpegs: Sequence[bytes], device: torch.device) -> list[Tensor]:
    encoded = [torch.frombuffer(bytearray(with_end_marker(j)), dtype=torch.uint8) for j in jpegs]
    if device.type == "cuda":
        # nvJPEG's hardware decoder ignores streams, and would overwrite freed memory
        # that queued kernels still read (pytorch/vision pull request 9606).
        torch.cuda.current_stream(device).synchronize()
    return [image[0] for image in decode_jpeg(encoded, ImageReadMode.GRAY, device)]


def _crop_alike(images: Tensor, views: Sequence[View]) -> Tensor:
    count, height, width = images.shape
    side, device = views[0].side, images.device
    if side < CROP_SIDE or side == 2 * CROP_SIDE:
        # OpenCV rounds in ways of its own at these rare sizes, enough to move a vector by 2%.
        on_host = np.stack(list(map(crop, images.cpu().numpy(), views)))
        return torch.tensor(on_host, dtype=torch.float32, device=device)
    for rows, columns in text_boxes(height, width):
        images[:, rows, columns] = 0
    every_box = images.unfold(1, side, 1).unfold(2, side, 1)
    boxes = every_box[list(range(count)), [v.top for v in views], [v.left for v in views]]
    resize = _resize_matrix(side, device)
    resized = (resize @ boxes.float() @ resize.T).round()
    gain, offset = torch.tensor([(v.gain, v.offset) for v in views], device=device).T.float()
    exposed = (resized * gain[:, None, None] + offset[:, None, None]).clamp(0, 255)
    return torch.round(MID_GREY + (exposed - MID_GREY) * _fade_mask(device))


@lru_cache(maxsize=16)
def _resize_matrix(side: int, device: torch.device) -> Tensor:
    """OpenCV's resize is linear along each axis, so resizing the identity gives its matrix."""
    identity = np.eye(side, dtype=np.float32)
    matrix = cv2.resize(identity, (side, CROP_SIDE), interpolation=cv2.INTER_AREA)
    return torch.tensor(matrix, device=device)


@cache
def _fade_mask(device: torch.device) -> Tensor:
    return torch.tensor(fade_mask(), device=device)
