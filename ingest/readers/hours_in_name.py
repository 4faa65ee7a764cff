"""`<embryo>_<run>_<hours>_<stage>_<plane>.jpg`."""

import re

from embryostream.ingest.sources.files import File
from embryostream.ingest.sources.findings import Finding
from embryostream.ingest.sources.image_reader import ImageReader
from embryostream.ingest.sources.names import FLAGS, dish_in, split_embryo
from embryostream.schemas.identifiers import FrameId

_NAME = re.compile(
    r"(?P<embryo>.+)_(?P<run>\d{1,5})_(?P<hours>\d{1,6}(?:\.\d+)?)_[^_]*_(?P<plane>-?\d{1,3})\.\w+",
    FLAGS,
)
_DATED = re.compile(r"_20\d\d_(0[1-9]|1[0-2])_[0-3]\d_\d+\.\w+$")
"""A camera's `IMG_2024_01_15_001.jpg` is not run 2024 at hour 1."""


class HoursInName(ImageReader):
    def read(self, file: File) -> list[Finding] | None:
        found = _NAME.fullmatch(file.name)
        if found is None or _DATED.search(file.name):
            return None
        dish, well = split_embryo(found["embryo"])
        dish_id = dish_in((dish,), self.context.settings)
        frame = FrameId(dish_id, well, int(found["run"]), int(found["plane"]))
        return self.found(file, frame, float(found["hours"]))
