"""Images named as `--pattern` says."""

from embryostream.ingest.sources.base import Context
from embryostream.ingest.sources.files import File
from embryostream.ingest.sources.findings import Finding
from embryostream.ingest.sources.image_reader import ImageReader
from embryostream.ingest.sources.names import frame_id
from embryostream.ingest.sources.pattern import Pattern


class Patterned(ImageReader):
    priority = 3

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        text = context.settings.pattern
        self._pattern = Pattern(text, context.settings) if text else None

    def read(self, file: File) -> list[Finding] | None:
        found = self._pattern.match(file) if self._pattern else None
        if found is None or found.run is None:
            return None
        frame = frame_id(found.dish_id, found.well, found.run, found.plane)
        return self.found(file, frame, found.hours)
