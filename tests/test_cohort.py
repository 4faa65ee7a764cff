"""Which embryos a model learns from, and that no frame is embedded twice."""

import logging
import os
import sqlite3
import time
from contextlib import closing
from datetime import date

import numpy as np
import pytest

from embryostream.ingest.export import Export
from embryostream.ingest.sources.files import DiskFile
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.changes import WellHolds
from embryostream.schemas.errors import InputError
from embryostream.schemas.records import Outcome
from embryostream.schemas.settings import Settings
from embryostream.storage.outbox import Outbox, Readers
from embryostream.storage.store import ARCHIVE_FOLDER, FolderStore
from embryostream.stream_processors.embedder import Embedder
from embryostream.stream_processors.offline import timelines
from embryostream.training import cohort as reasons
from embryostream.training.examples import IN_DOUBT, NO_FRAMES, NO_USABLE_FRAMES
from embryostream.training.people import People
from embryostream.training.selection import OUTSIDE_DATES, too_recent
from support import lab as live
from support import recordings
from support.text_encoder import TextEncoder
from support.training_data import Clinic, QuickEncoder


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path, cycles=6)


def live_lab(clinic, encoder=QuickEncoder):
    lab = live.Lab()
    lab.encoder, lab.store = encoder(), FolderStore(clinic.folder / "live" / ARCHIVE_FOLDER)
    lab.restart()
    return lab


def vectors(cohort):
    return {example.embryo_id: example.vectors.tolist() for example in cohort.examples}


def test_every_embryo_is_counted_once_as_what_it_is(clinic):
    first, second, third, *_, last = clinic.dishes
    clinic.film(first, 4, [1, 2])
    clinic.film(first, 5, [1, 2], "EMPTY")
    clinic.outcomes += [
        {"embryo_id": f"{first}-5", "fate": "freeze"},
        {"embryo_id": f"{first}-6", "fate": "freeze"},
    ]
    clinic.outcomes[4] = {"embryo_id": f"{second}-2", "fate": "discard", "discard_reason": "poor"}
    clinic.outcomes[2] |= {"fate": "transfer", "births": 1, "transferred_on": "2021-12-30"}
    clinic.outcomes[3]["births"] = ""
    clinic.records[2]["first_frame_at"] = "2021-12-15T11:00Z"
    cohort = clinic.cohort("--as-of", "2022-11-01")

    assert cohort.flow.left_out == {
        IN_DOUBT: 3,
        NO_FRAMES: 1,
        NO_USABLE_FRAMES: 1,
        reasons.PENDING: 1,
    }
    assert cohort.flow.kept == {
        reasons.TRANSFERRED: 4,
        reasons.TOO_RECENT: 1,
        reasons.NONVIABLE: 4,
        "frozen": 4,
        "transferred, result unknown": 1,
        "discarded for another reason": 1,
    }
    labels = {example.embryo_id: example.label for example in cohort.examples}
    assert [labels[f"{first}-{well}"] for well in (1, 2, 3)] == [0, 0, 1]
    assert [labels[f"{second}-{well}"] for well in (1, 2, 3)] == [None] * 3
    assert labels[f"{last}-1"] is None
    assert f"{third}-1" not in labels
    assert {example.instrument for example in cohort.examples} == {"I100", "I101"}


def test_a_table_written_long_ago_loses_the_failures_after_its_last_birth():
    results = {1: 0.0, 2: None, 3: 1.0, 4: 0.0, 5: None, 6: 0.0}
    outcomes = {
        f"d-{month}": Outcome(
            embryo_id=f"d-{month}",
            fate="transfer",
            births_per_embryo=births,
            transferred_on=date(2020, month, 1),
        )
        for month, births in results.items()
    }
    assert too_recent(outcomes, {}, None) == {"d-4", "d-5", "d-6"}
    assert too_recent(outcomes, {}, date(2021, 3, 1)) == {"d-6"}


def test_dates_choose_whole_cycles_and_the_others_are_not_embedded(clinic):
    encoder = QuickEncoder()
    cohort = clinic.cohort("--from", "2022", encoder=encoder)
    assert {example.dish_id for example in cohort.examples} == {clinic.dishes[-1]}
    assert (cohort.flow.left_out, len(encoder.seen)) == ({OUTSIDE_DATES: 15}, 9)
    assert len(clinic.cohort("--until", "2021", inputs="e", frames=False).examples) == 15


def test_assumed_hours_are_refused_before_any_embedding_unless_allowed(clinic):
    del clinic.records[-1]["first_frame_at"]
    encoder = QuickEncoder()
    with pytest.raises(InputError, match=f"{clinic.dishes[-1]}.*--allow-assumed-hours"):
        clinic.cohort(encoder=encoder)
    assert not encoder.seen
    assert sum(e.hours_assumed for e in clinic.cohort("--allow-assumed-hours").examples) == 3


