"""A finished export, read as the same frames and changes that a gateway would send."""

import logging
import secrets
from collections.abc import Collection, Container, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from embryostream.ingest.catalogue import Catalogue, Dish
from embryostream.ingest.dish_changes import as_change, record_for, statements, with_stand_ins
from embryostream.ingest.outline_files import OutlineFiles
from embryostream.ingest.problems import summarised
from embryostream.ingest.readers.named_frames import EXAMPLE_NAME
from embryostream.ingest.records import read_records
from embryostream.ingest.sources.base import Stills
from embryostream.ingest.sources.findings import TryLaterError, UnreadableError
from embryostream.ingest.sources.formats import UNRECOGNISED
from embryostream.ingest.sources.images import as_jpeg
from embryostream.ingest.sources.names import STAND_IN
from embryostream.ingest.statements import read_statements
from embryostream.schemas.changes import Annotations, Change, DishFacts
from embryostream.schemas.errors import InputError
from embryostream.schemas.identifiers import FrameId, embryo_name
from embryostream.schemas.locations import Location
from embryostream.schemas.messages import Frame
from embryostream.schemas.morphology import Masks
from embryostream.schemas.records import Record
from embryostream.schemas.settings import Settings
from embryostream.storage.frame_table import digest_of
from embryostream.storage.jpeg import UnreadableImageError, decode_grey

log = logging.getLogger(__name__)

NO_FRAMES = (
    f"no frames found. Give images named like {EXAMPLE_NAME}, plane folders, videos, .pdb files "
    "or ZIPs of these, or describe other names with --pattern. For plain stills, give `score` or "
    "`annotate` their --hours"
)


class Edition(NamedTuple):
    name: str
    frames: int


