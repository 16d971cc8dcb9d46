"""Named passes: parts of an image's colour, such as each light's, that are kept beside it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias
from unicodedata import category

from bcdpy.core.arrays import Array
from bcdpy.errors import ArgumentError

Passes: TypeAlias = Mapping[str, Array]

BEAUTY = "beauty"  # the whole image, among its denoised passes
SHADOW_CATCHER = "Shadow Catcher"  # Cycles' shadows, as a ratio to multiply a photograph by
LIGHT_GROUP = re.compile(r"(combined|rgba?|beauty|ci?)_.+", re.IGNORECASE)  # the beauty's name, then the light's
OCCLUSION = re.compile(r"(vray)?(ao|(ambient.?)?occlusion|dirt)", re.IGNORECASE)  # looks like a light, and is none
_LONGEST_NAME = 200  # bytes. An EXR channel's name has 255, and the statistics file adds to the pass's.


class Part(NamedTuple):
    """A denoised image, and how far to trust it."""

    image: Array  # (H, W, 3)
    deviation: Array | None  # (H, W, 1) in exposed units: about how far it is from the truth. None if it must stay.
    sign: int = 1  # with which it counts in a sum


def is_fit_name(name: object) -> bool:
    """Any kind of space counts as printable, since input methods type their own."""
    if not (isinstance(name, str) and all(each.isprintable() or category(each) == "Zs" for each in name)):
        return False
    return 0 < len(name.encode()) <= _LONGEST_NAME


def require_passes(argument: str, passes: Any) -> Passes:
    """Check a caller's names, which have to survive a file. None is no passes."""
    if not isinstance(passes, Mapping | None):
        raise ArgumentError(f"{argument} must be a dict of arrays by name, got {type(passes).__name__}")
    for name in passes or {}:
        if not is_fit_name(name):
            raise ArgumentError(f"a pass's name must be printable text of 1 to {_LONGEST_NAME} bytes, got {name!r}")
        if name == BEAUTY:
            raise ArgumentError(f"a pass cannot be called {BEAUTY!r}, which is the name of the whole image")
    return passes or {}
