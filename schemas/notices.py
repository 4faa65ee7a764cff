"""What every table, page and report says about its numbers."""

from embryostream.schemas.messages import Basis

NOTICES: dict[Basis, str] = {
    "simulation": "Demonstration scores from a model trained on simulated embryos, never checked "
    "against a real birth. For research use only.",
    "clinical": "For research use only.",
}
