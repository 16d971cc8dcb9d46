"""What the procedural scenes are made of. Lengths are metres, y is up, and a mesh is a grid or a stack of grids."""

from typing import Any, TypeAlias

import mitsuba as mi
import numpy as np
from scipy import ndimage

Plugin: TypeAlias = dict[str, Any]


def color(value: Any) -> Plugin:
    """A grey level, an RGB triple or an image."""
    if np.ndim(value) == 3:
        return {"type": "bitmap", "bitmap": mi.Bitmap(np.asarray(value, np.float32)), "raw": True}
    return {"type": "rgb", "value": np.broadcast_to(value, 3).tolist()}


def matte(albedo: Any) -> Plugin:
    return {"type": "twosided", "bsdf": {"type": "diffuse", "reflectance": color(albedo)}}


def coated(albedo: Any, roughness: float = 0.1) -> Plugin:
    surface = {"type": "roughplastic", "distribution": "ggx", "alpha": roughness} if roughness else {"type": "plastic"}
    return {"type": "twosided", "bsdf": surface | {"diffuse_reflectance": color(albedo)}}


def metal(name: str, roughness: Any = 0.1) -> Plugin:
    alpha = color(roughness) if np.ndim(roughness) else roughness
    surface = {"type": "roughconductor", "distribution": "ggx", "alpha": alpha} if alpha else {"type": "conductor"}
    return {"type": "twosided", "bsdf": surface | {"material": name}}


def glass(tint: Any = 1, roughness: float = 0) -> Plugin:
    surface = {"type": "roughdielectric", "alpha": roughness} if roughness else {"type": "dielectric"}
    return surface | {"specular_transmittance": color(tint)}


def clouds(seed: int, finest: float = 1, stretch: float = 1, side: int = 512) -> np.ndarray:
    """Fractal noise from 0 to 1 that tiles, (side, side, 1)."""
    rng = np.random.default_rng(seed)
    octaves = [
        ndimage.gaussian_filter(rng.normal(size=(side, side)), (size, size * stretch), mode="wrap")
        for size in finest * 2.5 ** np.arange(4)
    ]
    return (0.5 + 0.1 * sum(octave / octave.std() for octave in octaves)).clip(0, 1)[..., None]


def mix(share: np.ndarray, first: Any, second: Any) -> np.ndarray:
    return (1 - share) * np.broadcast_to(first, 3) + share * np.broadcast_to(second, 3)


def tiles(across: int, down: int, face: Any, grout: Any, variety: float = 0.15, bond: bool = False) -> np.ndarray:
    """Tiles, bricks or planks, each in a shade of its own. `face` may be a 512x512 image."""
    v, u = np.mgrid[:512, :512] / 512 * np.array([down, across])[:, None, None]
    u = (u + bond * 0.5 * np.floor(v)) % across
    shade = 1 - variety * np.random.default_rng(across).random((down, across, 1))[v.astype(int), u.astype(int)]
    return np.where(((u % 1 < across / 300) | (v % 1 < down / 300))[..., None], grout, shade * face * np.ones(3))


def wood(seed: int, light: Any = (0.55, 0.33, 0.15), dark: Any = (0.2, 0.08, 0.03)) -> np.ndarray:
    return mix((clouds(seed, 2, 10) * 4 % 1) ** 2, light, dark)


def sheet(corner: Any, across: Any, along: Any, steps: int = 2) -> np.ndarray:
    """Faces `across` x `along`."""
    v, u = np.mgrid[0 : 1 : steps * 1j, 0 : 1 : steps * 1j][..., None]
    return np.array(corner) + u * across + v * along


def ground(half: float, height: float = 0, steps: int = 2) -> np.ndarray:
    return sheet((-half, height, half), (2 * half, 0, 0), (0, 0, -2 * half), steps)


def box(foot: Any, size: Any, degrees: float = 0) -> np.ndarray:
    """`foot` is the middle of its underside."""
    axes, angle = np.eye(3), np.radians(degrees)
    faces = [sheet(0, axes[i], axes[i - 1]) for i in range(3)]
    faces += [sheet(axes[i - 2], axes[i - 1], axes[i]) for i in range(3)]
    turn = np.array([[np.cos(angle), 0, -np.sin(angle)], [0, 1, 0], [np.sin(angle), 0, np.cos(angle)]])
    return ((np.array(faces) - (0.5, 0, 0.5)) * size) @ turn + foot


def lathe(foot: Any, radii: Any, heights: Any, scale: float = 1, flutes: int = 0) -> np.ndarray:
    """A smoothed profile, turned about the vertical."""
    profile = ndimage.zoom(np.array([radii, heights], float), (1, 6), order=1)
    radius, height = ndimage.gaussian_filter1d(profile, 1, mode="nearest")[..., None] * scale
    angle = np.linspace(0, -2 * np.pi, max(8 * flutes, 32) + 1)
    radius = radius * (1 + 0.04 * np.sin(flutes * angle))
    return np.stack(np.broadcast_arrays(radius * np.cos(angle), height, radius * np.sin(angle)), -1) + foot


