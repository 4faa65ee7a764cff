"""The frame graph that a back end is to run. None of this imports PyTorch until it must."""

import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from embryostream.inference.embedding import Embedding
from embryostream.schemas.errors import InputError

if TYPE_CHECKING:
    from torch import nn

_SOURCES = (
    "backends/export.py",
    "backends/probes/*",
    "blastocyst_network.py",
    "frame_graph/*.py",
    "graph_rows.py",
    "morphology/heads.py",
    "morphology/network.py",
    "morphology/outlines.py",
    "views.py",
)


class Pipeline(BaseModel, frozen=True):
    embedding: Embedding
    morphology_weights: Path
    encoder_weights: Path | None
    pictures_only: bool = False
    """The encoder alone, for `opencv_masks`."""

    @property
    def version(self) -> tuple[str | bytes, ...]:
        """Give all that its outputs depend on, as a key for what is cached of it."""
        package = Path(__file__).parents[1]
        files = (file for pattern in _SOURCES for file in sorted(package.glob(pattern)))
        return repr((self.embedding, self.pictures_only)), *(file.read_bytes() for file in files)

    def module(self) -> "nn.Module":
        from embryostream.inference.frame_graph.encoders import frame_encoder
        from embryostream.inference.frame_graph.graph import FrameGraph, PictureGraph
        from embryostream.inference.morphology.network import Networks

        encoder = frame_encoder(self.embedding, self.encoder_weights)
        if encoder and self.pictures_only:
            return PictureGraph(encoder).eval()
        return FrameGraph(Networks.load(self.morphology_weights), self.embedding, encoder).eval()

    def in_child_process(self, *job: str) -> bytes:
        """Run a job of `export`, and keep PyTorch out of this process."""
        # -P keeps the working folder off the module path.
        command = [
            sys.executable,
            "-P",
            "-m",
            f"{__package__}.export",
            self.model_dump_json(),
            *job,
        ]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if result.returncode:
            cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(
                f"PyTorch cannot prepare the networks: {cause or 'it was killed'}. "
                "Make sure that torch and timm are installed and that 1 GB of memory is free."
            )
        return result.stdout
