"""The whole path from a decoded frame to its row: find, read, judge, cut and embed."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from embryostream.inference.embedding import Embedding
from embryostream.inference.frame_graph import readout, verdict
from embryostream.inference.frame_graph.exposure import exposed, levels, tightly_exposed
from embryostream.inference.frame_graph.finding import find
from embryostream.inference.frame_graph.masks import Masks
from embryostream.inference.frame_graph.sampling import (
    BLUR_REACH,
    Frames,
    around,
    nearly_rounded,
    rounded,
    softened,
    turned,
)
from embryostream.inference.graph_rows import NOT_SUPPLIED, SIGHT_PARTS, row_width
from embryostream.inference.morphology.heads import STRIDE
from embryostream.inference.morphology.network import Heads, Networks, enlarged
from embryostream.inference.views import PAPER, TIGHT, TIGHT_MARGIN
from embryostream.schemas.morphology import MOST_CELLS, MOST_PRONUCLEI, UNKNOWN, ZONA
from embryostream.storage.frame_table import WELL

SQUARE_SIDE = 256
"""At which a network of format 1, having no finder, reads the frame's central square."""
_PAPER_SQUARE = 299
"""The paper's view is cut from a frame whose shorter side is shrunk to this."""
_SHOWN_MARGIN = 1.5
"""Pages show the paper's box, so that siblings keep their sizes, but at most this many views."""


class FrameGraph(nn.Module):
    """No row depends on the others in its batch. `graph_rows` names what goes in and out."""

    def __init__(self, networks: Networks, embedding: Embedding, encoder: nn.Module | None) -> None:
        super().__init__()
        self.morphology, self.finder = networks
        self.embedding, self.encoder, self.masks = embedding, encoder, Masks(embedding.view.side)

    def half(self) -> Self:
        """Narrow the two large networks alone. Places in a frame need all of float32's digits."""
        for network in filter(None, (self.morphology, self.encoder)):
            network.half()
        return self

    def forward(self, pixels: Tensor, sizes: Tensor, turns: Tensor, supplied: Tensor) -> Tensor:
        frames = Frames.without_text(pixels, sizes)
        square = frames.central_square()

        # 1. Find the embryo, and read it.
        if self.finder:
            found = find(self.finder, frames)
            window = around(found.extent, TIGHT_MARGIN)
            picture = frames.sampled(window, TIGHT.side)
            shown = tightly_exposed(picture)
        else:
            thumbnail = frames.shrunk(SQUARE_SIDE, torch.zeros_like(sizes), SQUARE_SIDE)
            picture = Frames.without_text(thumbnail, torch.full_like(sizes, SQUARE_SIDE)).pixels
            window, shown = square, picture
        heads = self.morphology(shown)
        sight, reading = _read(heads, format_1=not self.finder)
        outlines = readout.moved(sight["outlines"], window, square)

        # 2. Judge it.
        if self.finder:
            well, quality = (
                found.well,
                verdict.after_finding(frames, found, window, picture, reading),
            )
            bounds = functional.pad(sizes, (2, 0))
        else:
            well = readout.well_outline(heads["zona"], format_1=True)
            quality = verdict.without_finder(frames, picture, reading)
            bounds = torch.cat([square[:, :2], square[:, :2] + square[:, 2:]], 1)
        outlines = torch.cat([well, outlines], 1)
        sight["outlines"] = torch.where(supplied[..., 2:3] == NOT_SUPPLIED, outlines, supplied)

        # 3. Cut the encoder's view, and embed it.
        centre = window[:, :2] + window[:, 2:] * reading.inside[:, :2]
        side = PAPER.side / _PAPER_SQUARE * square[:, 2:]
        if self.embedding.view == TIGHT:
            side = torch.maximum(window[:, 2:], torch.minimum(side, _SHOWN_MARGIN * window[:, 2:]))
            box = _within(bounds, window[:, :2] + window[:, 2:] / 2, side.minimum(square[:, 2:]))
            view, video = window, softened(shown)
        else:
            view = box = _within(bounds, centre, side)
            video = exposed(_paper_crop(frames, box), *levels(picture, reading.embryo), PAPER)
            video = nearly_rounded(
                video
            )  # DeiT-Ti's vector moves by a tenth without 8 bits' steps.
        vectors = self._embedded(video, readout.moved(sight["outlines"], square, view), turns)
        parts = (sight[name].flatten(1) for name in SIGHT_PARTS)
        return torch.cat([quality[:, None], box, *parts, *vectors], 1)

    def _embedded(self, video: Tensor, outlines: Tensor, turns: Tensor) -> list[Tensor]:
        if self.encoder is None:
            return []
        pictures = [video[:, None]] if self.embedding.video else []
        if self.embedding.masks:
            if self.embedding.view == TIGHT:  # Only some instruments show a well.
                outlines = functional.pad(outlines[:, WELL + 1 :], (0, 0, 1, 0))
            pictures.append(self.masks(outlines))
        stacked = turned(torch.cat(pictures, 1), turns)
        return [self.encoder(stacked.flatten(0, 1)).reshape(-1, self.embedding.width)]


