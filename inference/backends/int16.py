"""Compile and call int16.c, the encoder for x86-64 CPUs that have AVX2 but no bfloat16."""

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from embryostream.inference.backends.base import Floats, UnfitError
from embryostream.inference.backends.cache import cached
from embryostream.inference.backends.network import Linear, Network
from embryostream.inference.backends.weights import EMBEDDING_WIDTH

_FLAGS = ("-O3", "-mavx2", "-mfma", "-fno-math-errno", "-shared", "-fPIC")
_CACHE_LINE = 64
_AVX2_AND_FMA = (11, 12)  # OpenCV's numbers for them, which its Python module does not name


def has_avx2() -> bool:
    """Tell whether the kernel can run here. Windows, which says AMD64, is left out."""
    return platform.machine() == "x86_64" and all(map(cv2.checkHardwareSupport, _AVX2_AND_FMA))


class _Matrix(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("values", "scales", "bias")),
        *((name, ctypes.c_int) for name in ("outputs", "inputs")),
    )


class _Network(ctypes.Structure):
    _fields_ = (
        ("patch", _Matrix),
        ("blocks", _Matrix * 5 * 12),
        *((name, ctypes.c_void_p) for name in ("tokens", "gain", "shift")),
    )


class Int16Runtime:
    detail = "AVX2 kernel, int16"

    def __init__(self, network: Network, cache_dir: Path) -> None:
        self._library = _load_library(cache_dir)
        self._arrays: list[NDArray[Any]] = []
        self._network = _Network(
            self._matrix(network.patch),
            tuple(tuple(map(self._matrix, block)) for block in network.blocks),
            *map(self._keep, (network.tokens, network.gain, network.shift)),
        )

    def __call__(self, pixels: Floats) -> Floats:
        vector = np.empty(EMBEDDING_WIDTH, np.float32)
        self._library.embed(ctypes.byref(self._network), pixels, vector)
        return vector

    def _matrix(self, layer: Linear) -> _Matrix:
        outputs, inputs = layer.weight.shape
        values = self._keep(np.zeros((outputs, inputs), np.int16))
        scales = self._keep(np.zeros(outputs, np.float32))
        matrix = _Matrix(values, scales, self._keep(layer.bias), outputs, inputs)
        self._library.fill_matrix(ctypes.byref(matrix), layer.weight, inputs)
        return matrix

    def _keep(self, array: NDArray[Any]) -> int:
        """Give the address of an aligned copy that lives as long as this object."""
        room = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
        copy = room[-room.ctypes.data % _CACHE_LINE :][: array.nbytes].view(array.dtype)
        copy[:] = array.ravel()
        self._arrays.append(copy)
        return int(copy.ctypes.data)


def _load_library(cache_dir: Path) -> ctypes.CDLL:
    source = files(__package__).joinpath("int16.c").read_bytes()
    key = (source, *_FLAGS, platform.system(), *platform.libc_ver())
    binary = cached(cache_dir, "int16-kernel", key, lambda: _compile(source))
    # Loaded from a private copy: damage to a mapped file would crash the process.
    try:
        with tempfile.NamedTemporaryFile(suffix=".so") as copy:
            copy.write(binary)
            copy.flush()
            library = ctypes.CDLL(copy.name)
    except OSError as error:
        raise UnfitError(
            f"its library does not load ({error}); point TMPDIR at a folder that allows programs"
        ) from error
    floats = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
    library.fill_matrix.argtypes = (ctypes.POINTER(_Matrix), floats, ctypes.c_int)
    library.embed.argtypes = (ctypes.POINTER(_Network), floats, floats)
    library.fill_matrix.restype = library.embed.restype = None
    return library


def _compile(source: bytes) -> bytes:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        raise UnfitError(f"there is no C compiler {compiler[0]!r}; install gcc or clang for speed")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "int16.so"
        command = [*compiler, *_FLAGS, "-x", "c", "-", "-o", str(library)]
        result = subprocess.run(command, input=source, capture_output=True, check=False)
        if result.returncode:
            complaint = result.stderr.decode(errors="replace").strip()[-300:]
            raise UnfitError(f"{compiler[0]} failed ({complaint}); point CC at gcc or clang")
        return library.read_bytes()
