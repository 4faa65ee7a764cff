"""Carries frames and records from a lab's files into the system, each once."""

import logging
from datetime import timedelta
from functools import partial
from pathlib import Path

from embryostream.ingest.dish_changes import NO_INTERVAL, statements
from embryostream.ingest.ledger import Ledger
from embryostream.ingest.records import read_records
from embryostream.ingest.watcher import FolderWatcher, stamp_of
from embryostream.schemas.errors import DamagedObjectError, InputError
from embryostream.schemas.messages import Frame, Heartbeat
from embryostream.schemas.records import Record
from embryostream.schemas.settings import Settings, required
from embryostream.storage.frame_table import digest_of
from embryostream.storage.outbox import Outbox

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 10.0
RECENT = timedelta(days=8)
RECORDS_QUIET_SECONDS = 1.0
"""A table has no end marker, so it is read once it has stood unchanged this long."""


class Gateway:
    def __init__(self, settings: Settings, state_dir: Path, outbox: Outbox) -> None:
        clock = outbox.clock
        self._settings, self._outbox, self._clock = settings, outbox, clock
        self._refuse = partial(outbox.refuse, "gateway")
        # One ledger per archive: what another archive was sent, this one still lacks.
        self._ledger = Ledger(state_dir / f"gateway-{outbox.archive.identity()}.sqlite", clock)
        self._watcher = FolderWatcher(
            required(settings.watch, "watch"),
            self._ledger.stamps(),
            settings.settle_seconds,
            clock,
            self._refuse,
        )
        self._records: dict[str, Record] = {}
        self._records_read: str | None = None
        self._records_seen, self._records_seen_at = "", 0.0
        self._described: set[str] = set()
        self._problems: set[tuple[str, str]] = set()
        self._beat_at = 0.0
        self._retries = outbox.archive.retries_requested()

    def poll(self) -> int:
        """Send one batch of whatever is new, and say how many files that took."""
        if self._settings.records and not self._refresh_records(self._settings.records):
            return 0
        # 1. Find finished files.
        arrivals = self._watcher.arrivals(self._settings.batch_size)
        # 2. Their dishes' records go first, so that the frames reach the right cycle.
        self._send_changes()
        if abs(self._clock() - self._beat_at) >= HEARTBEAT_SECONDS:
            self._beat()
        if not arrivals:
            return 0
        # 3. Give each frame its order, durably, so that a retry carries the same one.
        orders = self._ledger.accept_frames([(a.frame, digest_of(a.image)) for a in arrivals])
        frames = [
            Frame(**arrival.frame._asdict(), order=order, image=arrival.image)
            for arrival, order in zip(arrivals, orders, strict=True)
            if order is not None
        ]
        # 4. Publish, and only once that is confirmed note the files as sent.
        self._outbox.publish(frames)
        self._ledger.confirm_frames((arrival.frame, arrival.stamp) for arrival in arrivals)
        self._watcher.mark_done(arrivals)
        self._outbox.metrics.frames_sent.inc(len(frames))
        return len(arrivals)

    def _beat(self) -> None:
        """Say that the folder is being watched, and hear whether an operator wants a retry."""
        now = self._outbox.now()
        latest = self._ledger.last_frames(since=now - RECENT)
        here = {dish: at for dish, at in latest.items() if dish in self._watcher.dishes}
        self._outbox.publish(
            [Heartbeat(gateway=self._ledger.name, sent_at=now, last_frame_at=here)]
        )
        self._beat_at = self._clock()
        if (retries := self._outbox.archive.retries_requested()) != self._retries:
            self._retries, self._problems = retries, set()
            self._records_read = "to be read again"
            self._watcher.forget_refusals()

    def _send_changes(self) -> None:
        """Describe the dishes in the folder. Records of other dishes stay in their file."""
        undescribed = self._watcher.dishes - self._described
        if not undescribed:
            return
        for dish_id in sorted(undescribed):
            record, interval = self._records.get(dish_id), self._settings.interval
            for body in statements(record, interval):
                if body != (self._ledger.last_change(dish_id, body.kind) or NO_INTERVAL):
                    self._ledger.accept_change(dish_id, body)
            if not (interval or (record and record.interval_minutes)):
                log.warning("The frames of %s carry no times. Give --interval.", dish_id)
        for change in self._ledger.unconfirmed_changes():
            try:
                self._outbox.submit(change)
            except DamagedObjectError as error:
                self._outbox.refuse_damaged("gateway", error)
            self._ledger.confirm_change(change)
        self._described |= undescribed

    def _refresh_records(self, path: Path) -> bool:
        """Read the records if they changed. False until the first attempt has been made."""
        stamp, now = stamp_of([path]), self._clock()
        if stamp != self._records_seen:
            self._records_seen, self._records_seen_at = stamp, now
        quiet = abs(now - self._records_seen_at) >= RECORDS_QUIET_SECONDS
        if stamp != self._records_read and quiet:
            self._read_records(path)
            self._records_read = stamp
        return self._records_read is not None

    def _read_records(self, path: Path) -> None:
        chosen = self._settings.id_key
        id_key = chosen.get_secret_value().encode() if chosen else self._ledger.id_key
        try:
            records = read_records(path, self._settings.timezone, id_key)
        except InputError as error:
            problems = {("the records file", str(error).removeprefix(f"{path}: "))}
        else:
            problems = {(f"the records file, {p.place}", p.cause) for p in records.problems}
            read = records.by_dish
            self._described -= {dish for dish in read if read[dish] != self._records.get(dish)}
            self._records = read
        for reference, cause in sorted(problems - self._problems):
            self._refuse(reference, cause)
        self._problems = problems
