"""The frame graph's tensor operations, against OpenCV, NumPy and plain geometry."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from embryostream.inference.frame_graph import readout
from embryostream.inference.frame_graph.masks import Masks
from embryostream.inference.frame_graph.sampling import Frames, softened, turned
from embryostream.inference.graph_rows import Job, batch_of
from embryostream.inference.morphology.heads import TYPICAL_RADIUS

sides = st.integers(260, 900)


def noise(height, width):
    return np.random.default_rng([height, width]).integers(1, 256, (height, width), dtype=np.uint8)


def frames_of(*images, hide=False):
    batch = batch_of([Job(image) for image in images], multiple=128)
    pixels, sizes = torch.from_numpy(batch.pixels), torch.from_numpy(batch.sizes)
    return Frames.without_text(pixels, sizes) if hide else Frames(pixels.float(), sizes)


@settings(max_examples=12)
@given(sides, sides)
def test_shrinking_the_central_square_is_opencvs_resize_by_area(height, width):
    image, side = noise(height, width), min(height, width)
    square = image[(height - side) // 2 :, (width - side) // 2 :][:side, :side]

    found = frames_of(image).shrunk(256, torch.zeros(1, 2), 256)[0].numpy()

    differs = np.abs(found - cv2.resize(square, (256, 256), interpolation=cv2.INTER_AREA))
    assert differs.max() <= 1 and differs.mean() < 0.02


@settings(max_examples=25)
@given(sides, sides, st.floats(-150, 500), st.floats(-150, 500), st.floats(40, 900))
def test_a_window_shows_its_own_part_of_the_frame_and_the_edge_beyond_it(
    height, width, left, top, side
):
    image = cv2.GaussianBlur(noise(height, width).astype(np.float32), (0, 0), 2).astype(np.uint8)
    step = side / 64
    matrix = np.array([[step, 0, left + step / 2 - 0.5], [0, step, top + step / 2 - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fine = cv2.warpAffine(image.astype("f4"), matrix, (64, 64), None, flags, cv2.BORDER_REPLICATE)

    # Beside a larger frame, whose canvas must not show.
    frames = frames_of(image, noise(1000, 1000))
    found = frames.sampled(torch.tensor([[left, top, side]] * 2), 32)[0].numpy()

    assert found == pytest.approx(fine.reshape(32, 2, 32, 2).mean((1, 3)), abs=0.5)


@pytest.mark.parametrize(
    ("size", "hours"), [(500, np.s_[478:488, 449:481]), (800, np.s_[772:787, 726:776])]
)
def test_the_burned_in_text_is_blacked_out_and_little_else(size, hours):
    hidden = frames_of(noise(size, size), hide=True).pixels[0, :size, :size].numpy() == 0

    assert hidden[hours].all() and hidden[:, ::-1][hours].all()
    assert hidden.mean() == pytest.approx(2 * 0.06 * 0.14, abs=0.0005)


def test_softening_is_opencvs_gaussian_blur():
    image, inner = noise(64, 64), np.s_[4:-4, 4:-4]
    found = softened(torch.from_numpy(image)[None].float())[0].numpy()
    assert found[inner] == pytest.approx(cv2.GaussianBlur(image, (0, 0), 1.2)[inner], abs=0.51)


def test_the_eight_turns_are_numpys():
    image = noise(5, 5)
    found = turned(torch.from_numpy(image).expand(8, 1, 5, 5), torch.arange(8.0))[:, 0]
    assert found.tolist() == [np.rot90(image.T if n >= 4 else image, n).tolist() for n in range(8)]


@settings(max_examples=20)
@given(st.floats(0.4, 0.6), st.floats(0.4, 0.6), st.floats(0.12, 0.28))
def test_a_segmented_zona_gives_its_circles_despite_a_speck_outside(x, y, radius):
    rows, columns = (np.indices((40, 40)) + 0.5) / 40
    out = np.hypot(columns - x, rows - y)
    inward = [
        0 * out - 99,
        0 * out,
        150 * (radius + 0.07 - out),
        150 * (2 * radius + 0.07 - 2 * out),
    ]
    logits = torch.tensor(np.array(inward), dtype=torch.float32)[None]
    logits[0, 3, 1, 1] = 9

    outer, inner = readout.zona_outlines(logits)[0].numpy()

    assert inner == pytest.approx([x, y, *[radius] * 16], abs=0.006)
    assert outer == pytest.approx([x, y, *[radius + 0.07] * 16], abs=0.006)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=10, unique=True),
    st.integers(0, 8),
)
def test_the_strongest_instances_are_kept_in_order_and_each_only_once(places, count):
    maps = torch.zeros(1, 4, 40, 40)
    maps[0, 0], maps[0, 3] = -9, np.log(4 / TYPICAL_RADIUS)
    for rank, (row, column) in enumerate(places):
        maps[0, 0, 5 * row, 5 * column] = 3 - 0.2 * rank
        if rank < 4:  # A second peak that points at the same centre.
            maps[0, :2, 5 * row, 5 * column + 2] = torch.tensor([2.9 - 0.2 * rank, -2])

    outlines = readout.instances(maps, torch.tensor([float(count)]), 8)[0][0].numpy()

    kept = [[(5 * c + 0.5) / 40, (5 * r + 0.5) / 40, *[0.1] * 16] for r, c in places[:count]]
    assert outlines == pytest.approx(np.array(kept + [[0] * 18] * (8 - len(kept))), abs=1e-5)


def test_masks_show_walls_within_each_other_and_overlapping_cells_added_up():
    outlines = torch.zeros(1, 14, 18)
    for slot, x, radius in (1, 0.5, 0.45), (2, 0.5, 0.35), (3, 0.4, 0.2), (4, 0.6, 0.2):
        outlines[0, slot] = torch.tensor([x, 0.5, *[radius] * 16])

    zona, cells, pronuclei = Masks(160)(outlines)[0].round().numpy()

    assert zona[80, [2, 16, 80]].tolist() == [0, 170, 255]
    assert (zona > 212).sum() == pytest.approx(np.pi * (0.35 * 160) ** 2, rel=0.01)
    assert cells[80, [20, 32, 48, 80]].tolist() == [0, 160, 60, 120]
    assert not pronuclei.any()
