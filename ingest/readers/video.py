"""MP4 and AVI, one for each well and plane. Picture n is run n; the frame rate means nothing."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import av
import numpy as np
from av.container import InputContainer
from cachetools import TTLCache

from embryostream.ingest.sources.base import Context, Reader
from embryostream.ingest.sources.files import File, is_stray
from embryostream.ingest.sources.findings import Entry, Finding, Problem, UnreadableError
from embryostream.ingest.sources.images import DAMAGED, check_size, encode_grey
from embryostream.ingest.sources.names import FLAGS, dish_in, frame_id, plane_of, plane_of_folder
from embryostream.ingest.sources.pattern import Pattern
from embryostream.schemas.identifiers import DISH_PATTERN, FrameId, embryo_name
from embryostream.storage.jpeg import MAX_SIDE

MAX_PICTURES = 20_000
"""Two weeks at one a minute."""
_NAME = re.compile(r"(?<![a-z])well[ _]?0*(?P<well>\d\d?)(?:_zid(?P<zid>\d\d?))?\.\w+$", FLAGS)
_EMBRYO = re.compile(rf"{DISH_PATTERN}-(?P<well>\d\d?)\.\w+$", FLAGS)
_NO_DEPTH = 99
"""Geri's `zid99` stands apart from its stack of planes."""
_STRICT = {"err_detect": "explode", "max_pixels": str((MAX_SIDE + 128) ** 2)}

_Stacks = dict[tuple[str, int], set[int]]


def _before_well(found: re.Match[str]) -> str:
    return found.string[: found.start()].rstrip(" _-.")


def _embryo_of(found: re.Match[str]) -> tuple[str, int]:
    return _before_well(found), int(found["well"])


class Video(Reader):
    suffixes = ".mp4", ".avi"
    holds_many = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        text = context.settings.pattern
        self._pattern = Pattern(text, context.settings) if text else None
        self._stacks: TTLCache[str, _Stacks] = TTLCache(64, 0.5, context.clock)

    def stamp(self, file: File) -> str:
        return f"{file.stamp()} {self._plane(file)}"

    def read(self, file: File) -> Iterator[Finding] | None:
        if self._pattern and (match := self._pattern.match(file)):
            return self._list(file, frame_id(match.dish_id, match.well, 1, match.plane))
        found = _NAME.search(file.name) or _EMBRYO.search(file.name)
        if found is None:
            return None
        names = file.folders if plane_of_folder(file.folders[-1]) is None else file.folders[:-1]
        if re.search(DISH_PATTERN, file.name, FLAGS):
            names = (file.name,)
        elif before := _before_well(found):  # One folder may hold several patients' videos.
            names = (names[-1], before)
        dish_id = dish_in(names, self.context.settings)
        return self._list(file, FrameId(dish_id, int(found["well"]), 1, self._plane(file)))

    def _plane(self, file: File) -> int:
        """Geri numbers its planes from one end, so the centre is the middle of those exported."""
        found = _NAME.search(file.name)
        if not (found and found["zid"]):
            return plane_of(file.folders)
        zid, centre = int(found["zid"]), self.context.settings.central_plane
        if centre is not None:
            return zid - centre
        stacks = self._stacks.get(file.folder)
        if stacks is None:
            stacks = self._stacks[file.folder] = self._stacks_beside(file)
        stack = sorted(stacks.get(_embryo_of(found), set()) | {zid})
        return stack.index(zid) - max(0, len(set(stack) - {_NO_DEPTH}) - 1) // 2

    def _stacks_beside(self, file: File) -> _Stacks:
        stacks: _Stacks = {}
        for name in file.neighbours():
            found = name.lower().endswith(self.suffixes) and _NAME.search(name)
            if found and found["zid"] and not is_stray(name):
                stacks.setdefault(_embryo_of(found), set()).add(int(found["zid"]))
        return stacks

    def _list(self, file: File, first: FrameId) -> Iterator[Finding]:
        with _opened(file) as video:
            count, stated = _count_pictures(video), video.streams.video[0].frames
        if count < stated:
            cause = f"the video is cut short, after {count} of its {stated} pictures"
            yield Problem(embryo_name(first.dish_id, first.well), cause, file.path)
        # The plane of a file can change as its stack fills. That is a correction, not a rival.
        origin = re.sub(r"(?<=_zid)\d+(?=\.\w+$)", "*", file.path, flags=FLAGS)
        stamp = f"{file.name[-6:]} {file.stamp()}"
        for run in range(1, count + 1):
            read = partial(self._picture, file, run)
            yield Entry(first._replace(run=run), origin, stamp, read, sequential=True)

    def _picture(self, file: File, run: int) -> bytes:
        handles, key, opener = self.context.handles, (file.path, file.stamp()), partial(_play, file)
        if handles.get(key, opener).run > run:
            handles.close(key)
        return handles.get(key, opener).picture(run)


class _Player:
    """Decodes forwards only. Pictures build on each other, so none after damage is trusted."""

    def __init__(self, video: InputContainer) -> None:
        video.streams.video[0].cctx.options = dict(_STRICT)
        self._pictures = self._decode(video)
        self._current: av.VideoFrame | None = None
        self.run = 0

    def picture(self, run: int) -> bytes:
        while self.run < run:
            self._current, self.run = next(self._pictures, None), self.run + 1
        if self._current is None:
            return DAMAGED
        check_size(self._current.width, self._current.height)
        return encode_grey(self._current.to_ndarray(format="gray").astype(np.uint8, copy=False))

    @staticmethod
    def _decode(video: InputContainer) -> Iterator[av.VideoFrame]:
        with suppress(av.FFmpegError):
            for packet in video.demux(video.streams.video[0]):
                if packet.is_corrupt:
                    return
                for picture in packet.decode():
                    if picture.is_corrupt:
                        return
                    yield picture


@contextmanager
def _play(file: File) -> Iterator[_Player]:
    with _opened(file) as video:
        yield _Player(video)


@contextmanager
def _opened(file: File) -> Iterator[InputContainer]:
    with file.local_copy() as path, path.open("rb") as stream:
        # Naming the format keeps FFmpeg from following a playlist that poses as a video.
        kind = "avi" if stream.read(4) == b"RIFF" else "mp4"
        stream.seek(0)
        try:
            with av.open(stream, "r", kind, dict(_STRICT)) as video:
                if not video.streams.video or (decoder := video.streams.video[0].cctx) is None:
                    raise UnreadableError("it holds no video that can be decoded: export it again")
                check_size(decoder.width, decoder.height)
                yield video
        except av.FFmpegError:
            raise UnreadableError("the video is damaged or cut short: copy it again") from None


def _count_pictures(video: InputContainer) -> int:
    count = 0
    for packet in video.demux(video.streams.video[0]):
        count += bool(packet.size and not packet.is_discard)
        if count > MAX_PICTURES:
            raise UnreadableError(f"it has over {MAX_PICTURES} pictures, so it is no time-lapse")
    if not count:
        raise UnreadableError("the video has no pictures: export it again")
    return count
