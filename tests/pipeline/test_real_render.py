"""Each method's error on one real render. The oracles share the product's constants, so only this sees them change."""

from pathlib import Path

import numpy as np
import pytest

import bcdpy
from benchmarks.quality import tone_map
from tests.renders import relative_mse

# relMSE and tone-mapped MSE, as the CPU gives them. A better figure is a change too: write it here.
ERRORS = {
    "default": (0.01611, 6.056e-4),
    "preview": (0.01610, 6.172e-4),
    "filter": (0.02116, 7.275e-4),
    "fast filter": (0.02466, 7.790e-4),
    "classic": (0.05250, 1.184e-3),
}
OPTIONS = {
    "default": {},
    "preview": {"quality": "preview"},
    "filter": {"refine": False},
    "fast filter": {"quality": "fast", "refine": False},
    "classic": {"method": "classic"},
}
TOLERANCE = 0.01  # Rounding may put a patch on the other side of the classic method's threshold, and so change seeds.


@pytest.mark.parametrize("method", ERRORS)
def test_the_error_is_as_recorded(card_or_cpu, method):
    with np.load(Path(__file__).parents[2] / "data" / "reference.npz") as file:
        planes = {name: plane.astype(np.float32) for name, plane in file.items()}
    converged = planes.pop("converged")
    image = bcdpy.denoise(bcdpy.Statistics(**planes), device=card_or_cpu, **OPTIONS[method])
    errors = relative_mse(image, converged), float(np.mean((tone_map(image) - tone_map(converged)) ** 2))
    assert errors == pytest.approx(ERRORS[method], rel=TOLERANCE)
