"""Go on training the morphology network, with a lab's own labels or without, and the finder."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.utils.data import default_collate

from embryostream.inference.frame_graph.exposure import tightly_exposed
from embryostream.inference.morphology.heads import NEAR_SIDE, WHOLE_SIDE
from embryostream.inference.morphology.network import FinderNetwork, MorphologyNetwork
from embryostream.inference.views import TIGHT
from embryostream.schemas.morphology import UNKNOWN
from embryostream.training.descent import device
from embryostream.training.morphology.augment import augment
from embryostream.training.morphology.finder_lessons import FinderLesson, FinderLessons
from embryostream.training.morphology.fit import fit, simulated_batches
from embryostream.training.morphology.lessons import NOT_LABELLED, ROOM, Lesson
from embryostream.training.morphology.losses import finder_losses, morphology_losses

Lessons = Sequence[Lesson[NDArray[Any]]]

TUNING_RATE, SIMULATION_RATE, SCRATCH_RATE = 2e-4, 4e-4, 3e-3
FINDER_RATE = 1e-3
BATCH = {"cpu": 24, "cuda": 240}
FINDER_BATCH = 32


def tune(
    network: MorphologyNetwork,
    lessons: Lessons,
    steps: int,
    seed: int,
    progress: Callable[[int, int], None],
    *,
    from_scratch: bool = False,
) -> None:
    """Half of each batch is simulated, so that what the lab did not label is not forgotten."""
    on = device()
    rng, own = np.random.default_rng(seed), BATCH[on.type] // 2 if lessons else 0
    torch.manual_seed(seed)
    # Outlines are slow to draw, so there are few, and they are shown as often as stages are.
    outlined = np.array([each.outlined.any() for each in lessons], bool)
    weights = np.where(outlined, 1 / max(outlined.sum(), 1), 1 / max((~outlined).sum(), 1))

    def batches() -> Iterator[tuple[float, Tensor, tuple[Lesson[Tensor], Tensor]]]:
        simulated = simulated_batches(BATCH[on.type] - own, seed, on)
        for step, batch in zip(range(steps), simulated, strict=False):
            if own:
                chosen = rng.choice(len(lessons), own, p=weights / weights.sum())
                real = default_collate([lessons[index] for index in chosen])
                joined = zip(real, batch, strict=True)
                batch = Lesson(*(torch.cat([first.to(on), rest]) for first, rest in joined))
            bent, clarity = augment(batch)
            yield step / steps, bent.picture, (bent, clarity)
            progress(step + 1, steps)

    rate = SCRATCH_RATE if from_scratch else TUNING_RATE if lessons else SIMULATION_RATE
    fit(
        network.to(on),
        batches(),
        lambda heads, truth: morphology_losses(heads, *truth),
        rate,
        keep_statistics=bool(lessons) and not from_scratch,
    )
    network.cpu()


def tuned_finder(
    finder: FinderNetwork, steps: int, seed: int, threads: int, from_scratch: bool
) -> FinderNetwork:
    """Train on the simulator, on the CPU: drawing its lessons takes as long as learning them."""
    torch.set_num_threads(threads)
    lessons = FinderLessons(seed)

    def batches() -> Iterator[tuple[float, Tensor, FinderLesson[Tensor]]]:
        for step in range(steps):
            side = NEAR_SIDE if step % 2 else WHOLE_SIDE
            batch = default_collate([lessons.draw(side) for _ in range(FINDER_BATCH)])
            yield step / steps, batch.picture.float(), batch

    fit(finder, batches(), finder_losses, SCRATCH_RATE if from_scratch else FINDER_RATE)
    return finder


@torch.inference_mode()
def stage_accuracy(network: MorphologyNetwork, lessons: Lessons) -> float | None:
    """Give the share of labelled frames whose stage is exactly right, each judged alone."""
    right, side = [], round(TIGHT.side * ROOM)
    view = slice((side - TIGHT.side) // 2, (side + TIGHT.side) // 2)
    for each in lessons:
        if each.stage != NOT_LABELLED:
            picture = torch.from_numpy(each.picture)[None, None].float()
            shrunk = functional.interpolate(picture, side, mode="bilinear", antialias=True)
            stages = network(tightly_exposed(shrunk[:, 0, view, view]))["stage"][0]
            right.append(1 + int(stages[1:UNKNOWN].argmax()) == each.stage)
    return round(float(np.mean(right)), 3) if right else None
