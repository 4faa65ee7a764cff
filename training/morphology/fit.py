"""Gradient descent for the finder and the morphology network."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch
from joblib import cpu_count
from torch import Tensor, nn
from torch.utils.data import DataLoader

from embryostream.inference.morphology.network import Heads, Network
from embryostream.training.morphology.lessons import Lesson
from embryostream.training.morphology.simulated import SimulatedLessons

WARM_UP_SHARE = 0.03
SETTLED_SHARE = 0.85
"""From here on the norms keep their statistics, and the weights learn to work with those."""
FRESH_SHARE = {"cpu": 0.25, "cuda": 0.14}
"""Of each batch. Drawing a frame takes longer than learning from it."""
POOL_STEPS = {"cpu": 2000, "cuda": 4000}
"""How long a lesson stays in the pool."""

Batch = TypeVar("Batch")


def simulated_batches(size: int, seed: int, device: torch.device) -> Iterator[Lesson[Tensor]]:
    """Draw batches from a pool of recent lessons, which new ones keep replacing."""
    on_gpu = device.type == "cuda"
    fresh = round(size * FRESH_SHARE[device.type])
    workers = cpu_count() - 1 if on_gpu else 0
    loader = DataLoader(SimulatedLessons(seed), fresh, num_workers=workers, pin_memory=on_gpu)
    capacity, pool, filled = fresh * POOL_STEPS[device.type], None, 0
    for lessons in loader:
        pool = pool or [
            part.new_empty(capacity, *part.shape[1:], device=device) for part in lessons
        ]
        for kept, part in zip(pool, lessons, strict=True):
            kept[filled % capacity :][:fresh].copy_(part, non_blocking=True)
        filled += fresh
        chosen = torch.randperm(min(filled, capacity), device=device)[:size]
        if len(chosen) == size:
            yield Lesson(*(kept[chosen] for kept in pool))


def fit(
    network: Network,
    batches: Iterable[tuple[float, Tensor, Batch]],
    losses: Callable[[Heads, Batch], dict[str, Tensor]],
    learning_rate: float,
    *,
    keep_statistics: bool = False,
) -> None:
    """Learn from pictures. Each batch has the share of the training that is done, and its truth."""
    device = next(network.parameters()).device
    narrow = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    network.train().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    for done, pictures, truth in batches:
        network.train(not keep_statistics and done < SETTLED_SHARE)
        rate = min(1, 0.02 + done / WARM_UP_SHARE) * (1 + math.cos(math.pi * done)) / 2
        optimiser.param_groups[0]["lr"] = learning_rate * rate
        levelled = network.levelled(pictures)
        with torch.autocast(device.type, torch.bfloat16, enabled=narrow):
            heads = network.heads(levelled)
        optimiser.zero_grad()
        torch.stack(list(losses(heads, truth).values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
    network.eval()
