"""Run the encoder's graph on OpenVINO, one frame to a thread."""

import sys
import threading
from typing import Any, Literal

import numpy as np

from embryostream.inference.backends.base import AbsentError, Floats
from embryostream.inference.preprocess import CROP_SIDE


def has_bf16() -> bool:
    return "BF16" in _import_silently().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoRuntime:
    def __init__(self, graph: bytes, precision: Literal["bf16", "f32"], threads: int) -> None:
        core = _import_silently().Core()
        self.detail = f"OpenVINO, {'bf16' if precision == 'bf16' else 'float32'}"
        self._model = core.compile_model(
            core.read_model(graph),
            "CPU",
            {
                "INFERENCE_PRECISION_HINT": precision,
                "NUM_STREAMS": threads,
                "INFERENCE_NUM_THREADS": threads,
                "ENABLE_HYPER_THREADING": True,
                "ENABLE_CPU_PINNING": False,  # or workers on one machine all take the same cores
            },
        )
        self._thread = threading.local()
        # OpenVINO's bindings deadlock if two threads make the process's first call together.
        self(np.zeros((CROP_SIDE, CROP_SIDE), np.float32))

    def __call__(self, pixels: Floats) -> Floats:
        if not hasattr(self._thread, "request"):
            self._thread.request = self._model.create_infer_request()
        vector: Floats = self._thread.request.infer([pixels[None]])[0][0]
        return vector


def _import_silently() -> Any:
    # Importing OpenVINO pulls in its model converter, which sends telemetry. None in
    # sys.modules makes that import fail, and OpenVINO goes on without the converter.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    try:
        import openvino
    except ImportError as error:
        raise AbsentError(f"OpenVINO does not load ({error}); pip install openvino") from error
    return openvino
