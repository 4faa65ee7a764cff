"""The two ways of cutting the encoder's picture from a frame. A bundle's manifest names one."""

from typing import Literal, NamedTuple

MID_GREY = 128.0
SPREAD = 40.0
"""The standard deviation that the embryo's grey levels are brought to."""


class View(NamedTuple):
    preprocessing: str
    """Its name in manifests and in the archive. Any change to its pixels needs a new one."""
    side: int
    fade: tuple[float, float]
    """The distances from its centre, in half sides, between which it fades to grey."""
    least_contrast: float
    """Spread over mean. Stretching a flatter embryo would only show noise."""


TIGHT = View("disc-1", 160, (0.98, 1.08), 0.06)
"""A disc as large as the embryo, so the same on every instrument. Morphology reads it too."""
PAPER = View("crop-2", 224, (0.94, 1.12), 0.08)
"""The first paper's: a fixed share of the frame, so it suits one kind of instrument at a time."""

ViewName = Literal["tight", "paper"]
VIEWS: dict[ViewName, View] = {"tight": TIGHT, "paper": PAPER}
BY_PREPROCESSING = {view.preprocessing: view for view in VIEWS.values()}

TIGHT_MARGIN = 1.06
"""The tight view's side, over the embryo's extent."""
TEXT_HEIGHT, TEXT_WIDTH = 0.06, 0.14
"""The shares of a frame that burned-in text may take, in each bottom corner."""
