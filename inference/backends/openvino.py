"""The `cpu` back end: OpenVINO, one frame to a thread, so that batching changes nothing."""

import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from embryostream.inference.backends.base import AbsentError, Floats, Observe, timed
from embryostream.inference.graph_rows import Job, batch_of
from embryostream.inference.views import PAPER


class OpenVinoRunner:
    def __init__(self, graph: bytes, cores: int, threads: Executor) -> None:
        core = import_silently().Core()
        self.detail = "OpenVINO, float32"
        self._model = core.compile_model(
            core.read_model(graph),
            "CPU",
            {
                # Left to itself it takes bf16 where it can, which moves a score by over 0.01.
                "INFERENCE_PRECISION_HINT": "f32",
                "NUM_STREAMS": cores,
                "INFERENCE_NUM_THREADS": cores,
                "ENABLE_HYPER_THREADING": True,
                "ENABLE_CPU_PINNING": False,  # or workers on one machine all take the same cores
            },
        )
        self._threads, self._thread = threads, threading.local()
        # OpenVINO's bindings deadlock if two threads make the process's first call together.
        self._one(Job(np.zeros((PAPER.side, PAPER.side), np.uint8)))

    def __call__(self, jobs: Sequence[Job], observe: Observe) -> Floats:
        with timed(observe, "compute"):
            return np.concatenate(list(self._threads.map(self._one, jobs)))

    def _one(self, job: Job) -> Floats:
        if not hasattr(self._thread, "request"):
            self._thread.request = self._model.create_infer_request()
        row: Floats = self._thread.request.infer(batch_of([job])._asdict(), share_inputs=True)[0]
        return row


def import_silently() -> Any:
    # Importing OpenVINO pulls in its model converter, which sends telemetry. None in
    # sys.modules makes that import fail, and OpenVINO goes on without the converter.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    try:
        import openvino
    except ImportError as error:
        raise AbsentError(f"OpenVINO does not load ({error}); pip install openvino") from error
    return openvino
