"""The residual network of the second paper's Table 2, and several of them as a frame encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from embryostream.inference.members import Members, mahalanobis
from embryostream.inference.tokens import Question
from embryostream.inference.views import MID_GREY, SPREAD

TEXTURES = 16
"""The most channels of the second module by which a frame is judged familiar."""


def _block(
    inputs: int, outputs: int, side: int = 3, stride: int = 1, pad: bool = True
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2 * pad, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """ResNet-18's basic block."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        norm = nn.BatchNorm2d(channels)
        # Starting each block as the identity lets fifty layers take the paper's learning rate.
        nn.init.zeros_(norm.weight)
        second = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.branch = nn.Sequential(_block(channels, channels), second, norm)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(maps + self.branch(maps))


class BlastocystNetwork(nn.Module):
    """With 64 channels it is the paper's; fewer narrow every layer in proportion."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        first = _block(1, channels, 7), _block(channels, channels)
        self.stages = nn.ModuleList([nn.Sequential(*first, _block(channels, 2 * channels, 3, 2))])
        for wide in (channels * factor for factor in (2, 4, 8, 16)):
            blocks = (Residual(wide) for _ in range(3))
            self.stages.append(nn.Sequential(*blocks, _block(wide, 2 * wide, stride=2)))
        wide = 32 * channels
        for _ in range(2):
            blocks = (Residual(wide) for _ in range(2))
            self.stages.append(nn.Sequential(*blocks, _block(wide, wide, pad=False)))
        self.head = nn.Sequential(nn.MaxPool2d(3), nn.Flatten(), nn.Linear(wide, wide), nn.ReLU())
        self.last = nn.Linear(wide, 1)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Give a logit for each crop of grey levels, and the mean of a few early feature maps."""
        maps = ((pictures - MID_GREY) / SPREAD)[:, None].to(self.last.weight.dtype)
        maps = self.stages[1](self.stages[0](maps))
        textures = maps[:, :TEXTURES].mean((2, 3))
        for stage in self.stages[2:]:
            maps = stage(maps)
        return self.last(self.head(maps))[:, 0], textures


class BlastocystEnsemble(Members):
    """Runs in the embedder, as the frame encoder. The scorer only reads the logits it stored."""

    mean: Tensor
    whitening: Tensor

    def __init__(self, channels: int, members: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(BlastocystNetwork(channels) for _ in range(members))
        textures = min(TEXTURES, 4 * channels)
        self.width = members + textures
        self.register_buffer("mean", torch.zeros(textures))
        self.register_buffer("whitening", torch.eye(textures))

    def forward(self, pictures: Tensor) -> Tensor:
        """Give each member's logit, then the first member's textures."""
        logits, textures = zip(*(member(pictures) for member in self.members), strict=True)
        return torch.cat([torch.stack(logits, 1), textures[0]], 1).float()

    def logits(
        self, questions: Sequence[Question], member: int | None = None
    ) -> list[NDArray[np.float32]]:
        columns = slice(len(self.members)) if member is None else slice(member, member + 1)
        return [q.vectors[q.asked, columns].astype(np.float32) for q in questions]

    def stored(self) -> dict[str, Tensor]:
        # Kernels are nearly all of the file. A variance may be too small for half precision.
        return {name: v.half() if v.ndim == 4 else v for name, v in self.state_dict().items()}

    def distance(self, vectors: NDArray[np.float16]) -> NDArray[np.float32]:
        return mahalanobis(vectors[:, len(self.members) :], self.mean, self.whitening)


def load_encoder(weights: Path) -> nn.Module:
    """Open a bundle's networks, which map crops [n, 224, 224] to float32 [n, width]."""
    state = safetensors.torch.load_file(weights)
    members = sum(name.endswith(".last.bias") for name in state)
    ensemble = BlastocystEnsemble(len(state["members.0.stages.0.0.0.weight"]), members)
    ensemble.load_state_dict(state)
    return ensemble.eval()
