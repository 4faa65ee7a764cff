"""A small residual network, in two sizes. Plain convolutions run well everywhere."""

from pathlib import Path
from typing import NamedTuple, Self

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from embryostream.inference.morphology.heads import FINDER, MORPHOLOGY, Layout

Heads = dict[str, Tensor]
"""A batch's maps and numbers, by their names in the Layout."""

_RARE = -4.0
_FINDER_PREFIX = "finder."


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def enlarged(squares: Tensor, factor: int) -> Tensor:
    """Interpolate [n, side, side] linearly. Two matrix products are quicker than one channel is."""
    cells = torch.arange(squares.shape[-1], device=squares.device)
    pixels = torch.arange(factor * squares.shape[-1], device=squares.device)
    places = ((pixels[:, None] + 0.5) / factor - 0.5).clamp(0, squares.shape[-1] - 1)
    weights = (1 - (places - cells).abs()).clamp(min=0)
    return weights @ squares @ weights.T


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(width, width), _convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.second(functional.relu(self.first(features))))


class Up(nn.Module):
    def __init__(self, coarse: int, fine: int, width: int) -> None:
        super().__init__()
        self.coarse, self.fine = _convolution(coarse, width, 1), _convolution(fine, width, 1)
        self.mix = _convolution(width, width)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        joined = functional.interpolate(self.coarse(coarse), scale_factor=2) + self.fine(fine)
        return functional.relu(self.mix(functional.relu(joined)))


class Network(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, widths, decoder = layout, layout.widths, layout.decoder_widths
        self.stem = _convolution(1, widths[0], 4, 2)
        self.down = nn.ModuleList(
            nn.Sequential(
                _convolution(inputs, width, stride=2),
                nn.ReLU(),
                *(Residual(width) for _ in range(blocks)),
            )
            for inputs, width, blocks in zip(widths, widths[1:], layout.blocks, strict=False)
        )
        self.up = nn.ModuleList(map(Up, (widths[-1], *decoder), widths[-2::-1], decoder))
        self.maps = nn.Conv2d(decoder[-1], sum(layout.maps.values()), 1)
        self.attention = nn.Conv2d(widths[-1], 1, 1)
        self.numbers = nn.Sequential(
            nn.Linear(2 * widths[-1], layout.hidden_width),
            nn.ReLU(),
            nn.Linear(layout.hidden_width, sum(layout.numbers.values())),
        )
        with torch.no_grad():  # Centres are rare, and training starts more calmly if it knows.
            for bias in self.maps.get_parameter("bias").split([*layout.maps.values()])[1:]:
                bias[0] = _RARE

    def forward(self, grey: Tensor) -> Heads:
        """Take grey levels as [n, side, side], where the side is a multiple of 32."""
        return self.heads(self.levelled(grey))

    def heads(self, levelled: Tensor) -> Heads:
        levels = [functional.relu(self.stem(levelled[:, None].to(self.maps.weight.dtype)))]
        for down in self.down:
            levels.append(down(levels[-1]))

        deepest = features = levels.pop()
        for up in self.up:
            features = up(features, levels.pop())
        weights = self.attention(deepest).flatten(2).softmax(2)
        pooled = torch.cat([(deepest.flatten(2) * weights).sum(2), deepest.mean((2, 3))], 1)
        maps, numbers = self.layout.maps, self.layout.numbers
        parts = self.maps(features).float().split([*maps.values()], 1)
        parts += self.numbers(pooled).float().split([*numbers.values()], 1)
        return dict(zip(maps | numbers, parts, strict=True))

    def levelled(self, grey: Tensor) -> Tensor:
        """Take out the exposure."""
        raise NotImplementedError


class MorphologyNetwork(Network):
    """Reads one embryo: its stage, its grades and the outlines of its parts."""

    def __init__(self) -> None:
        super().__init__(MORPHOLOGY)

    def levelled(self, grey: Tensor) -> Tensor:
        middle = slice(grey.shape[-1] // 4, -grey.shape[-1] // 4)
        exposure = grey[:, middle, middle].mean((1, 2), keepdim=True) + 1
        return (3 * (grey / exposure - 1)).clamp(max=4)


class FinderNetwork(Network):
    """Says where the embryos are in a picture, and how large."""

    def __init__(self) -> None:
        super().__init__(FINDER)

    def levelled(self, grey: Tensor) -> Tensor:
        # A faint embryo must stand out from lighting that varies far more across the frame.
        density = (grey + 12).log()
        broad = functional.avg_pool2d(density[:, None], 16)[:, 0]
        lighting = 0.8 * broad + 0.2 * broad.mean((1, 2), keepdim=True)
        return 2 * (4 * (density - enlarged(lighting, 16))).tanh()


class Networks(NamedTuple):
    """What a file of weights holds. One of format 1 has no finder, and reads the whole frame."""

    morphology: MorphologyNetwork
    finder: FinderNetwork | None

    @classmethod
    def load(cls, weights: Path) -> Self:
        state, morphology, finder = safetensors.torch.load_file(weights), MorphologyNetwork(), None
        if names := [name for name in state if name.startswith(_FINDER_PREFIX)]:
            finder = FinderNetwork().eval()
            finder.load_state_dict({n.removeprefix(_FINDER_PREFIX): state.pop(n) for n in names})
        morphology.load_state_dict(state)
        return cls(morphology.eval(), finder)

    def to_bytes(self) -> bytes:
        state = self.morphology.state_dict()
        state |= self.finder.state_dict(prefix=_FINDER_PREFIX) if self.finder else {}
        halved = {name: value.half() if value.ndim else value for name, value in state.items()}
        return safetensors.torch.save({n: value.contiguous().cpu() for n, value in halved.items()})
