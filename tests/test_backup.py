"""`backup`, `restore`, retention, and the move from one process to Kafka and MinIO."""

import shutil
from contextlib import suppress

import pytest
from minio.deleteobjects import DeleteObject

from embryostream.cli.main import main
from embryostream.custody.backup import back_up
from embryostream.dashboard.accounts import Accounts
from embryostream.schemas.errors import ExpiredError, InputError, UnavailableError
from embryostream.storage.archive import Archive
from embryostream.storage.newest import Newest
from embryostream.storage.store import FolderStore
from support.cluster import cluster_values
from support.compare import assert_same_rankings, assert_same_rows
from support.one_process import OneProcess
from support.scripted_lab import dish_name, newest_in

DISH, CYCLE = dish_name(0), "cycle-000"


on_both_stores = pytest.mark.parametrize(
    "lab", ["folder", pytest.param("minio", marks=pytest.mark.servers)], indirect=True
)


@pytest.fixture
def lab(tmp_path, request):
    on_minio = getattr(request, "param", None) == "minio"
    server = cluster_values(request.getfixturevalue("servers")) if on_minio else {}
    lab = OneProcess(tmp_path, keep_images_days=30, **server)
    lab.script.image(30)
    lab.script.update_records()
    lab.work()
    return lab


def lose_archive(lab):
    if not lab.settings.s3_url:
        shutil.rmtree(lab.data / "archive")
        return
    client, bucket = lab.archive.store._client, lab.settings.bucket
    objects = client.list_objects(bucket, recursive=True)
    assert not list(client.remove_objects(bucket, [DeleteObject(o.object_name) for o in objects]))
    client.remove_bucket(bucket)


def first_row(archive, dish=DISH):
    (encoder,) = archive.encoders(dish)
    return archive.batch(dish, next(archive.batches(dish, encoder)))[0]


@on_both_stores
def test_after_a_restore_the_frames_records_actions_and_alerts_since_the_backup_come_back(
    lab, tmp_path
):
    assert lab.command("backup", tmp_path / "backup") == 0
    lab.script.image()
    records = lab.script.settings["records"]
    records.write_text(records.read_text().replace(",60m", ",30m", 1))
    lab.work()
    lab.act(CYCLE, kind="fate", embryo_id=f"{DISH}-2", fate="freeze")
    before, alerts, audit = newest_in(lab.archive), lab.get("alerts?state=all"), lab.get("audit")
    assert alerts["total"]

    lose_archive(lab)
    assert lab.command("restore", tmp_path / "backup") == 0
    lab.start()
    assert len(newest_in(lab.archive).rows()) == 90
    lab.work(8)
    after = newest_in(lab.archive)
    assert_same_rows(after.rows(), before.rows())
    assert_same_rankings(after.rankings(), before.rankings())
    assert len(lab.encoder.seen) == lab.script.frames - 90
    assert lab.index.ranking(CYCLE) == after.rankings()[0]
    assert (lab.get("audit"), len(list(lab.archive.action_names()))) == (audit, 1)
    assert {a["alert"]["id"] for a in alerts["items"]} <= {a.id for a in lab.archive.alerts()}


def test_a_new_machine_gets_the_accounts_and_sends_nothing_twice(lab, tmp_path):
    Accounts(lab.data, lab.clock).add("nurse", "viewer", "a password for tests")
    assert lab.command("backup", tmp_path / "backup") == 0
    before = newest_in(lab.archive).rows()
    shutil.rmtree(lab.data)
    Accounts(lab.data, lab.clock)  # A dashboard that starts too early makes an empty file.
    assert lab.command("restore", tmp_path / "backup") == 0
    lab.published = []
    lab.start()
    lab.work()
    assert Accounts(lab.data, lab.clock).verify("nurse", "a password for tests")
    assert newest_in(lab.archive).rows() == before
    assert not [message for message in lab.published if message.topic == "frames"]
    assert lab.get("cycles")["total"] == 3


def test_damage_never_enters_a_backup_and_a_restore_mends_it(lab, tmp_path, capsys):
    assert lab.command("backup", tmp_path / "good") == 0
    key, image = (
        next(lab.archive.image_packs(DISH)),
        lab.archive.image(DISH, first_row(lab.archive)),
    )
    lab.archive.store.put(key, b"bit rot")
    assert lab.command("backup", tmp_path / "later") == 1
    assert key in capsys.readouterr().err
    assert not (tmp_path / "later/archive" / key).exists()
    lab.archive.store.delete(key)
    assert lab.command("backup", tmp_path / "good") == 0
    assert lab.command("restore", tmp_path / "good") == 0
    assert lab.archive.image(DISH, first_row(lab.archive)) == image


