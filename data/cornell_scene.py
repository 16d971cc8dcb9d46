"""A wide Cornell box with what denoisers find hard: fine texture, glass, metal, caustics and a visible lamp."""

from typing import Any

import mitsuba as mi
import numpy as np

HALF_WIDTH, HEIGHT, BACK = 1.9, 2.0, -1.2  # the room; y is up, and its open side faces +z


def load_scene(width: int, height: int) -> Any:
    """The scene in the current Mitsuba variant, framed for 16:9."""
    camera = mi.ScalarTransform4f().look_at(origin=[0, 1.1, 4.6], target=[0, 0.85, 0], up=[0, 1, 0])
    film = {"type": "hdrfilm", "width": width, "height": height, "rfilter": {"type": "box"}}
    return mi.load_dict(
        {
            "type": "scene",
            "integrator": {"type": "path", "max_depth": 10},
            "sensor": {"type": "perspective", "fov": 50, "to_world": camera, "film": film},
            **_room(),
            **_furniture(),
        }
    )


def _room() -> dict[str, Any]:
    tiles = {
        "type": "checkerboard",
        "color0": _rgb(0.75, 0.72, 0.66),
        "color1": _rgb(0.16, 0.17, 0.2),
        "to_uv": mi.ScalarTransform3f().rotate(45).scale([5.7, 5.7]),
    }
    floor = {"type": "roughplastic", "alpha": 0.08, "diffuse_reflectance": tiles}
    white, red, green = (_matte(_rgb(*color)) for color in ((0.78, 0.76, 0.72), (0.62, 0.06, 0.05), (0.1, 0.42, 0.13)))
    side, middle, x, y = (HALF_WIDTH, HEIGHT / 2, 1), BACK + HALF_WIDTH, (1, 0, 0), (0, 1, 0)
    lamp = _shape("rectangle", white, (0, HEIGHT - 0.005, -0.2), (0.65, 0.33, 1), 90, x)
    return {
        "floor": _shape("rectangle", floor, (0, 0, middle), HALF_WIDTH, -90, x),
        "ceiling": _shape("rectangle", white, (0, HEIGHT, middle), HALF_WIDTH, 90, x),
        "back": _shape("rectangle", white, (0, HEIGHT / 2, BACK), side),
        "left": _shape("rectangle", red, (-HALF_WIDTH, HEIGHT / 2, middle), side, 90, y),
        "right": _shape("rectangle", green, (HALF_WIDTH, HEIGHT / 2, middle), side, -90, y),
        "lamp": {**lamp, "emitter": {"type": "area", "radiance": _rgb(17, 15.5, 13.5)}},
    }


def _furniture() -> dict[str, Any]:
    gold = {"type": "roughconductor", "material": "Au", "alpha": 0.12}
    blue = {"type": "roughplastic", "alpha": 0.1, "diffuse_reflectance": _rgb(0.04, 0.15, 0.55)}
    return {
        "frame": _shape("cube", _matte(_rgb(0.03, 0.025, 0.02)), (0.3, 1.25, BACK), (0.7, 0.42, 0.03)),
        "picture": _shape("rectangle", _matte(_bitmap(_waves())), (0.3, 1.25, BACK + 0.035), (0.66, 0.38, 1)),
        "tall box": _shape("cube", _matte(_bitmap(_wood())), (-1.1, 0.6, -0.45), (0.32, 0.6, 0.32), 22),
        "short box": _shape("cube", _matte(_rgb(0.78, 0.76, 0.72)), (1.1, 0.2, -0.05), (0.38, 0.2, 0.38), -20),
        "gold ball": _shape("sphere", gold, (1.1, 0.7, -0.05), 0.3),
        "glass ball": _shape("sphere", {"type": "dielectric"}, (-0.3, 0.381, 0.45), 0.38),
        "mirror ball": _shape("sphere", {"type": "conductor", "material": "Al"}, (0.42, 0.2, 0.55), 0.2),
        "blue ball": _shape("sphere", blue, (-1.15, 0.18, 0.6), 0.18),
    }


def _shape(kind: str, bsdf: Any, at: Any, scale: Any, angle: float = 0, axis: Any = (0, 1, 0)) -> dict[str, Any]:
    to_world = mi.ScalarTransform4f().translate(at).rotate(axis, angle).scale(scale)
    return {"type": kind, "to_world": to_world, "bsdf": bsdf}


def _rgb(*color: float) -> dict[str, Any]:
    return {"type": "rgb", "value": list(color)}


def _matte(reflectance: dict[str, Any]) -> dict[str, Any]:
    return {"type": "diffuse", "reflectance": reflectance}


def _bitmap(pixels: np.ndarray) -> dict[str, Any]:
    return {"type": "bitmap", "bitmap": mi.Bitmap(pixels.astype(np.float32)), "raw": True}


def _wood() -> np.ndarray:
    v, u = np.mgrid[0:1:256j, 0:1:256j]
    rings = 14 * np.hypot(u - 0.35 + 0.03 * np.sin(9 * v), 0.22 * (v - 0.4)) + 0.25 * np.sin(31 * u + 3 * v)
    late = (rings % 1)[..., None] ** 2
    return (1 - late) * [0.62, 0.36, 0.16] + late * [0.25, 0.1, 0.04]


def _waves() -> np.ndarray:
    """A print of a sun over a striped sea."""
    v, u = np.mgrid[0:1:256j, 0:1.74:448j]
    sky = v[..., None] * [-0.1, -0.5, 0.1] + [0.9, 0.8, 0.35]
    sky[np.hypot(u - 1.15, v - 0.66) < 0.2] = 0.85, 0.08, 0.03
    swell = (v + 0.035 * np.sin(13 * u + 9 * v)) * 14
    blues = np.array([(0.02, 0.07, 0.25), (0.05, 0.3, 0.5), (0.7, 0.8, 0.8)])
    return np.where(swell[..., None] < 7, blues[np.floor(swell).astype(int) % 3], sky)
