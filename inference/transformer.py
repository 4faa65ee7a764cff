"""The multimodal transformer of Kim et al. (2024), masked so that it cannot look ahead.

The sequence is [record, history..., newest..., class...]. History tokens see only earlier ones.
Each wanted score has its own newest-frame token and class token, which see the history before that
frame and nothing else. So one pass scores many prefixes, each exactly as if it stood alone.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from embryostream.inference.manifest import Architecture
from embryostream.inference.tokens import Tokens
from embryostream.schemas.records import MAX_HOURS


def between_knots(knots: Tensor, hours: Tensor) -> Tensor:
    """Interpolate a table whose rows stand evenly from hour 0 to hour 168."""
    position = (hours / MAX_HOURS).clamp(0, 1) * (len(knots) - 1)
    nearness = 1 - (position[..., None] - torch.arange(len(knots), device=knots.device)).abs()
    return nearness.clamp(min=0) @ knots


class Layer(nn.Module):
    """A pre-norm layer that can skip the outputs that nothing reads."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.heads
        self.attention_norm = nn.LayerNorm(shape.width)
        self.query = nn.Linear(shape.width, shape.width)
        self.key_value = nn.Linear(shape.width, 2 * shape.width)
        self.merge = nn.Linear(shape.width, shape.width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(shape.width),
            nn.Linear(shape.width, shape.width),
            nn.GELU(),
            nn.Linear(shape.width, shape.width),
        )

    def forward(self, tokens: Tensor, bias: Tensor, first_output: int) -> Tensor:
        normed = self.attention_norm(tokens)
        parts = self.query(normed[:, first_output:]), *self.key_value(normed).chunk(2, -1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(
            query, key, value, bias[:, None, first_output:]
        )
        tokens = tokens[:, first_output:] + self.merge(attended.transpose(1, 2).flatten(2))
        output: Tensor = tokens + self.feed_forward(tokens)
        return output


class ViabilityTransformer(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.frame_projection = nn.Linear(shape.frame_width, shape.width)
        self.record_projection = nn.Linear(shape.record_width, shape.width)
        self.class_token = nn.Parameter(0.02 * torch.randn(shape.width))
        self.temporal_embedding = nn.Parameter(torch.zeros(shape.time_knots, shape.width))
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width)
        self.head = nn.Sequential(
            nn.Linear(shape.width, shape.width), nn.ReLU(), nn.Linear(shape.width, 1)
        )

    def forward(self, batch: Tokens) -> Tensor:
        """Give a raw logit for each asked frame."""
        now = between_knots(self.temporal_embedding, batch.newest_hours)
        before = between_knots(self.temporal_embedding, batch.history_hours)
        tokens = torch.cat(
            [
                self.record_projection(batch.record)[:, None],
                self.frame_projection(batch.history) + before,
                self.frame_projection(batch.newest) + now,
                self.class_token + now,
            ],
            dim=1,
        )
        bias = attention_bias(batch)
        first_class_token = tokens.shape[1] - now.shape[1]
        for layer in self.layers:
            tokens = layer(tokens, bias, first_class_token if layer is self.layers[-1] else 0)
        logits: Tensor = self.head(self.norm(tokens))[..., 0]
        return logits


def attention_bias(batch: Tokens) -> Tensor:
    size, history = batch.history_hours.shape
    asked = batch.visible.shape[1]
    place = torch.arange(1 + history + 2 * asked, device=batch.visible.device)
    # The last place in [record, history...] that each token may see.
    horizon = torch.cat([place[: 1 + history].expand(size, -1), batch.visible, batch.visible], 1)
    own_newest = (place[:, None] - place == asked) & (place > history)
    allowed = (place <= horizon[..., None]) | (place[:, None] == place) | own_newest
    weight = functional.pad(batch.history_weight, (1, 2 * asked))
    return torch.where(allowed, weight[:, None], -torch.inf)
