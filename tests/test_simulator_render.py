"""Frames are repeatable, and their masks tell the truth about them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import simplejpeg

from embryostream.simulator.cohort import Fault, draw_cohort
from embryostream.simulator.render import INSIDE_ZONA, ZONA, render, render_jpeg, render_masks


@pytest.fixture(scope="module")
def embryos():
    return [embryo for cycle in draw_cohort(40, seed=7, faults=0) for embryo in cycle.embryos]


@pytest.fixture
def embryo(embryos):
    usable = next(embryo for embryo in embryos if embryo.development.usable)
    plain = replace(usable.instrument, captions=False, size=500)
    return replace(usable, instrument=plain, removed_at=168)


def instances(mask):
    return int(np.bitwise_or.reduce(mask, axis=None)).bit_count()


def test_a_frame_is_the_same_whatever_was_drawn_in_between(embryos, embryo):
    first = render_jpeg(embryo, 60)
    assert render_jpeg(embryo, 60.25) != first
    render_jpeg(embryo, 110)
    render_masks(embryo, 60)
    render_jpeg(embryos[-1], 60)
    assert render_jpeg(embryo, np.float64(60)) == first


def test_the_size_is_the_instruments_unless_one_is_asked_for(embryo):
    large = replace(embryo, instrument=replace(embryo.instrument, size=800))
    assert simplejpeg.decode_jpeg_header(render_jpeg(large, 30))[:2] == (800, 800)
    assert render(large, 30, size=256).shape == render_masks(large, 30, size=256).zona.shape


def test_masks_agree_with_the_stage(embryos):
    rng = np.random.default_rng(0)
    for embryo in embryos[:100]:
        hours, life = 120 * rng.random() ** 1.5, embryo.development
        masks, stage = render_masks(embryo, hours, size=500), embryo.stage(hours)
        assert set(np.unique(masks.zona)) == {0, 1, 2, 3}
        assert instances(masks.cells) == (int(stage) if stage.isdigit() else 0)
        assert instances(masks.pronuclei) == life.pronuclei * (life.t_pna <= hours < life.t_pnf)
        assert (masks.zona[masks.cells > 0] == INSIDE_ZONA).all()
        assert masks.cells[masks.pronuclei > 0].all()


@pytest.mark.parametrize("hours", [18, 45, 90, 118])
def test_the_mask_lies_where_the_embryo_was_drawn(embryo, hours):
    emptied = replace(embryo, removed_at=0)
    drawn = cv2.absdiff(render(embryo, hours), render(emptied, hours)) > 8
    assert (render_masks(embryo, hours).zona[drawn] >= ZONA).mean() > 0.95


def test_an_emptied_well_has_no_embryo(embryo):
    assert embryo.stage(169) == "empty"
    assert set(np.unique(render_masks(embryo, 169).zona)) == {0, 1}


def test_expansion_widens_the_embryo_and_thins_the_zona(embryo):
    before, after = (render_masks(embryo, h).zona for h in (80, embryo.development.t_eb + 12))
    assert (after == INSIDE_ZONA).sum() > 1.4 * (before == INSIDE_ZONA).sum()
    assert (after == ZONA).sum() < 0.6 * (before == ZONA).sum()


@pytest.mark.parametrize("trait", ["icm", "te", "fragmentation"])
def test_what_sets_the_chance_shows_in_the_frame(embryo, trait):
    life = embryo.development
    hours = 60 if trait == "fragmentation" else life.t_eb
    low, high = (replace(embryo, development=replace(life, **{trait: v})) for v in (0.05, 0.55))
    assert (cv2.absdiff(render(low, hours), render(high, hours)) > 8).sum() > 1000


def test_a_fault_spoils_only_its_own_hours(embryo):
    dark, blurred = (replace(embryo, fault=Fault(kind, 40, 50)) for kind in ("dark", "blurred"))
    assert render(dark, 45).mean() < 0.1 * render(embryo, 45).mean()
    inside = render_masks(embryo, 45).zona == INSIDE_ZONA
    sharp, soft = (cv2.Sobel(render(e, 45), cv2.CV_32F, 0, 1)[inside] for e in (embryo, blurred))
    assert soft.std() < 0.5 * sharp.std()
    assert render_jpeg(dark, 51) == render_jpeg(embryo, 51)


@pytest.mark.parametrize("size", [500, 800])
def test_captions_stay_in_the_bottom_corners(embryo, size):
    captioned = replace(embryo, well=16, instrument=replace(embryo.instrument, captions=True))
    rows, columns = np.nonzero(render(captioned, 167.5, size) != render(embryo, 167.5, size))
    assert rows.min() > 0.94 * size
    assert np.minimum(columns, size - columns).max() < 0.14 * size


def test_other_optics_change_the_frames_and_not_the_biology():
    usual, others = (draw_cohort(90, seed=8, other_optics=share) for share in (0, 1))
    cameras = {cycle.embryos[0].instrument for cycle in others}

    for first, second in zip(usual, others, strict=True):
        assert [e.development for e in first.embryos] == [e.development for e in second.embryos]
    assert all(cycle.embryos[0].instrument.rim for cycle in usual)
    assert (
        {each.bright_field for each in cameras} == {each.rim for each in cameras} == {True, False}
    )
    assert len({each.aspect for each in cameras}) >= 3


@pytest.mark.parametrize("field", [400, 2400])
def test_with_no_rim_the_mask_lies_on_the_embryo_wherever_that_is(embryo, field):
    camera = replace(embryo.instrument, bright_field=True, rim=False, field=field, aspect=4 / 3)
    embryo = replace(embryo, instrument=replace(camera, size=960))
    zona = render_masks(embryo, 45).zona
    drawn = np.abs(render(embryo, 45).astype(int) - render(embryo, 169))

    assert zona.shape == drawn.shape == (960, 1280)
    assert zona.min() == 1
    assert np.sqrt((zona >= ZONA).sum() * 4 / np.pi) == pytest.approx(260 * 960 / field, rel=0.2)
    assert drawn[zona == INSIDE_ZONA].mean() > 3 * drawn[zona < ZONA].mean()
