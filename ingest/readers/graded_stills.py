"""`<good|fair|poor>_<embryo>_<plane>_<grade>.jpg`: one moment of an embryo, at several planes."""

import re

from embryostream.ingest.sources.files import File
from embryostream.ingest.sources.findings import DishNote, Finding
from embryostream.ingest.sources.image_reader import ImageReader
from embryostream.ingest.sources.names import FLAGS
from embryostream.schemas.identifiers import FrameId

_NAME = re.compile(
    r"(?:good|fair|poor)_(?P<embryo>\d{1,40})_(?P<plane>-?\d{1,3})_[^_]+\.\w+", FLAGS
)


class GradedStills(ImageReader):
    def read(self, file: File) -> list[Finding] | None:
        found = _NAME.fullmatch(file.name)
        if found is None:
            return None
        frame = FrameId(found["embryo"], well=1, run=1, plane=int(found["plane"]))
        hours = self.context.stills.hours if self.context.stills else None
        return [DishNote(dish_id=frame.dish_id, stills=True), *self.found(file, frame, hours)]
