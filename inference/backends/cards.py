"""The machine's NVIDIA GPUs, and which TensorRT runs on each. This needs no PyTorch."""

from contextlib import suppress
from importlib.util import find_spec
from typing import NamedTuple

import pynvml

RTX_CAPABILITIES = (8, 0), (8, 6), (8, 9), (12, 0), (12, 1)
"""Not Turing: TensorRT-RTX has no float32 matrix product for it, and the frame graph needs one."""
OLDEST_CAPABILITY = 7, 5
OLDEST_DRIVER = 580
"""For CUDA 13, which PyTorch's and TensorRT's default wheels use."""


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]

    def __str__(self) -> str:
        return "{} (compute capability {}.{})".format(self.name, *self.capability)


def advice_on_cards() -> dict[str, str]:
    """Say for each GPU what is installed for it, or what to install."""
    advice = {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        driver = int(pynvml.nvmlSystemGetDriverVersion().partition(".")[0])
        for index in range(pynvml.nvmlDeviceGetCount()):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
            card = Card(pynvml.nvmlDeviceGetName(handle), (major, minor))
            advice[f"GPU {index}, {card}"] = _advice(card, driver)
    return advice


def _advice(card: Card, driver: int) -> str:
    if card.capability < OLDEST_CAPABILITY:
        return "too old for TensorRT; use --backend cpu"
    if driver < OLDEST_DRIVER:
        return f"its driver is {driver}; install {OLDEST_DRIVER} or newer"
    if find_spec("tensorrt"):
        return "tensorrt is installed"
    suits_rtx = card.capability in RTX_CAPABILITIES
    if suits_rtx and find_spec("tensorrt_rtx"):
        return "tensorrt-rtx is installed"
    other = ", or the smaller '.[tensorrt-rtx]'" if suits_rtx else "; tensorrt-rtx cannot run on it"
    return f"for TensorRT, pip install '.[tensorrt]'{other}"