def test_kept_embeddings_outlast_a_kill_a_growing_recording_and_damage(clinic):
    class Killed(QuickEncoder):
        def embed(self, images, masks=(), turn=0):
            if len(self.seen) >= 18:
                raise KeyboardInterrupt
            return super().embed(images)

    with pytest.raises(KeyboardInterrupt):
        clinic.cohort(encoder=Killed())
    clinic.film(clinic.dishes[0], 1, [4])
    clinic.cohort(encoder=(resumed := QuickEncoder()))
    assert len(resumed.seen) == 6 * 9 - 18 + 1

    max((clinic.folder / "kept").rglob("*.npy"), key=lambda p: p.stat().st_size).write_bytes(b"cut")
    mended = clinic.cohort(encoder=(again := QuickEncoder()))
    assert len(again.seen) == 9
    assert vectors(mended) == vectors(clinic.cohort("--embeddings", clinic.folder / "fresh"))


@pytest.fixture
def files_read(monkeypatch):
    paths, read = [], DiskFile.read
    monkeypatch.setattr(DiskFile, "read", lambda file: paths.append(file.name) or read(file))
    return paths


def test_only_the_images_of_a_dish_that_changed_are_read_again(clinic, files_read):
    def dishes_read():
        files_read.clear()
        cohort = clinic.cohort()
        return cohort, {name[:-16] for name in files_read if "WELL3_RUN2" in name}

    first, _ = dishes_read()
    again, read = dishes_read()
    assert (vectors(again), read) == (vectors(first), set())

    # Of the same size, and with its old time put back, as a careful copy leaves it.
    path = clinic.folder / "frames" / f"{clinic.dishes[2]}_WELL2_RUN2.jpeg"
    before = path.stat()
    path.write_bytes(clinic.image(clinic.dishes[2], 2, 9))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    changed, read = dishes_read()
    assert read == {clinic.dishes[2]}
    assert vectors(changed) == vectors(clinic.cohort("--embeddings", clinic.folder / "fresh"))
    assert vectors(changed) != vectors(first)


def test_a_frame_that_could_not_be_read_is_tried_again_next_time(clinic, monkeypatch):
    def locked(file, read=DiskFile.read):
        if file.name.endswith("WELL2_RUN2.jpeg"):
            raise PermissionError
        return read(file)

    with monkeypatch.context() as patch:
        patch.setattr(DiskFile, "read", locked)
        assert sum(len(example.hours) for example in clinic.cohort().examples) == 48
    assert sum(len(example.hours) for example in clinic.cohort().examples) == 54


def test_an_image_replaced_inside_a_database_makes_another_edition(tmp_path):
    def edition():
        return recordings.export_of(tmp_path).edition(recordings.DISH)

    recordings.pdb(tmp_path, recordings.recording())
    before = edition()
    assert edition() == before
    with closing(sqlite3.connect(next(tmp_path.rglob("*.pdb")))) as database, database:
        database.execute("UPDATE IMAGES SET Image = zeroblob(length(Image)) WHERE Run = 3")
    assert edition() != before


@pytest.mark.parametrize(
    ("inputs", "video", "masks"), [("v", True, False), ("v'", False, True), ("e'", False, False)]
)
def test_embeddings_made_for_video_and_masks_serve_each_alone(clinic, inputs, video, masks):
    clinic.cohort(encoder=QuickEncoder(True, True), inputs="v+v'")
    narrow, fresh = QuickEncoder(video, masks), QuickEncoder(video, masks)
    served = clinic.cohort(encoder=narrow, inputs=inputs)
    computed = clinic.cohort("--embeddings", clinic.folder / "fresh", encoder=fresh, inputs=inputs)
    assert (len(narrow.seen), len(fresh.seen)) == (0, 54)
    assert vectors(served) == vectors(computed)


def test_turns_are_embedded_once_and_only_for_frames_that_become_tokens(tmp_path):
    clinic = Clinic(tmp_path, cycles=1, runs=8)
    clinic.records[0] |= {"interval": "20m", "first_frame_at": "2021-12-01T16:00Z"}
    encoder = QuickEncoder()
    for _ in range(2):
        first = clinic.cohort(encoder=encoder, thinned=True, turns=2).examples[0]
    assert first.hours.tolist() == pytest.approx([4, 5 + 1 / 3, 6 + 1 / 3])
    assert len(encoder.seen) == 3 * (8 + 2 * 3)
    images = [clinic.image(clinic.dishes[0], 1, run) for run in (1, 5, 8)]
    for turn, seen in enumerate((first.vectors, *first.turned)):
        assert np.array_equal(seen, QuickEncoder().embed(images, turn=turn)["vector"])


def test_pictures_come_again_for_the_hours_asked(clinic):
    cohort = clinic.cohort()
    ((example, hours, jpegs),) = cohort.images(cohort.examples[1:2], 24, 60)
    assert hours.tolist() == [30, 54]
    assert jpegs == [clinic.image(example.dish_id, 2, run) for run in (2, 3)]

    (clinic.folder / "frames" / f"{example.dish_id}_WELL2_RUN3.jpeg").unlink()
    with pytest.raises(InputError, match="images of C0 have changed"):
        list(cohort.images([example], 24, 60))


