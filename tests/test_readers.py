"""Each kind of export gives the same frames, to `score` and to a gateway."""

import gc
import sqlite3
import tracemalloc
import zipfile
from contextlib import closing
from datetime import datetime, timedelta
from functools import partial
from itertools import product

import numpy as np
import pytest

from embryostream.ingest import catalogue
from embryostream.ingest.sources.clock import believable
from embryostream.schemas.errors import InputError
from embryostream.schemas.identifiers import FrameId
from embryostream.storage.jpeg import decode_grey
from support import recordings as write
from support.recordings import DISH, PATIENT, Shot, export_of, frames_in, jpeg, put, recording
from support.site import Site

TIMED = write.nantes, write.hours_in_name, write.pdb
PLANES = -15, 0, 15


def wall(text):
    return datetime.fromisoformat(text)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", [write.named, write.plane_folders, *TIMED])
def test_every_layout_gives_the_same_frames_offline_and_live(layout, zipped, tmp_path):
    shots = [s for s in recording(planes=PLANES) if s[:3] != (2, 2, 0)]
    site = Site(tmp_path)
    folder = (tmp_path if zipped else site.folder) / PATIENT
    layout(folder, shots)
    for stray in ("Thumbs.db", f"._{DISH}_WELL1_RUN9.jpeg", f"__MACOSX/{DISH}_WELL1_RUN9.jpeg"):
        put(folder / stray, b"stray")
    if zipped:
        write.zipped(folder).rename(site.folder / f"{PATIENT}.zip")

    def seen(frames):
        return sorted((f.dish_id, f.well, f.run, f.plane, f.hours, f.image) for f in frames)

    expected = sorted((DISH, *s[:3], s.hours if layout in TIMED else None, s.image) for s in shots)
    scored = [row for row in expected if row[3] == (15 if row[1:3] == (2, 2) else 0)]
    assert seen(frames_in(site.folder)) == scored
    live = site.poll(16)
    assert seen(live) == expected
    assert seen(frame for frame in live if not frame.for_viewer) == scored
    state = b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())
    assert not site.letters and "Doe" not in repr((site.store.objects, state))
    site.start()
    assert site.poll(16, kind=object) == []


@pytest.mark.parametrize(
    ("suffix", "codec", "zipped"),
    [("mp4", "libx264", False), ("mp4", "libx264", True), ("avi", "mjpeg", False)],
)
def test_a_videos_pictures_are_its_runs_and_its_middle_plane_is_the_centre(
    suffix, codec, zipped, tmp_path
):
    shots = recording(runs=range(1, 9), planes=PLANES)
    write.videos(tmp_path / "geri", shots, suffix, codec)
    write.video(tmp_path / "geri" / DISH / f"well01_zid99.{suffix}", [jpeg(0)], codec)
    frames = frames_in(write.zipped(tmp_path / "geri") if zipped else tmp_path / "geri")
    central = sorted(shot for shot in shots if shot.plane == 0)
    assert [(*f.id, f.hours) for f in frames] == [(DISH, *shot[:3], None) for shot in central]
    for frame, shot in zip(frames, central, strict=True):
        assert abs(decode_grey(frame.image) - write.pixels_of(shot.image).astype(int)).mean() < 2
    chosen = frames_in(tmp_path / "geri", central_plane=5)[0]
    assert abs(decode_grey(chosen.image) - write.pixels_of(jpeg(1, 1, 15)).astype(int)).mean() < 2


def test_videos_of_several_dishes_in_one_folder_stay_apart(tmp_path):
    film = write.video(tmp_path / "dish1_well1_zid01.avi", [jpeg(0)], "mjpeg").read_bytes()
    for name in ("dish2_well1_zid05.avi", "dish3_WELL2.avi"):
        put(tmp_path / name, film)
    places = [("dish1", 1, 1, 0), ("dish2", 1, 1, 0), ("dish3", 2, 1, 0)]
    assert sorted(frame.id for frame in frames_in(tmp_path)) == places


def test_no_plane_or_birth_date_names_a_dish_and_no_date_gives_hours(tmp_path):
    for name in ("dish1/F0/WELL01/1", "dish1/F15/WELL01/1", "J.S.12.03.1985/WELL01/1"):
        put(tmp_path / f"{name}.jpg", jpeg(0))
    put(tmp_path / "IMG_2024_01_15_001.jpg", jpeg(0))
    found = sorted((frame.dish_id[:8], frame.plane) for frame in frames_in(tmp_path))
    assert found == [("dish1", 0), ("unnamed-", 0)]


