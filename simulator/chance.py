"""The true chance that an embryo gives a live birth if it is transferred."""

import numpy as np
from scipy.special import expit, logit

from embryostream.simulator.development import Development

# Births per embryo transferred, own eggs, in the HFEA register of 2017-18, by middle of age band.
_AGES = (32, 36, 38.5, 41, 43.5, 46)
_BIRTH_RATES = (0.345, 0.285, 0.213, 0.135, 0.057, 0.041)
# Brings the mean over transferred embryos, which are the better ones, back to those rates.
_SELECTION = -0.26


def true_chance(embryo: Development, age: float) -> float:
    """Combine the egg provider's age with what the frames show, and nothing hidden."""
    if not embryo.usable:
        return 0.0
    log_odds = (
        logit(np.interp(age, _AGES, _BIRTH_RATES))
        + _SELECTION
        + 1.3 * (embryo.icm - 0.5)
        + 1.7 * (embryo.te - 0.5)
        - 0.045 * (embryo.t_b - 108)
        - 2.5 * (embryo.fragmentation - 0.1)
        - 1.3 * (embryo.cleavage != "normal")
        - 0.3 * bool(embryo.collapses)
    )
    return float(expit(log_odds))
