"""`<dish>_pdb/WELL01/F0/001.jpg`, beside `F15` and `F-15`."""

import re

from embryostream.ingest.sources.files import File
from embryostream.ingest.sources.findings import Finding
from embryostream.ingest.sources.image_reader import ImageReader
from embryostream.ingest.sources.names import FLAGS, dish_in, plane_of_folder
from embryostream.schemas.identifiers import FrameId

_RUN = re.compile(r"(?:RUN)?0*(\d{1,5})\.\w+", FLAGS)
_WELL = re.compile(r"WELL[ _]?0*(\d\d?)", FLAGS)


class PlaneFolders(ImageReader):
    def read(self, file: File) -> list[Finding] | None:
        run, folders = _RUN.fullmatch(file.name), file.folders
        plane = plane_of_folder(folders[-1])
        if plane is not None:
            folders = folders[:-1]
        well = _WELL.fullmatch(folders[-1])
        if not (run and well):
            return None
        above = folders[:-1]
        if plane is None and (plane := plane_of_folder(above[-1])) is not None:
            above = above[:-1]  # A plane's folder may also hold the wells.
        dish_id = dish_in(above, self.context.settings)
        return self.found(file, FrameId(dish_id, int(well[1]), int(run[1]), plane or 0))
