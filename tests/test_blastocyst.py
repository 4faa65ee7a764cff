import csv
import io
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from embryostream.cli.main import main
from embryostream.inference.blastocyst_network import BlastocystNetwork, Residual, load_encoder
from embryostream.inference.bundle import WEIGHTS, Bundle
from embryostream.inference.embedding import PIXELS
from embryostream.schemas.errors import InputError
from embryostream.schemas.records import Outcome, Record
from embryostream.simulator.cohort import draw_cohort
from embryostream.simulator.render import render_jpeg
from embryostream.storage.frame_table import frame_table
from embryostream.training import blastocyst, blastocyst_fit
from embryostream.training.blastocyst import fit_cnn, judge_cnn
from embryostream.training.blastocyst_fit import fit_network, last_logits, oversampled
from embryostream.training.examples import Example
from embryostream.training.fit import Recipe
from embryostream.training.stills import Stills, augmented, read_stills


def flat(grey):
    return np.full((224, 224), grey, np.uint8)


def example(index, born, fate="transfer"):
    births = float(born) if fate == "transfer" else None
    outcome = Outcome(embryo_id=f"D{index}-1", fate=fate, births_per_embryo=births)
    return Example(
        embryo_id=outcome.embryo_id,
        cycle_id=f"C{index // 2}",
        record=Record(),
        outcome=outcome,
        label=float(born),
    )


def test_the_modules_have_the_sizes_of_the_papers_table():
    with torch.device("meta"):
        network, maps = BlastocystNetwork(64), torch.zeros(2, 1, 224, 224)
    sizes = []
    for stage in network.stages:
        inside = stage[:-1](maps)
        maps = stage[-1](inside)
        residuals = sum(isinstance(block, Residual) for block in stage)
        sizes.append((residuals, *inside.shape[1:3], *maps.shape[1:3]))
    assert sizes == [
        (0, 64, 224, 128, 112),
        (3, 128, 112, 256, 56),
        (3, 256, 56, 512, 28),
        (3, 512, 28, 1024, 14),
        (3, 1024, 14, 2048, 7),
        (2, 2048, 7, 2048, 5),
        (2, 2048, 5, 2048, 3),
    ]
    assert network.head(maps).shape == (2, 2048)


def test_augmentation_leaves_one_in_sixteen_in_place_and_blacks_out_a_few_percent():
    rng = np.random.default_rng(0)
    picture = rng.integers(100, 200, (224, 224), np.uint8)
    changed = np.array([augmented(picture, rng) for _ in range(320)])
    black = (changed == 0).mean((1, 2))
    assert np.quantile(black, [0.25, 0.75]) == pytest.approx([0.0275, 0.0425], abs=0.004)
    in_place = ((changed == picture) | (changed == 0)).all((1, 2))
    assert in_place.mean() == pytest.approx(1 / 16, abs=0.03) and picture.min() >= 100


def test_births_are_repeated_by_the_ratio_of_the_others_to_them():
    drawn = oversampled(np.array([1, 0.5] + [0] * 32))
    assert np.bincount(drawn).tolist() == [16, 16] + [1] * 32


DARK_AND_BRIGHT = [(Stills(np.array([110.0]), [flat(100 + 60 * born)]), born) for born in (0, 1)]


def test_a_narrow_network_learns():
    network = fit_network(1, DARK_AND_BRIGHT, 6, [0], validation=DARK_AND_BRIGHT)
    dark, bright = last_logits(network, DARK_AND_BRIGHT)
    assert bright > dark + 0.2


def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path, monkeypatch):
    def fit(checkpoints):
        return fit_network(1, DARK_AND_BRIGHT, 2, [0], checkpoints=checkpoints).state_dict()

    unbroken, draw = fit(None), Mock(wraps=augmented)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(blastocyst_fit, "update_bn", Mock(side_effect=KeyboardInterrupt))
        fit(tmp_path)
    monkeypatch.setattr(blastocyst_fit, "augmented", draw)
    torch.testing.assert_close(fit(tmp_path), unbroken, rtol=0, atol=0)
    assert draw.call_count == len(DARK_AND_BRIGHT)