def test_supplied_masks_pass_the_cache_by(clinic):
    export = Export([clinic.folder / "frames"], Settings(records=clinic.tables()[0]))
    asked, encoder, kept = [], QuickEncoder(), clinic.folder / "kept"
    list(timelines(export, encoder, lambda *_: None, kept, asked.append))
    assert (len(asked), kept.exists()) == (54, False)
    for _ in range(2):
        list(timelines(export, encoder, lambda *_: None, kept))
    assert len(encoder.seen) == 2 * 54


@pytest.mark.parametrize("damaged", [False, True])
def test_a_live_archive_is_read_by_its_checkpoints_unless_they_are_damaged(
    tmp_path, monkeypatch, damaged
):
    clinic = Clinic(tmp_path, cycles=1, runs=7)
    export = Export([clinic.folder / "frames"], Settings(records=clinic.tables()[0]))
    lab, (dish,) = live_lab(clinic, TextEncoder), clinic.dishes
    lab.accept(live.record(dish, "C0", **dict(export.records[dish])))
    for run in range(1, 7):
        lab.send(*export.frames(dish, {run}))
    # The last run is stored, but no scorer has seen it.
    Embedder(lab.encoder, Outbox(lab.archive, Readers(), Metrics(), time.time)).handle(
        list(export.frames(dish, {7}))
    )
    for path in (tmp_path / "live").rglob("*.npz") if damaged else ():
        path.write_bytes(b"cut")

    keys, get = set(), FolderStore.get
    monkeypatch.setattr(FolderStore, "get", lambda s, key: keys.add(key) or get(s, key))
    stored = clinic.cohort("--data-dir", tmp_path / "live", frames=False, encoder=TextEncoder())
    assert sum("/embeddings/" in key for key in keys) == (7 if damaged else 1)
    assert [len(example.hours) for example in stored.examples] == [7] * 3
    assert vectors(stored) == vectors(clinic.cohort(encoder=TextEncoder()))


def test_a_live_archive_gives_the_same_cohort_and_embeds_only_for_another_encoder(clinic):
    export = Export([clinic.folder / "frames"], Settings(records=clinic.tables()[0]))
    lab = live_lab(clinic)
    for dish in clinic.dishes:
        record = export.records[dish]
        changes = [live.record(dish, record.cycle_id, **dict(record))]
        lab.accept(*changes, *export.frames(dish))
    lab.accept(live.record(clinic.dishes[0], "C0", "person", age=44))
    before = sorted((clinic.folder / "live").rglob("*"))

    def from_archive(encoder, **settings):
        flags = "--data-dir", clinic.folder / "live"
        return clinic.cohort(*flags, frames=False, encoder=encoder, settings=settings)

    same, other = QuickEncoder(), QuickEncoder(masks=True)
    stored = from_archive(same)
    from_archive(other)
    exported = clinic.cohort("--embeddings", clinic.folder / "fresh")
    assert (len(same.seen), len(other.seen)) == (0, 54)
    assert vectors(stored) == vectors(exported)
    assert stored.examples[0].record.age == 44
    assert sorted((clinic.folder / "live").rglob("*")) == before

    # The first patient's second cycle is known for hers, though the gateway had another key.
    people = People.of(exported.examples[:1], exported.key)
    assert len(people.unseen(stored.examples[3:], stored.key)) == 12
    unkeyed = from_archive(same, records=None)
    with pytest.raises(InputError, match="Give --records to both"):
        people.unseen(unkeyed.examples, unkeyed.key)


def test_a_moved_embryo_in_an_archive_is_one_example_with_the_frames_of_both_wells(clinic):
    dish, lab = clinic.dishes[0], live_lab(clinic)
    move = WellHolds(well=7, from_run=3, embryo_id=f"{dish}-1")
    frames = live.rounds(dish, [1], [1, 2]) + live.rounds(dish, [7], [3, 4])
    lab.accept(live.change(dish, move, "person"), *frames)
    cohort = clinic.cohort("--data-dir", clinic.folder / "live", frames=False)
    assert [(e.embryo_id, len(e.hours)) for e in cohort.examples] == [(f"{dish}-1", 4)]
    assert cohort.flow.left_out == {NO_FRAMES: 17}


def test_records_alone_need_no_frames_and_know_a_simulation_by_its_truth(clinic, caplog):
    caplog.set_level(logging.INFO)
    assert not any(
        e.simulated or len(e.hours) for e in clinic.cohort(inputs="e", frames=False).examples
    )
    assert "18 embryos" in caplog.text
    (clinic.folder / "truth").mkdir()
    (clinic.folder / "truth/embryos.csv").touch()
    assert all(e.simulated for e in clinic.cohort(inputs="e", frames=False).examples)
    with pytest.raises(InputError, match="need frames"):
        clinic.cohort(frames=False)
