"""The frozen networks that turn a view into a vector: DeiT-Ti, or any other of timm's."""

from pathlib import Path
from typing import Any, Self

import timm
import torch
from timm.layers.pos_embed import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional

from embryostream.inference.backends.weights import ENCODER, find_weights, sha256_of
from embryostream.inference.blastocyst_network import load_encoder
from embryostream.inference.embedding import CNN, Embedding, FrameEncoder
from embryostream.inference.frame_graph.exposure import distances
from embryostream.inference.views import PAPER, TIGHT, View
from embryostream.schemas.errors import InputError


def frame_encoder(embedding: Embedding, weights: Path | None) -> nn.Module | None:
    """Give the module that maps grey levels as [n, side, side] to float32 vectors."""
    if not embedding.width:
        return None
    if weights is None:
        return nn.Flatten()
    if embedding.encoder.name == ENCODER:
        return Deit(weights, embedding.view)
    name = embedding.encoder.name
    return load_encoder(weights) if name == CNN else TimmEncoder(name, weights)


class TimmEncoder(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, name: str, weights: Path) -> None:
        super().__init__()
        self._model: Any = timm.create_model(
            name, pretrained=True, num_classes=0, pretrained_cfg_overlay={"file": str(weights)}
        )
        config: Any = self._model.pretrained_cfg
        self._size = config["input_size"][1:] if config.get("fixed_input_size") else None
        self.register_buffer("mean", torch.tensor(config["mean"]).view(-1, 1, 1))
        self.register_buffer("spread", torch.tensor(config["std"]).view(-1, 1, 1))

    def forward(self, grey: Tensor) -> Tensor:
        grey = grey[:, None] / 255
        if self._size and tuple(self._size) != grey.shape[2:]:
            grey = functional.interpolate(grey, self._size, mode="bilinear")
        vectors: Tensor = self._model((grey.to(self.mean.dtype) - self.mean) / self.spread)
        return vectors.float()


class Deit(TimmEncoder):
    """timm's own layers. Of the tight view they get only the patches inside its disc."""

    patches: Tensor
    positions: Tensor

    def __init__(self, weights: Path, view: View) -> None:
        super().__init__(ENCODER, weights)
        model = self._model
        grid = view.side // model.patch_embed.patch_size[0]
        inside = distances(grid, torch.device("cpu")).flatten() < (1 if view == TIGHT else 2)
        positions = resample_abs_pos_embed(model.pos_embed.detach(), [grid, grid])
        self.register_buffer("patches", inside.nonzero()[:, 0])
        self.register_buffer("positions", positions[:, functional.pad(inside, (1, 0), value=True)])

        # Three equal channels and their normalisation fold into the patches' projection.
        colour = model.patch_embed.proj
        weight = colour.weight.detach() / self.spread
        self.projection = nn.Linear(weight[0, 0].numel(), len(weight))
        self.projection.weight.data = weight.sum(1).flatten(1)
        self.projection.bias.data = colour.bias.detach() + (weight * (0.5 - self.mean)).sum(
            (1, 2, 3)
        )

    def half(self) -> Self:
        """Narrow the matrix products alone. The norms and the blocks' sum could overflow."""
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                layer.half().register_forward_pre_hook(lambda _, inputs: inputs[0].half())
        return self

    def forward(self, grey: Tensor) -> Tensor:
        model, side = self._model, self._model.patch_embed.patch_size[0]
        tiles = (grey / 255 - 0.5).unflatten(2, (-1, side)).unflatten(1, (-1, side))
        patches = tiles.transpose(2, 3).flatten(3).flatten(1, 2).index_select(1, self.patches)
        first = model.cls_token.expand(grey.shape[0], -1, -1)
        tokens = torch.cat([first, self.projection(patches).float()], 1) + self.positions
        *blocks, last = model.blocks
        for block in blocks:
            tokens = block(tokens)
        # Only the class token is wanted of the last block.
        token = (tokens + last.attn(last.norm1(tokens)))[:, 0]
        vectors: Tensor = model.norm(token + last.mlp(last.norm2(token)))
        return vectors


def timm_encoder(name: str, weights_dir: Path | None) -> FrameEncoder:
    """Fetch a network's weights, and pin it down for a bundle's manifest."""
    try:
        config = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        config = None
    if config is None or not config.has_weights:
        raise InputError(
            f"timm has no pretrained network called {name!r}. "
            "Give --encoder a name such as resnet18.a1_in1k."
        )
    name = f"{name.partition('.')[0]}.{config.tag}"
    weights = find_weights(weights_dir, name, sha256=None)
    with torch.inference_mode():
        width = TimmEncoder(name, weights).eval()(torch.zeros(1, PAPER.side, PAPER.side)).shape[1]
    return FrameEncoder(name, sha256_of(weights), width)
