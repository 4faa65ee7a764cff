"""Fit one blastocyst network from scratch, as the second paper does."""

import copy
import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from embryostream.inference.blastocyst_network import BlastocystNetwork
from embryostream.inference.graph_rows import Picture
from embryostream.storage.store import FolderStore
from embryostream.training.descent import device
from embryostream.training.stills import Stills, augmented

log = logging.getLogger(__name__)

DEFAULT_CHANNELS = 8
"""A member then has 7.5 million weights. With the paper's 64 it has 482 million."""
PAPER_EPOCHS = 200
LEARNING_RATE = 0.025
BATCH = 32
PICTURES_FOR_NORMS = 512

Labelled = Sequence[tuple[Stills, float]]


def oversampled(labels: NDArray[np.floating]) -> NDArray[np.int64]:
    """Give one epoch's embryos, with births repeated by the ratio of the others to them."""
    born = labels > 0
    multiple = max(1, round((~born).sum() / max(born.sum(), 1)))
    return np.arange(len(labels)).repeat(np.where(born, multiple, 1))


def fit_network(
    channels: int,
    train: Labelled,
    epochs: int,
    seed: Sequence[int],
    validation: Labelled = (),
    checkpoints: Path | None = None,
) -> BlastocystNetwork:
    """Give the network of the last epoch, or of the best one if there is a validation set.

    Without one, it can keep each epoch in `checkpoints` and resume from there.
    """
    torch.manual_seed(int(np.random.default_rng(seed).integers(2**32)))
    descent = _Descent(channels, train, epochs)
    path = checkpoints / _signature(channels, train, epochs, seed) if checkpoints else None
    done = descent.restore(path) if path and not validation else 0
    best_loss, best = np.inf, descent.network
    for epoch in range(done, epochs):
        # Each epoch has its own seed, so a resumed run draws what an unbroken one would have.
        rng = np.random.default_rng([*seed, epoch + 1])
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            loss = descent.epoch(epoch, rng)
        if not np.isfinite(loss):
            raise FloatingPointError("the blastocyst network's loss is not a number")
        if validation or epoch == epochs - 1:
            descent.settle_norms(rng)
        if validation and (held_out := _balanced_loss(descent.network, validation)) < best_loss:
            best_loss, best = held_out, copy.deepcopy(descent.network)
        if path:
            descent.save(path, epoch + 1)
        log.info("Epoch %d of %d: loss %.4f", epoch + 1, epochs, loss)
    return best.eval()


class _Descent:
    def __init__(self, channels: int, train: Labelled, epochs: int) -> None:
        self.network = BlastocystNetwork(channels)
        self.network.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._stills, self._epochs = [stills for stills, _ in train], epochs
        self._labels = np.array([label for _, label in train], np.float32)
        self._drawn = oversampled(self._labels)
        self._sgd = torch.optim.SGD(self.network.parameters(), momentum=0.9, weight_decay=3e-4)

    def epoch(self, epoch: int, rng: np.random.Generator) -> float:
        self.network.train()
        batches = np.array_split(rng.permutation(self._drawn), -(-len(self._drawn) // BATCH))
        total = 0.0
        for step, chosen in enumerate(batches):
            share = (epoch + step / len(batches)) / self._epochs
            self._sgd.param_groups[0]["lr"] = LEARNING_RATE * (1 + math.cos(math.pi * share)) / 2
            batch = _stacked([augmented(picture, rng) for picture in self._pictures(chosen, rng)])
            loss = _loss(self.network(batch)[0], self._labels[chosen])
            self._sgd.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 5.0)
            self._sgd.step()
            total += loss.item()
        return total / len(batches)

    @torch.no_grad()
    def settle_norms(self, rng: np.random.Generator) -> None:
        """It will be served pictures without black patches, whose statistics differ."""
        chosen = rng.permutation(self._drawn)[:PICTURES_FOR_NORMS]
        update_bn(_batches(self._pictures(chosen, rng)), self.network)

    def _pictures(self, embryos: NDArray[np.int64], rng: np.random.Generator) -> list[Picture]:
        """Take one of each, so that a long recording weighs no more than a short one."""
        each = (self._stills[index].pictures for index in embryos)
        return [pictures[int(rng.integers(len(pictures)))] for pictures in each]

    def save(self, path: Path, done: int) -> None:
        tensors = self.network.state_dict() | {"done": torch.tensor(done)}
        for name, weight in self.network.named_parameters():
            tensors[f"momentum.{name}"] = self._sgd.state[weight]["momentum_buffer"]
        data = safetensors.torch.save({name: value.contiguous() for name, value in tensors.items()})
        FolderStore(path.parent).put(path.name, data)

    def restore(self, path: Path) -> int:
        """Give the epochs done; none if there is no checkpoint that can be read."""
        try:
            tensors = safetensors.torch.load(path.read_bytes())
        except (OSError, SafetensorError):
            return 0
        for name, weight in self.network.named_parameters():
            momentum = torch.empty_like(weight).copy_(tensors.pop(f"momentum.{name}"))
            self._sgd.state[weight]["momentum_buffer"] = momentum
        done = int(tensors.pop("done"))
        self.network.load_state_dict(tensors)
        log.info("Resumed after epoch %d.", done)
        return done


def _signature(channels: int, train: Labelled, epochs: int, seed: Sequence[int]) -> str:
    """Name all that a run depends on, so that it never resumes from another's checkpoint."""
    digest = hashlib.sha256(repr((channels, epochs, seed, [label for _, label in train])).encode())
    for stills, _ in train:
        digest.update(np.stack(stills.pictures).tobytes())
    return f"cnn-{digest.hexdigest()[:16]}.safetensors"


@torch.inference_mode()
def last_logits(network: BlastocystNetwork, embryos: Labelled) -> Tensor:
    batches = _batches([stills.pictures[-1] for stills, _ in embryos])
    return torch.cat([network.eval()(batch)[0] for batch in batches]).cpu()


@torch.inference_mode()
def encoded(encoder: nn.Module, pictures: Sequence[Picture]) -> NDArray[np.float16]:
    """Give what the embedder will store."""
    return torch.cat([encoder(batch) for batch in _batches(pictures)]).half().cpu().numpy()


def _balanced_loss(network: BlastocystNetwork, embryos: Labelled) -> float:
    labels = np.array([label for _, label in embryos], np.float32)
    drawn = oversampled(labels)
    return float(_loss(last_logits(network, embryos)[drawn], labels[drawn]))


def _loss(logits: Tensor, labels: NDArray[np.float32]) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(labels).to(logits))


def _stacked(pictures: Sequence[Picture]) -> Tensor:
    return torch.from_numpy(np.stack(pictures)).to(device()).float()


def _batches(pictures: Sequence[Picture]) -> Iterator[Tensor]:
    return (_stacked(pictures[first : first + BATCH]) for first in range(0, len(pictures), BATCH))
