"""HYMOD, a model of a river's flow with five parameters, and the 1,461 observations that come with spotpy."""

import numpy as np
from spotpy.examples.spot_setup_hymod_python import spot_setup

from benchmarks.shared.problems.peak_fit import Residuals

HYMOD_RANGES = {
    "alpha": (0.1, 0.99),
    "bexp": (0.1, 2),
    "cmax": (1, 500),
    "kq": (0.1, 0.99),
    "ks": (0.001, 0.1),
}
HYMOD_TARGET = 1461 * 7.51**2


def hymod_start(seed: int) -> np.ndarray:
    low, high = np.transpose(list(HYMOD_RANGES.values()))
    return np.random.default_rng(seed).uniform(low, high)


def hymod_model(is_rounded: bool) -> Residuals:
    """Its residuals. A rounded one reads six digits and gives two decimals."""
    catchment = spot_setup()

    def model(params: np.ndarray) -> np.ndarray:
        values = [
            float(f"{value:.6g}") if is_rounded else value for value in params[[2, 1, 0, 4, 3]].tolist()
        ]
        flows = np.array(catchment.simulation(values))
        return (flows.round(2) if is_rounded else flows) - catchment.evaluation()

    return model