def ball(foot: Any, radius: float) -> np.ndarray:
    angle = np.linspace(0.01, np.pi - 0.01, 12)
    return lathe(foot, np.sin(angle), 1 - np.cos(angle), radius)


def pole(foot: Any, radius: float, height: float, flutes: int = 0) -> np.ndarray:
    return lathe(foot, [1e-4, radius, radius, 1e-4], [0, 0, height, height], flutes=flutes)


def vase(foot: Any, height: float, flutes: int = 0) -> np.ndarray:
    radii, heights = [0.01, 0.2, 0.33, 0.3, 0.1, 0.1, 0.16, 0.01], [0, 0, 0.25, 0.5, 0.72, 0.9, 1, 0.95]
    return lathe(foot, radii, heights, height, flutes)


def strands(roots: np.ndarray, reach: np.ndarray, bend: Any, width: float, taper: bool = True) -> np.ndarray:
    """A ribbon from each root: hair, grass or a leaf."""
    t = np.linspace(0, 1, 5)[:, None, None]
    side = np.cross(reach, np.random.default_rng(1).normal(size=reach.shape))
    side *= width / np.linalg.norm(side, axis=1, keepdims=True)
    spine = roots + t * reach + t * t * np.array(bend)
    outline = 1.02 - t if taper else 0.05 + np.sin(np.pi * t)
    return np.stack([spine - outline * side, spine + outline * side]).transpose(2, 1, 0, 3)


class Stage:
    """Collects a scene."""

    def __init__(self, width: int, height: int) -> None:
        self.rng = np.random.default_rng(0)
        self._film = {"type": "hdrfilm", "width": width, "height": height, "rfilter": {"type": "box"}}
        self._parts: list[Any] = []

    def camera(self, origin: Any, target: Any, fov: float, aperture: float = 0) -> None:
        """It is focused on the target."""
        focus = float(np.linalg.norm(np.subtract(origin, target)))
        lens = {"type": "thinlens", "aperture_radius": aperture, "focus_distance": focus}
        to_world = mi.ScalarTransform4f().look_at(origin, target, (0, 1, 0))
        sensor = lens if aperture else {"type": "perspective"}
        self._parts.append(sensor | {"fov": fov, "to_world": to_world, "film": self._film})

    def add(self, material: Plugin, *shapes: np.ndarray, repeat: float = 1) -> None:
        """One mesh of all the shapes. A texture covers each grid `repeat` times each way."""
        points, coordinates, faces, count = [], [], [], 0
        for shape in shapes:
            grids = shape.reshape(-1, *shape.shape[-3:])
            index = count + np.arange(grids.size // 3).reshape(grids.shape[:3])
            corners = np.stack([index[:, :-1, :-1], index[:, :-1, 1:], index[:, 1:, 1:], index[:, 1:, :-1]], -1)
            v, u = np.mgrid[0 : repeat : grids.shape[1] * 1j, 0 : repeat : grids.shape[2] * 1j]
            points.append(grids.ravel())
            coordinates.append(np.tile(np.stack([u, v], -1).ravel(), len(grids)))
            faces.append(corners[..., [0, 1, 2, 0, 2, 3]].ravel())
            count += index.size
        properties = mi.Properties()
        properties["bsdf"] = mi.load_dict(material)
        mesh = mi.Mesh(f"mesh{len(self._parts)}", count, sum(map(len, faces)) // 3, properties, True, True)
        buffers = mi.traverse(mesh)
        buffers["vertex_positions"] = np.concatenate(points, dtype=np.float32)
        buffers["vertex_texcoords"] = np.concatenate(coordinates, dtype=np.float32)
        buffers["faces"] = np.concatenate(faces).astype(np.uint32)
        buffers.update()
        self._parts.append(mesh)

    def panel(self, at: Any, target: Any, half_size: Any, radiance: Any) -> None:
        to_world = mi.ScalarTransform4f().look_at(at, target, (1e-3, 1, 1e-4)).scale((*half_size, 1))
        self._lamp({"type": "rectangle", "to_world": to_world}, radiance)

    def bulb(self, at: Any, radius: float, radiance: Any) -> None:
        self._lamp({"type": "sphere", "center": list(at), "radius": radius}, radiance)

    def sky(self, radiance: Any) -> None:
        """Cloudy, and brighter toward the zenith."""
        height = np.linspace(1.3, 0.2, 128)[:, None, None] * (0.5 + clouds(9, side=128))
        self._parts.append({"type": "envmap", "bitmap": color(height * radiance)["bitmap"]})

    def sun(self, direction: Any, irradiance: Any) -> None:
        self._parts.append({"type": "directional", "direction": list(direction), "irradiance": color(irradiance)})

    def load(self) -> Any:
        parts = {f"part{index}": part for index, part in enumerate(self._parts)}
        return mi.load_dict({"type": "scene", "integrator": {"type": "path", "max_depth": 12}} | parts)

    def _lamp(self, shape: Plugin, radiance: Any) -> None:
        self._parts.append(shape | {"emitter": {"type": "area", "radiance": color(radiance)}})