@pytest.mark.parametrize("cut_at", [None, "/changes/", "/results/"])
def test_a_backup_of_a_running_lab_has_no_result_without_its_inputs_even_if_cut_short(
    lab, tmp_path, monkeypatch, cut_at
):
    def keys(folder, real=lab.archive.store.keys):
        if folder.endswith(("1/results", "2_I9999/embeddings")):
            lab.script.image(2)
            lab.work(1)
        return real(folder)

    def put(store, key, data, real=FolderStore.put):
        if cut_at and cut_at in key and store._root.parent.name == "backup":
            raise UnavailableError("a disk")
        real(store, key, data)

    assert lab.command("backup", tmp_path / "backup") == 0
    lab.act(CYCLE, kind="record", values={"age": 30})
    running = Archive(FolderStore(lab.data / "archive"))
    running.store.keys = keys
    with suppress(UnavailableError), monkeypatch.context() as patch:
        patch.setattr(FolderStore, "put", put)
        back_up(running, lab.data, tmp_path / "backup", lambda *_: None)
    copy = Archive(FolderStore(tmp_path / "backup/archive"))
    stored = {}
    for dish in copy.dishes():
        for name in copy.batches(dish, *copy.encoders(dish)):
            stored |= {
                row["digest"].decode(): copy.image(dish, row) for row in copy.batch(dish, name)
            }
    scored = {row.image for c in copy.cycles() for row in Newest.of_archive(copy, c).rows()}
    assert len(scored) >= 90
    assert scored <= stored.keys()
    counted = 1 + sum(dish.changes for dish in copy.dishes_ever_in(CYCLE))
    assert Newest.of_archive(copy, CYCLE).rankings()[0].revision[0] <= counted


def test_two_installations_are_never_mixed_and_half_a_restore_does_not_serve(
    lab, tmp_path, monkeypatch
):
    (tmp_path / "second").mkdir()
    second = OneProcess(tmp_path / "second")
    second.script.image(1)
    second.work()
    assert lab.command("backup", tmp_path / "backup") == 0
    assert second.command("backup", tmp_path / "backup") == 2
    assert second.command("restore", tmp_path / "backup") == 2

    def put(store, key, data, real=FolderStore.put):
        if "/images/" in key:
            raise UnavailableError("a disk")
        real(store, key, data)

    command = ["restore", str(tmp_path / "backup"), "--data-dir", str(tmp_path / "new")]
    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "put", put)
        assert main(command) == 1
    with pytest.raises(InputError, match="half copied"):
        Archive(FolderStore(tmp_path / "new/archive"))
    assert main(command) == 0
    restored = Archive(FolderStore(tmp_path / "new/archive"))
    assert newest_in(restored).rows() == newest_in(lab.archive).rows()


@on_both_stores
def test_old_images_expire_in_the_archive_and_its_backup_and_their_scores_stay(lab, tmp_path):
    for name in ("old", "nightly"):
        assert lab.command("backup", tmp_path / name) == 0
    lab.skipped += 20 * 86400
    lab.script.image(1)  # A round of the third dish.
    lab.work()
    before = newest_in(lab.archive).rows()
    lab.skipped += 11 * 86400
    lab.work()
    assert lab.command("backup", tmp_path / "nightly") == 0
    assert lab.command("restore", tmp_path / "old") == 0
    lab.start()
    lab.work()
    for archive in (lab.archive, Archive(FolderStore(tmp_path / "nightly/archive"))):
        assert [dish for dish in archive.dishes() if any(archive.image_packs(dish))] == [
            dish_name(2)
        ]
        assert newest_in(archive).rows() == before
    with pytest.raises(ExpiredError, match="keep_images_days"):
        lab.archive.image(DISH, first_row(lab.archive))
    assert "keep_images_days" in lab.client.get(f"/api/image?dish_id={DISH}&well=1&run=1").text
    assert lab.command("export", CYCLE, "--out", tmp_path / "out") == 0
    lab.script.image_round(0, 30)
    lab.work()
    assert lab.command("backup", tmp_path / "nightly") == 0
    assert any(Archive(FolderStore(tmp_path / "nightly/archive")).image_packs(DISH))
