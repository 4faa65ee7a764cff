"""The `reference` back end: timm's own model in float32, which the others are judged by."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from embryostream.inference.backends.base import Floats, Timings
from embryostream.inference.backends.weights import ENCODER
from embryostream.inference.preprocess import CROP_SIDE, Prepared, crop


class ReferenceBackend:
    detail = "PyTorch, float32"
    batch_size = 16

    def __init__(self, weights: Path) -> None:
        self._model = timm.create_model(ENCODER, num_classes=0).eval()
        tensors = load_file(weights)
        self._model.load_state_dict({name: tensors[name] for name in self._model.state_dict()})
        config: Any = self._model.pretrained_cfg
        self._mean, self._std = (torch.tensor(config[x]).view(3, 1, 1) for x in ("mean", "std"))

    def stage(self, frame: Prepared, timings: Timings) -> NDArray[np.uint8]:
        with timings.measure("decode"):
            return crop(frame.image, frame.view)

    def finish(self, batch: Sequence[NDArray[np.uint8]], timings: Timings) -> Floats:
        with timings.measure("compute"), torch.inference_mode():
            grey = torch.from_numpy(np.stack(batch))[:, None] / 255
            vectors: Floats = self._model((grey - self._mean) / self._std).numpy()
        return vectors


if __name__ == "__main__":
    # Crops in, vectors out: the self-check runs this apart, to keep PyTorch out of its process.
    crops = np.frombuffer(sys.stdin.buffer.read(), np.uint8).reshape(-1, CROP_SIDE, CROP_SIDE)
    backend = ReferenceBackend(Path(sys.argv[1]))
    sys.stdout.buffer.write(backend.finish(list(crops), Timings()).tobytes())