def test_pictures_are_taken_within_the_hours_or_from_a_single_still():
    films = {0: np.arange(0, 140.0), 1: np.arange(0, 100.0), 2: [136.0], 3: [68.0]}
    examples = [example(index, True) for index in films]
    images = [(e, np.array(h), list(h)) for e, h in zip(examples, films.values(), strict=True)]
    cohort = SimpleNamespace(examples=examples, images=lambda *_: images)

    def embed(hours):
        table = frame_table(len(hours), PIXELS.width)
        table["vector"] = np.reshape(hours, (-1, 1))
        return table

    stills = read_stills(cohort, SimpleNamespace(embed=embed))
    assert stills.keys() == {"D0-1", "D2-1"} and stills["D2-1"].hours == [136]
    hours, pictures, others = stills["D0-1"]
    assert [picture[0, 0] for picture in pictures] == hours.tolist()
    assert 105 <= hours[0] < 109 and 121 < hours[-1] <= 125 and len(hours) == 6
    assert others and not any(105 <= picture[0, 0] <= 125 for picture in others)


def test_both_protocols_test_on_cycles_that_the_network_never_saw(monkeypatch):
    examples = [example(i, i % 3 == 0, "discard" if i % 3 == 1 else "transfer") for i in range(140)]
    stills = {e.embryo_id: Stills(np.array([110.0]), [e]) for e in examples}
    runs = []

    def fit(channels, train, epochs, seed, validation):
        runs.append((len(train), len(validation)))
        return {each.pictures[0].cycle_id for each, _ in [*train, *validation]}

    def tell_discards(seen, test):
        embryos = [each.pictures[0] for each, _ in test]
        assert seen.isdisjoint(embryo.cycle_id for embryo in embryos)
        return torch.tensor([float(embryo.transferred) for embryo in embryos])

    monkeypatch.setattr(blastocyst, "fit_network", fit)
    monkeypatch.setattr(blastocyst, "last_logits", tell_discards)
    results = judge_cnn(examples, stills, Recipe())
    assert np.array(runs) == pytest.approx(np.array([(112, 0)] * 5 + [(100, 20)]), abs=2)
    assert sum(fold.embryos for fold in results.by_fold) == 140
    mean = np.mean([fold.with_discards for fold in results.by_fold])
    assert (mean, results.test.with_discards) == pytest.approx((0.75, 0.75), abs=0.06)
    assert {each.transferred for each in (*results.by_fold, results.test)} == {0.5}


@pytest.mark.parametrize(("channels", "cause"), [(8, "No embryo has a usable"), (65, "1 to 64")])
def test_what_cannot_be_fitted_is_refused(channels, cause):
    with pytest.raises(InputError, match=cause):
        fit_cnn([example(0, True)], {}, Recipe(), "0" * 64, channels)


def test_a_folder_of_stills_trains_a_bundle_that_scores_within_its_hours(tmp_path, capsys):
    embryos = [e for cycle in draw_cohort(6, 0, faults=0) for e in cycle.embryos][:24]
    stills, film, model = (tmp_path / name for name in ("stills", "film", "model"))
    stills.mkdir()
    film.mkdir()
    records, outcomes = ["cycle_id,dish_id"], ["embryo_id,fate,births,transferred_on"]
    for index, embryo in enumerate(embryos):
        (stills / f"D{index}-1_1_116.jpg").write_bytes(render_jpeg(embryo, 116, 250))
        records.append(f"C{index},D{index}")
        outcomes.append(f"D{index}-1,transfer,{index % 2},2020-01-20")
    for run, hours in enumerate((104, 116, 126), 1):
        (film / f"D99-1_{run}_{hours}.jpg").write_bytes(render_jpeg(embryos[0], 116, 250))
    (tmp_path / "records.csv").write_text("\n".join(records))
    (tmp_path / "outcomes.csv").write_text("\n".join(outcomes))

    flags = ["--pattern", "{embryo}_{run}_{hours}.jpg", "--backend", "reference"]
    tables = [f"--{name}={tmp_path / name}.csv" for name in ("records", "outcomes")]
    recipe = ["--method=cnn", "--width=1", "--epochs=1", f"--embeddings={tmp_path / 'kept'}"]
    assert main(["train", str(stills), *flags, *tables, *recipe, f"--out={model}"]) == 0
    capsys.readouterr()
    assert main(["score", str(film), *flags, f"--model={model}", "--format=csv"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["status"] for row in rows] == ["unscored", "ok", "unscored"]
    assert 0.2 < float(rows[1]["viability"]) < 0.8

    bundle, encoder = Bundle.load(str(model)), load_encoder(model / WEIGHTS)
    noise = torch.from_numpy(np.random.default_rng(0).choice([0, 255], (1, 224, 224))).float()
    with torch.inference_mode():
        vectors, halved = encoder(noise), encoder.half()(noise)
    assert halved.shape == (1, bundle.manifest.encoder.width) and halved.dtype == torch.float32
    assert halved.numpy() == pytest.approx(vectors.numpy(), rel=0.05, abs=0.05)
    assert not bundle.familiar(vectors.half().numpy()).any()
