"""Embeddings kept between runs of `train` and `evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from embryostream.inference.embedding import Embedding
from embryostream.inference.encoder import Encoder
from embryostream.schemas.errors import DamagedObjectError, InputError, UnavailableError
from embryostream.storage.archive import Archive
from embryostream.storage.checkpoints import in_few_reads
from embryostream.storage.frame_table import (
    FROM_PIXELS,
    FrameTable,
    descriptions,
    digest_of,
    table_from_bytes,
    table_to_bytes,
)
from embryostream.storage.store import FolderStore

FRAMES_PER_CALL = 128


class KeptEmbeddings:
    """Finds a frame's row by its image, in a folder or a live archive, or else computes it.

    Each batch is kept as soon as it is done, so a kill or a recording that grows loses nothing.
    """

    def __init__(self, encoder: Encoder, folder: Path, archive: Archive | None = None) -> None:
        self.embedding = encoder.embedding
        self._encoder, self._folder, self._archive = encoder, folder, archive
        self._store = FolderStore(folder)
        self._known = lru_cache(1)(self._read)

    def rows(
        self, dish_id: str, described: FrameTable, image: Callable[[int], bytes], turn: int = 0
    ) -> FrameTable:
        """Complete rows that say which frames they are. `image` is asked only for new ones."""
        known, digests = self._known(dish_id, turn), described["digest"].tolist()
        new = list({d: index for index, d in enumerate(digests) if d not in known}.values())
        for first in range(0, len(new), FRAMES_PER_CALL):
            batch = new[first : first + FRAMES_PER_CALL]
            computed = self._encoder.embed([image(index) for index in batch], turn=turn)
            computed["digest"] = described["digest"][batch]
            self._keep(_shelf(self.embedding, dish_id, turn), computed)
            known.update(_by_digest(computed))
        return self._completed(described, known)

    def remember(self, dish_id: str, edition: str, table: FrameTable) -> None:
        """Note which image each frame is, in this edition of an export's dish."""
        with suppress(InputError):  # A folder that is only readable still serves.
            self._keep(_editions(dish_id, edition), descriptions(table))

    def recall(self, dish_id: str, edition: str) -> FrameTable | None:
        """Give a remembered edition's rows, unless one of them needs its image."""
        for described in self._kept_in(_editions(dish_id, edition)):
            known = self._known(dish_id, 0)
            if known.keys() >= set(described["digest"].tolist()):
                return self._completed(described, known)
        return None

    def _completed(self, described: FrameTable, known: dict[bytes, bytes]) -> FrameTable:
        joined = bytearray().join(known[digest] for digest in described["digest"].tolist())
        table = np.frombuffer(joined, self.embedding.table().dtype)
        for name in set(described.dtype.names or ()).difference(FROM_PIXELS):
            table[name] = described[name]
        return table

    def _keep(self, shelf: str, table: FrameTable) -> None:
        data = table_to_bytes(table)
        try:
            self._store.put(f"{shelf}/{digest_of(data)}.npy", data)
        except UnavailableError as error:
            cause = getattr(error.__cause__, "strerror", error)
            raise InputError(f"{self._folder}: {cause}. Give another --embeddings.") from None

    def _read(self, dish_id: str, turn: int) -> dict[bytes, bytes]:
        known: dict[bytes, bytes] = {}
        wanted = self.embedding
        # Rows made for more inputs hold these too: the crop's vector first, then the masks'.
        for video, masks in dict.fromkeys(product((True, wanted.video), (True, wanted.masks))):
            wider = wanted._replace(video=video, masks=masks)
            start = wanted.encoder.width * (video and not wanted.video)
            for stored in self._stored(wider, dish_id, turn):
                table = wanted.table(len(stored))
                for name in ("digest", *FROM_PIXELS[:-1]):
                    table[name] = stored[name]
                table["vector"] = stored["vector"][:, start : start + wanted.width]
                known.update(_by_digest(table))
        return known

    def _stored(self, embedding: Embedding, dish_id: str, turn: int) -> Iterator[FrameTable]:
        yield from self._kept_in(_shelf(embedding, dish_id, turn))
        if self._archive and not turn:
            held, others = in_few_reads(self._archive, dish_id, embedding.name)
            yield from held
            for name in others:
                with suppress(DamagedObjectError):
                    yield self._archive.batch(dish_id, name)

    def _kept_in(self, shelf: str) -> Iterator[FrameTable]:
        """What is damaged counts as absent, and is computed again."""
        for name in self._store.names(shelf) if self._folder.is_dir() else ():
            if digest_of(data := self._store.get(f"{shelf}/{name}")) in name:
                yield table_from_bytes(data)


def _shelf(embedding: Embedding, dish_id: str, turn: int) -> str:
    """A dish has one folder, so that all that is kept of it can be erased."""
    return f"{digest_of(dish_id.encode())}/{embedding.name}/{turn}"


def _editions(dish_id: str, edition: str) -> str:
    return f"{digest_of(dish_id.encode())}/editions-1/{edition}"


def _by_digest(table: FrameTable) -> Iterator[tuple[bytes, bytes]]:
    # As opaque records, rows are copied whole instead of field by field.
    opaque = table.view(np.dtype((np.void, table.itemsize))).tolist()
    return zip(table["digest"].tolist(), opaque, strict=True)
