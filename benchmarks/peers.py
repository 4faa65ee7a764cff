"""What someone would write with stock libraries: JPEG bytes and boxes to DeiT-Ti's embeddings."""

import io

import cv2
import numpy as np
import torch
from common import CACHE
from joblib import cpu_count
from PIL import Image
from torch.nn import functional
from torchvision.io import ImageReadMode, decode_jpeg

from embryostream.inference.backends.cache import cached
from embryostream.inference.backends.openvino import import_silently
from embryostream.inference.backends.weights import ENCODER, find_weights
from embryostream.inference.embedding import DEIT
from embryostream.inference.frame_graph.encoders import Deit, TimmEncoder
from embryostream.inference.views import PAPER
from embryostream.storage.jpeg import with_end_marker

BATCH = 16


def stock_model(view=PAPER):
    """On our view they get our 80 patches too, which timm alone would not leave out."""
    return (
        TimmEncoder(ENCODER, find_weights()) if view == PAPER else Deit(find_weights(), view)
    ).eval()


def exported(view):
    example = (torch.zeros(1, view.side, view.side),)
    return torch.onnx.export(
        stock_model(view), example, verbose=False
    ).model_proto.SerializeToString()


class PillowAndTimm:
    def __init__(self, view=PAPER):
        self._network, self._size = stock_model(view), (view.side, view.side)

    @torch.inference_mode()
    def __call__(self, jpegs, boxes):
        crops = torch.from_numpy(np.stack(list(map(self._crop, jpegs, boxes))))
        return torch.cat([self._network(batch) for batch in crops.split(BATCH)]).numpy()

    def _crop(self, jpeg, box):
        left, top, side = box
        grey = Image.open(io.BytesIO(with_end_marker(jpeg))).convert("L")
        return grey.resize(
            self._size, Image.Resampling.BILINEAR, (left, top, left + side, top + side)
        )


class OpenCvAndOpenVino:
    """OpenVINO's own throughput mode in float32, with decoding beside the inference."""

    def __init__(self, view):
        openvino, self._size = import_silently(), (view.side, view.side)
        graph = cached(CACHE, "peer", [DEIT.sha256, view.preprocessing], lambda: exported(view))
        core = openvino.Core()
        hint = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "NUM_STREAMS": cpu_count(),
            "INFERENCE_PRECISION_HINT": "f32",
        }
        compiled = core.compile_model(core.read_model(graph), "CPU", hint)
        self._queue = openvino.AsyncInferQueue(compiled)
        self._queue.set_callback(self._keep)

    def __call__(self, jpegs, boxes):
        self._vectors = np.empty((len(jpegs), DEIT.width), np.float32)
        for index, (jpeg, (left, top, side)) in enumerate(zip(jpegs, boxes, strict=True)):
            grey = cv2.imdecode(
                np.frombuffer(with_end_marker(jpeg), np.uint8), cv2.IMREAD_GRAYSCALE
            )
            crop = cv2.resize(
                grey[top : top + side, left : left + side], self._size, interpolation=cv2.INTER_AREA
            )
            self._queue.start_async([crop[None].astype(np.float32)], index)
        self._queue.wait_all()
        return self._vectors

    def _keep(self, request, index):
        self._vectors[index] = request.get_output_tensor().data[0]


class NvJpegAndCompile:
    """It makes no check for a frame that is cut short, which nvJPEG decodes without a word."""

    def __init__(self, device="cuda"):
        self._device, network = device, stock_model().to(device)
        on_gpu = device == "cuda"
        self._network = torch.compile(network.half(), mode="max-autotune") if on_gpu else network

    @torch.inference_mode()
    def __call__(self, jpegs, boxes):
        data = [torch.frombuffer(bytearray(with_end_marker(j)), dtype=torch.uint8) for j in jpegs]
        frames = decode_jpeg(data, ImageReadMode.GRAY, device=self._device)
        # Frames of one size have boxes of one size.
        crops = torch.stack(
            [f[:, t : t + s, x : x + s] for f, (x, t, s) in zip(frames, boxes, strict=True)]
        )
        resized = functional.interpolate(crops.float(), PAPER.side, mode="bilinear", antialias=True)
        return self._network(resized[:, 0]).cpu().numpy()