class PictureGraph(nn.Module):
    """Takes each frame as a finished picture, and fills only the vector of its row."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def half(self) -> Self:
        self.encoder.half()
        return self

    def forward(self, pixels: Tensor, sizes: Tensor, turns: Tensor, supplied: Tensor) -> Tensor:
        places = torch.arange(PAPER.side, device=pixels.device)
        pictures = pixels.float().index_select(1, places).index_select(2, places)
        vectors = self.encoder(turned(pictures[:, None], turns)[:, 0])
        return functional.pad(vectors, (row_width(0), 0), value=1)


def _read(heads: Heads, *, format_1: bool) -> tuple[dict[str, Tensor], verdict.Reading]:
    """Give what is stored of a frame, but for the well's outline, and what it is judged by."""
    sight = {name: heads[name].softmax(1) for name in ("stage", "pronucleus_count", "expansion")}
    stage = sight["stage"][:, 1:UNKNOWN].argmax(1).float() + 1
    counted = sight["pronucleus_count"].argmax(1).float() * (stage == 1)
    walls = readout.zona_outlines(heads["zona"], format_1=format_1)
    cells, _ = readout.instances(heads["cells"], stage * (stage <= MOST_CELLS), MOST_CELLS)
    pronuclei, strength = readout.instances(heads["pronuclei"], counted, MOST_PRONUCLEI)
    sight |= {
        "pronuclear_clarity": strength[:, None],
        "fragmentation": heads["fragmentation"].clamp(0, 3),
        "grades": heads["grades"].clamp(0, 1),
        "outlines": torch.cat([walls, cells, pronuclei], 1),
    }
    parts = heads["zona"].softmax(1)
    embryo = enlarged(parts[:, ZONA:].sum(1), STRIDE)
    clarity = heads["clarity"].softmax(1)
    return sight, verdict.Reading(sight["stage"], clarity, parts, embryo, walls[:, 1])


def _within(bounds: Tensor, centre: Tensor, side: Tensor) -> Tensor:
    """Give the window about a centre, pushed inside left, top, right and bottom."""
    corner = torch.minimum(centre - side / 2, bounds[:, 2:] - side).maximum(bounds[:, :2])
    return torch.cat([corner, side], 1)


def _paper_crop(frames: Frames, box: Tensor) -> Tensor:
    """Shrink the frame, soften it, and cut the box between its pixels. Its place is not rounded."""
    square, inner = frames.central_square(), slice(BLUR_REACH, -BLUR_REACH)
    corner = (box[:, :2] - square[:, :2]) / square[:, 2:] * _PAPER_SQUARE
    picture = frames.shrunk(
        _PAPER_SQUARE, corner.floor() - BLUR_REACH, PAPER.side + 1 + 2 * BLUR_REACH
    )
    picture = rounded(softened(picture))[:, inner, inner]
    across, down = (corner - corner.floor())[..., None, None].unbind(1)
    picture = picture[:, :, :-1] + (picture[:, :, 1:] - picture[:, :, :-1]) * across
    return picture[:, :-1] + (picture[:, 1:] - picture[:, :-1]) * down