class Export:
    """Holds the plane nearest the centre of each well and run. The others are never read."""

    def __init__(
        self,
        paths: Sequence[Location],
        settings: Settings,
        id_key: bytes = b"",
        hours: float | None = None,
    ) -> None:
        """With `hours`, each image is a still of another embryo, taken at that hour."""
        self._where, self._bit_depth = ", ".join(map(str, paths)), settings.bit_depth
        # A throwaway key tells patients apart, unless they must be known again in another run.
        id_key = id_key or secrets.token_bytes(32)
        self._catalogue = Catalogue(
            paths, settings, id_key, None if hours is None else Stills.under(paths, hours)
        )
        self._dishes = dict(sorted(self._catalogue.dishes.items()))
        self._report_problems()

        self.records = read_strictly(settings.records, settings, id_key)
        known = with_stand_ins(self.records, settings)
        said = _read_statements(settings, self._dishes)
        outlines = OutlineFiles(settings.outlines, self._files()) if settings.outlines else None
        self.supplied_masks = partial(self._masks_of, outlines) if outlines else None
        """Gives another tool's outlines of a frame, if the user named a folder of them."""
        self.cycles: dict[str, list[DishFacts]] = {}
        for dish_id, dish in self._dishes.items():
            changes = [
                Change(order=order, author="source", dish_id=dish_id, body=body)
                for order, body in enumerate(statements(dish.note, known, settings.interval, said))
                if as_change(body, None)
            ]
            facts = DishFacts.of(dish_id, changes)
            self.cycles.setdefault(facts.cycle_id, []).append(facts)
            if record := record_for(dish.note, known):
                self.records[dish_id] = record

        unrecorded = sorted(self._dishes.keys() - known.keys())
        if settings.records and unrecorded:
            message = "%s has no row for %d of the dishes, such as %s."
            log.warning(message, settings.records, len(unrecorded), unrecorded[0])
        self._require_times(settings.interval)

    def __len__(self) -> int:
        return sum(len(dish.candidates) for dish in self._dishes.values())

    def embryos(self) -> set[str]:
        dishes = self._dishes.items()
        return {
            embryo_name(name, well) for name, dish in dishes for well in dish.candidates.wells()
        }

    def edition(self, dish_id: str) -> Edition | None:
        """Name the dish's frames as they are now, reading only one. None for a server's."""
        dish = self._dishes[dish_id]
        if dish.stamp is None:
            return None
        # Another version of a decoder may turn the same file into other bytes.
        first = b"".join(frame.image for frame in islice(self.frames(dish_id), 1))
        name = digest_of(dish.stamp + str(self._bit_depth).encode() + first)
        return Edition(name, len(dish.candidates))

    def listed(self, dish_id: str) -> list[Frame]:
        """Give the dish's frames as they were found, without reading their images."""
        return [each[0].message(b"", order=0) for each in self._dishes[dish_id].candidates]

    def frames(self, dish_id: str, runs: Container[int] | None = None) -> Iterator[Frame]:
        """Give the dish's frames well by well, each well in order of run."""
        left_out: set[tuple[int, str]] = set()
        try:
            for candidates in self._dishes[dish_id].candidates:
                if runs is not None and candidates[0].frame.run not in runs:
                    continue
                try:
                    if found := self._catalogue.read(candidates):
                        yield found[0].message(found[1], order=0)
                except (UnreadableError, TryLaterError, OSError) as error:
                    first, well = candidates[0], candidates[0].frame.well
                    if first.plain_file or (well, str(error)) not in left_out:
                        log.warning("Left out %s, in %s: %s.", first.frame, first.origin, error)
                    left_out.add((well, str(error)))
        finally:
            self._catalogue.close()

    def path_of(self, frame: FrameId) -> Path | None:
        """Give the frame's file, unless it came from a ZIP, video, database or server."""
        candidates = self._dishes[frame.dish_id].candidates.at(frame.well, frame.run)
        return next((Path(e.origin) for e in candidates if e.frame == frame and e.plain_file), None)

    def _files(self) -> Iterator[Path]:
        for dish in self._dishes.values():
            yield from (Path(each[0].origin) for each in dish.candidates)

    def _masks_of(self, outlines: OutlineFiles, frame: FrameId) -> Masks | None:
        if (path := self.path_of(frame)) is None:
            return None
        try:
            return outlines.masks_of(path, lambda: decode_grey(as_jpeg(path.read_bytes())).shape)
        except UnreadableImageError:
            return None  # Its row will say that the frame is damaged.

    def _report_problems(self) -> None:
        problems = self._catalogue.problems.values()
        for problem, _ in problems:
            if problem.loses_frames:
                raise InputError(str(problem))
        if not self._dishes:
            causes = "".join(f" {p}" for p, _ in problems if p.cause != UNRECOGNISED)
            raise InputError(f"{self._where}: {NO_FRAMES}.{causes}")
        for problem, count in problems:
            if problem.cause == UNRECOGNISED:
                message = "Passed over %d images or videos not named as frames, such as %s."
                log.warning(message, count, problem.path)
            else:
                log.warning("%s", problem)
        if any(dish_id.startswith(STAND_IN) for dish_id in self._dishes):
            log.warning(
                "Some dishes go by a stand-in, because their own names could be patients'. "
                "`embryostream doctor` shows which is which."
            )

    def _require_times(self, interval: float | None) -> None:
        remedies = {
            dish_id: remedy
            for dish_id, dish in self._dishes.items()
            if (remedy := missing_times(dish, self.records.get(dish_id), interval))
        }
        for dish_id, remedy in list(remedies.items())[:1]:
            # Stills are shown as unscored once the user has done all that a flag can do.
            if len(remedies) == len(self._dishes) and not (
                interval and self._dishes[dish_id].note.stills
            ):
                raise InputError(f"{self._where}: the frames carry no times. {remedy}")
            log.warning("%d dishes carry no times, such as %s. %s", len(remedies), dish_id, remedy)


def _read_statements(settings: Settings, dishes: Collection[str]) -> dict[str, Annotations]:
    if settings.annotations is None:
        return {}
    said, problems = read_statements(settings.annotations, settings)
    for line in summarised(problems):
        log.warning("%s: %s.", settings.annotations, line)
    if unnamed := sorted(set(dishes) - said.keys()):
        message = "%s says nothing of %d of the dishes, such as %s."
        log.warning(message, settings.annotations, len(unnamed), unnamed[0])
    return said


def missing_times(dish: Dish, record: Record | None, interval: float | None) -> str | None:
    """Say what to give, if none of the dish's frames can be placed in culture time."""
    record = record or Record()
    if dish.candidates.have("hours"):
        return None
    if dish.candidates.have("taken_at"):
        return None if record.inseminated_at else "Give inseminated_at in --records."
    if record.interval_minutes or (interval and not dish.note.stills):
        return None
    if dish.note.stills:
        return (
            "Stills need --hours, or inseminated_at, first_frame_at and an interval in --records."
        )
    return "Give --interval (such as --interval 15m), or an interval column in --records."


def read_strictly(path: Path | None, settings: Settings, id_key: bytes) -> dict[str, Record]:
    if path is None:
        return {}
    records = read_records(path, settings.timezone, id_key, settings.mapping)
    for problem in records.problems:
        if problem.drops_row:
            raise InputError(f"{path}, {problem.place}: {problem.cause}.")
    for line in summarised(records.problems):
        log.warning("%s: %s.", path, line)
    return dict(records.by_dish)
