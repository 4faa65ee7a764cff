"""With `--hours`, any image is a still of an embryo of its own, which is named after the file."""

import os
from pathlib import Path

from embryostream.ingest.readers.graded_stills import GradedStills
from embryostream.ingest.readers.hours_in_name import HoursInName
from embryostream.ingest.sources.files import File
from embryostream.ingest.sources.findings import Finding, UnreadableError
from embryostream.ingest.sources.image_reader import ImageReader
from embryostream.schemas.identifiers import MAX_IDENTIFIER_BYTES, FrameId


class PlainStills(ImageReader):
    priority = 2

    def read(self, file: File) -> list[Finding] | None:
        if (stills := self.context.stills) is None:
            return None
        # These names say more: the instrument's own hour, or which planes show one embryo.
        if known := HoursInName(self.context).read(file) or GradedStills(self.context).read(file):
            return known
        # No stand-in is needed: only commands that store nothing read stills.
        name = Path(os.path.relpath(file.path, stills.folder)).with_suffix("").as_posix()
        if not name.isprintable() or len(name.encode()) > MAX_IDENTIFIER_BYTES:
            raise UnreadableError(
                f"a still is named by its path, which must be printable text of up to "
                f"{MAX_IDENTIFIER_BYTES} bytes. Rename it, or give its own folder"
            )
        return self.found(file, FrameId(name, well=1, run=1), stills.hours)