def test_videos_that_arrive_plane_by_plane_end_as_score_reads_them(tmp_path):
    site, newest = Site(tmp_path), {}
    for plane in (-30, -15, 0, 15, 30):
        write.videos(site.folder, recording([1], planes=[plane]))
        newest |= {frame.id: frame for frame in site.poll(8)}
    scored = {place: f.image for place, f in newest.items() if not f.for_viewer}
    assert scored == {frame.id: frame.image for frame in frames_in(site.folder)}
    assert len(newest) == 15 and not site.letters


@pytest.mark.parametrize("suffix", ["avi", "mp4"])
def test_a_video_whose_title_is_not_utf8_is_read(suffix, tmp_path):
    path = write.video(tmp_path / DISH / f"well01.{suffix}", [jpeg(1), jpeg(2)], "mpeg4")
    expected, saved = frames_in(path), path.read_bytes()
    assert len(expected) == 2 and b"Geri" in saved
    path.write_bytes(saved.replace(b"Geri", "Géri".encode("cp1252")))
    assert [frame.image for frame in frames_in(path)] == [frame.image for frame in expected]


def test_no_picture_after_damage_in_a_video_is_trusted(tmp_path):
    images = [jpeg(run) for run in range(20)]
    path = write.video(tmp_path / DISH / "well01.avi", images, "mpeg4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = frames_in(path)
    assert 5 < len(frames) < 15 and frames[-1].image == b""
    assert all(decode_grey(frame.image).any() for frame in frames[:-1])
    put(tmp_path / DISH / "well02.mp4", b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nwell01.avi")
    with pytest.raises(InputError, match=r"well02\.mp4: the video is damaged"):
        export_of(tmp_path)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        *((kind, lambda p: p) for kind in ("PNG", "BMP", "TIFF")),
        *((kind, lambda p: np.dstack([p] * 3)) for kind in ("PNG", "BMP", "TIFF")),
        ("PNG", lambda p: p.astype(np.uint16) * 257),
        ("TIFF", lambda p: p.astype(np.uint16) * 16),
        ("TIFF", lambda p: (p.astype(np.uint16) * 256).astype(">u2")),
    ],
)
def test_other_image_formats_lose_two_grey_levels_at_most(kind, change, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8)
    data = write.encoded(change(pixels), kind)
    put(tmp_path / f"{DISH}_WELL1_RUN1.{kind}", data)
    put(tmp_path / f"{DISH}_WELL1_RUN2.{kind}", data[: len(data) // 2])
    whole, halved = frames_in(tmp_path)
    assert abs(decode_grey(whole.image) - pixels.astype(int)).max() <= 2
    assert halved.image == b""


def test_a_stated_bit_depth_keeps_a_dark_frame_dark(tmp_path):
    put(tmp_path / f"{DISH}_WELL1_RUN1.png", write.encoded(np.full((200, 200), 2560, "u2"), "PNG"))
    assert decode_grey(frames_in(tmp_path)[0].image).max() == 160
    assert decode_grey(frames_in(tmp_path, bit_depth=16)[0].image).max() == 10


def test_a_zips_index_is_parsed_once_however_many_dishes_it_holds(tmp_path, monkeypatch):
    for slide in range(3):
        write.named(tmp_path / "all", recording([1], [1]), f"D2024.01.15_S0000{slide}_I9999")
    path, opened, real = write.zipped(tmp_path / "all"), [], zipfile.ZipFile
    monkeypatch.setattr(zipfile, "ZipFile", lambda file: opened.append(file) or real(file))
    assert ([frame.image for frame in frames_in(path)], len(opened)) == ([jpeg(1, 1, 0)] * 3, 1)


def test_a_listed_pdb_keeps_a_few_hundred_bytes_for_each_frame(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "MOST_UNPACKED", 701)  # So that a frame's planes are parted.
    places = product(range(1, 11), range(1, 101), (15, 0))
    path = write.pdb(tmp_path, [Shot(w, r, p, r / 4, b"%d" % p) for w, r, p in places])
    assert [frame.image for frame in frames_in(path)] == [b"0"] * 1000
    tracemalloc.start()
    export = export_of(path)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 300 * len(export)


def test_a_pattern_reads_other_names_and_keeps_identifiers_as_written(tmp_path):
    path = put(tmp_path / "0012.345/cam A/W03_t007_z6_26,5h.JPG", jpeg(1))
    put(tmp_path / "0012.345/cam A/W03_t007_z1_26,5h.JPG", jpeg(2))
    pattern = "{dish}/*/W{well}_t{run}_z{plane}_{hours}h.jpg"
    export = export_of(tmp_path, pattern=pattern, central_plane=5)
    (frame,) = export.frames("0012.345")
    assert (frame.id, frame.hours) == (("0012.345", 3, 7, 1), 26.5)
    assert export.path_of(frame.id) == path
    with pytest.raises(InputError, match=r"no frames found.*--pattern"):
        export_of(tmp_path)
    for bad, cause in (("{dish}_{well}.jpg", "needs {run}"), ("{wel}", "is not one of")):
        with pytest.raises(InputError, match=cause):
            export_of(tmp_path, pattern=bad)


@pytest.mark.parametrize(
    ("folder", "dish"),
    [
        (f"{DISH}_Doe", DISH),
        (f"Doe {DISH}_P_pdb", f"{DISH}_P"),
        ("dish-007", "dish-007"),
        ("cda75800-5b24-11ed-9d94-0800273179d6", "cda75800-5b24-11ed-9d94-0800273179d6"),
        ("Doe Jane", None),
        ("Li_1985", None),
    ],
)
def test_a_folder_that_could_name_a_patient_gets_a_stand_in_that_records_match(
    folder, dish, tmp_path
):
    (records := tmp_path / "records.csv").write_text(f"cycle_id,dish_id\nX,{dish or folder}\n")
    site = Site(tmp_path, records=records)
    put(site.folder / folder / "WELL01/F0/001.jpg", jpeg(1))
    (frame,) = site.poll()
    assert frame.dish_id == dish if dish else frame.dish_id.startswith("unnamed-")
    assert site.archive.facts(frame.dish_id).cycle_id == "X"
    assert export_of(site.folder, records=records).cycles["X"][0].dish_id == frame.dish_id


def test_one_dish_exported_twice_is_read_once_with_its_times_unless_the_images_differ(tmp_path):
    site = Site(tmp_path)
    write.plane_folders(site.folder, recording([1]))
    assert [frame.hours for frame in site.poll()] == [None] * 3
    write.pdb(site.folder, recording([1]))
    assert [frame.hours for frame in site.poll()] == [0, 0.25, 0.5]
    assert [frame.hours for frame in frames_in(site.folder)] == [0, 0.25, 0.5]
    assert export_of(site.folder / f"{DISH}.pdb").path_of(FrameId(DISH, 1, 1)) is None
    write.named(site.folder, [Shot(1, 1, 0, 0, jpeg(99))])
    with pytest.raises(InputError, match="claim one frame"):
        frames_in(site.folder)


@pytest.mark.parametrize(
    ("stated", "hours", "warning"),
    [
        ({1: 3, 2: 3.2}, [3, 3.2, None], "lacks some runs"),
        ({1: 9000, 2: 9000.2, 3: 9000.4}, [None] * 3, "another clock"),
        ({1: 0.125, 2: 0.132, 3: 0.139}, [None] * 3, "another clock"),
        ({0: 3, 1: 3.2, 2: 3.4}, [None] * 3, "counted from 1"),
    ],
)
def test_a_time_file_that_is_short_or_on_another_clock_times_no_frame_wrongly(
    stated, hours, warning, tmp_path, caplog
):
    write.nantes(tmp_path, recording([1]))
    write.time_file(tmp_path, 1, stated)
    assert [frame.hours for frame in frames_in(tmp_path / "embryo_dataset/AB12-1")] == hours
    assert warning in caplog.text and "AB12-1_timeElapsed.csv" in caplog.text


def test_a_time_file_that_comes_late_corrects_its_frames(tmp_path):
    site = Site(tmp_path)
    write.nantes(site.folder, recording([1]))
    write.time_file(site.folder, 1, {1: 0})
    site.poll()
    write.time_file(site.folder, 1, {1: 0, 2: 0.25, 3: 0.5})
    assert [(frame.run, frame.hours) for frame in site.poll()] == [(2, 0.25), (3, 0.5)]


@pytest.mark.parametrize(
    ("hours", "doubted"),
    [
        ([50, 50.2, 50.4, 66, 66.2], []),  # The dish was out for a night.
        ([50, 50.2, 50.4, 50.6, 170], [4]),  # A stamp from the future would end the dish.
        ([50, 50.2, 90, 90.2, 50.8, 51, 51.2], [2, 3]),
        ([50, 50.2, 50.4, 0, 50.8, 51], [3]),
        ([50, 50.2, 50.4, 50.6, 0, 0.2, 0.4], [4, 5, 6]),
        ([167.6, 167.8, 168, 168.2], []),
    ],
)
def test_only_times_that_a_working_clock_could_give_are_kept(hours, doubted):
    kept = believable(dict(enumerate(hours)))
    assert kept == {run: hour for run, hour in enumerate(hours) if run not in doubted}


@pytest.mark.parametrize(
    ("day", "shown"),
    [
        ("2024-10-26", ["01:40", "02:10", "02:40", "02:10", "02:40", "03:10"]),
        ("2024-03-30", ["01:40", "03:10", "03:40", "04:10", "04:40", "05:10"]),
    ],
)
def test_a_pdbs_hours_run_evenly_through_daylight_saving(day, shown, tmp_path):
    start = wall(f"{day} 12:10")
    walls = [wall(f"{day} {time}") + timedelta(days=1) for time in shown]
    hours = [(each - start) / timedelta(hours=1) for each in walls]
    write.pdb(tmp_path, [Shot(1, run, 0, h, jpeg(run)) for run, h in enumerate(hours)], start)
    frames = frames_in(tmp_path, timezone="Europe/Paris")
    assert [frame.hours for frame in frames] == [13.5, 14, 14.5, 15, 15.5, 16]


def test_a_pdbs_junk_rows_repeats_and_missing_end_markers_are_understood(tmp_path):
    path = write.pdb(tmp_path, recording([1]), name=f"Doe #1 100% {DISH}")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO GENERAL SELECT Type, Par, replace(Val, '.', ',') FROM GENERAL")
        db.execute("INSERT INTO GENERAL VALUES ('Slide', 'Fertilization', 'Doe')")
        db.execute("INSERT INTO IMAGES VALUES (1, 7, 0, -1, x'00'), (1, 8, 101, 45306.6, x'00')")
        db.execute("INSERT INTO IMAGES VALUES (NULL, 9, 0, 45306.6, x'00')")
        write.append(db, [Shot(1, 2, 0, 0.25, jpeg(22)[:-2]), Shot(1, 4, 0, 0.75, None)])
    assert [(frame.run, frame.hours, frame.image) for frame in frames_in(path)] == [
        (1, 0, jpeg(1, 1, 0)),
        (2, 0.25, jpeg(22)[:-2]),
        (3, 0.5, jpeg(1, 3, 0)),
        (4, 0.75, b""),
    ]


@pytest.mark.parametrize("values", [[], ["45306.5", "45306.75"]])
def test_a_pdb_with_no_time_zero_or_two_asks_for_it(values, tmp_path):
    path = write.pdb(tmp_path, recording([1]), fertilised=None)
    with closing(sqlite3.connect(path)) as db, db:
        db.executemany("INSERT INTO GENERAL VALUES ('', 'Fertilization', ?)", zip(values))
    with pytest.raises(InputError, match="Give inseminated_at"):
        export_of(path)
    records = put(tmp_path / "r.csv", f"cycle_id,dish_id,inseminated_at\nX,{DISH},".encode())
    records.write_text(records.read_text() + "2024-01-15 11:00\n")
    first = frames_in(path, records=records)[0]
    assert (first.hours, first.taken_at) == (None, wall("2024-01-15 12:00Z"))


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_pdb_is_followed_while_the_instrument_writes_it_and_is_left_untouched(
    journal, tmp_path, monkeypatch
):
    monkeypatch.setattr("embryostream.ingest.sources.pdb_file.LOCK_WAIT_SECONDS", 0.01)
    site = Site(tmp_path)
    path = write.pdb(site.folder, recording([1]))
    runs = partial(map, lambda frame: (frame.run, frame.hours))
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as db:
        db.execute(f"PRAGMA journal_mode = {journal}")
        assert len(site.poll()) == 3
        db.execute("BEGIN EXCLUSIVE")
        write.append(db, recording([1], [4]))
        assert site.poll(5) == []
        db.execute("COMMIT")
        assert list(runs(site.poll(2))) == [(4, 0.75)]
        write.append(db, [Shot(1, 5, 0, 200, jpeg(5))])
        assert list(runs(site.poll(2))) == [(5, None)], "a stamp from the future ends no dish"
        db.execute("UPDATE GENERAL SET Val = Val - 1 / 24.0 WHERE Par = 'Fertilization'")
        assert list(runs(site.poll(2))) == [(1, 1), (2, 1.25), (3, 1.5), (4, 1.75)]
    before = path.read_bytes()
    assert len(frames_in(path)) == 5
    assert list(site.folder.iterdir()) == [path] and path.read_bytes() == before


def test_every_real_recording_is_read_as_it_is(real_data):
    def read(folder):
        return frames_in(real_data / folder)

    stork = read("stork-v")
    assert {frame.id[:2] for frame in stork} == {("78645636", 1)}
    assert (len(stork), stork[0].run, stork[0].hours, stork[-1].hours) == (57, 288, 95.2, 113.7)
    stills = export_of(real_data / "stork-planes")
    assert [frame.id for frame in read("stork-planes")] == [
        ("23765483", 1, 1, 0),
        ("27002081", 1, 1, 0),
    ]
    assert stills.cycles["23765483"][0].assumed_interval is None, "a blastocyst is not at hour 0"
    polygons = [frame.id for frame in read("cleavage-polygons")]
    runs = 141, 142, 156, 157, 221, 222
    assert polygons == [("D2024.10.20_S01055_I4778_P", 6, run, 0) for run in runs]
    whole = export_of(real_data)
    assert (len(whole), len(whole.embryos())) == (57 + 2 + 6 + 60 + 715, 1 + 2 + 1 + 6 + 2)
