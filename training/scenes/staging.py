"""Puts a scene together: a room or open ground, lamps, props, a camera, and the habits of some renderer."""

from typing import Any

import numpy as np

from training.scenes import props
from training.scenes.chance import Chance, normalized, turn
from training.scenes.materials import FLOOR, WALL, Palette
from training.scenes.records import BOX, COVERAGE, CYLINDER, QUAD, SETTINGS, SPHERE, TRANSPARENT_FILM, Scene
from training.scenes.shapes import moved, solids
from training.scenes.textures import BILLOWS, any_texture
from training.scenes.tree import build_tree

_FLAT, _SIDEWAYS = turn("x", 90), turn("y", 90)
_MOST_PARTS = 8000
# What a close look is taken at.
_SUBJECTS = {prop: 1.0 for prop in props.PROPS} | {props.fur: 3.5, props.figure: 3, props.vessel: 3, props.plant: 2}


def scene(seed: int, lively: bool = False) -> Scene:
    """In a `lively` one, the camera and the things move far more often, and farther."""
    chance = Chance(seed)
    palette, room = Palette(chance), chance.uniform((2, 1.2, 2), (4, 2, 4))  # half sizes; the floor is at 0
    place = chance.pick({"closed": 0.33, "windowed": 0.27, "next door": 0.08, "open": 0.23, "void": 0.09})
    lamps, shell = _set(chance, palette, room, place)
    subject, size, things = _dress(chance, palette, room, place, 0.6 if lively else 0.1)

    settings = _camera(chance, room, subject, size, lamps) | _air(chance, place, subject, size) | _habits(chance, place)
    if lively and chance.happens(0.7):
        settings["shake"] = chance.normal(size=3) * chance.between(0.02, 0.25)
    if not len(lamps) and not settings["sunlight"].any():
        settings["sky"] = settings["sky"] / settings["sky"].mean()
    record = np.zeros(1, SETTINGS)
    for name, value in (settings | {"lamps": len(lamps)}).items():
        record[name] = value
    parts = np.concatenate([lamps, *shell, *things])
    nodes = build_tree(parts)
    parts["matrix"] = np.linalg.inv(parts["matrix"].astype(float))
    return Scene(record, parts, nodes, palette.records())


def _lamp(chance: Chance, palette: Palette, center: np.ndarray, power: float) -> np.ndarray:
    size, glow = chance.between(0.02, 0.9), chance.tint() * power
    if chance.happens(0.35):
        return solids(SPHERE, center, size / 2, palette.lamp(glow / size**2))
    half, facing = (size, size * chance.between(0.1, 1.5), 1), chance.turns(1) if chance.happens(0.5) else _FLAT
    return solids(QUAD, center, half, palette.lamp(glow / (2 * half[0] * half[1])), facing)


def _set(chance: Chance, palette: Palette, room: np.ndarray, place: str) -> tuple[np.ndarray, list[np.ndarray]]:
    """The lamps, and the walls and shades."""
    (x, y, z), indoors = room, place not in ("open", "void")
    count = chance.integers(place == "closed", 4) if place != "next door" else 0
    count = chance.whole(5, 15) if count and chance.happens(0.08) else count
    centers = room * chance.uniform((-0.95, 0.4, -0.95), (0.95, 1.9, 0.95), (count, 3))
    lamps = [_lamp(chance, palette, center, chance.between(1, 12) / max(count / 3, 1)) for center in centers]
    shades = [center - (0, chance.uniform(0, 0.3), 0) for center in centers[:2] if chance.happens(0.25)]
    shell = [solids(chance.choice([CYLINDER, QUAD]), at, (0.4, 0.22, 0.4), palette.sheet()) for at in shades]

    paints = [palette.surface(WALL, 0.55, 0.6) for _ in range(chance.whole(1, 3))]
    if chance.happens(0.6):
        pale = 0.85 * chance.paint() ** 0.15
        paints[0] = palette.surface(WALL, zoom=0.6, first=pale, second=pale * chance.choice([1, 1, 0.95, 0.8]))
    walls = [solids(QUAD, (0, y, side * z), (x, y, 1), chance.choice(paints)) for side in (-1, 1)]
    walls += [solids(QUAD, (side * x, y, 0), (z, y, 1), chance.choice(paints), _SIDEWAYS) for side in (1, -1)]
    if place != "void":
        shell += [solids(QUAD, (0, 0, 0), (x, z, 1) if indoors else (40, 40, 1), palette.surface(FLOOR, 0.3, 1), _FLAT)]
        ceiling = solids(QUAD, (0, 2 * y, 0), (x, z, 1), paints[0], _FLAT)
        shell += [*walls[: 4 if place == "closed" else 3], ceiling] if indoors else walls[: chance.whole(0, 1)]
    if place in ("windowed", "next door"):
        width = chance.uniform(0.3, 0.85) * z if place == "windowed" else chance.between(0.12, 0.6)
        sill, lintel = (chance.uniform(0.1, 0.8) * y if place == "windowed" else 0.01), chance.uniform(1.5, 1.9) * y
        shell += _opening(chance, palette, room, (width, sill, lintel), paints[0])
        if place == "next door" or chance.happens(0.6):  # A lamp outside: in plain view, or off to one side.
            aside = chance.happens(0.8 if place == "next door" else 0.1) * (width + 1.2)
            glow = palette.lamp(chance.tint() * chance.between(2, 12) * (10 if place == "next door" else 1))
            half = (1, y, 1) if aside else (width + 0.2, y, 1)
            lamps += [solids(QUAD, (-x - 0.4, y, aside), half, glow, _SIDEWAYS)]
            shell += [solids(QUAD, (-x - 1.2, y, 0), (z, y, 1), paints[0], _SIDEWAYS)] * bool(aside)
    return np.concatenate([walls[0][:0], *lamps]), shell


def _opening(
    chance: Chance, palette: Palette, room: np.ndarray, hole: tuple[float, float, float], paint: int
) -> list[np.ndarray]:
    """The wall at -x, around a hole of some half width, sill and lintel, and what hangs in that."""
    (x, y, z), (width, sill, lintel) = room, hole
    centers = [(-x, y, side * (z + width) / 2) for side in (-1, 1)] + [(-x, sill / 2, 0), (-x, y + lintel / 2, 0)]
    halves = [(0.08, y, (z - width) / 2)] * 2 + [(0.08, sill / 2, width), (0.08, y - lintel / 2, width)]
    parts = [solids(BOX, centers, halves, paint)]
    if width > 0.6 and chance.happens(0.6):
        hanging = chance.pick({props.slats: 3, props.drape: 1, props.plant: 1})(chance, palette)
        parts += [moved(hanging, (-x + 0.2, (sill + lintel) / 2, 0), _SIDEWAYS, (lintel - sill) / 2)]
    return parts


def _dress(
    chance: Chance, palette: Palette, room: np.ndarray, place: str, odds_of_motion: float
) -> tuple[np.ndarray, float, list[np.ndarray]]:
    """Where the first prop is, its size, and the parts of all."""
    middle, spread = room * chance.uniform((-0.7, 0.1, -0.7), (0.7, 0.7, 0.7)), chance.between(0.4, 1.4)
    moving, things, placed = chance.happens(odds_of_motion), list[np.ndarray](), []
    for index in range(chance.whole(2, 8) if place == "void" else int(chance.between(8, 40))):
        prop = chance.pick({prop: row[0] for prop, row in props.PROPS.items()} if index else _SUBJECTS)
        size, center = chance.between(*props.PROPS[prop][1:]), middle + chance.normal(size=3) * spread * (1, 0.4, 1)
        facing = turn("y", chance.uniform(0, 360) if chance.happens(0.5) else 90 * chance.whole(0, 3))
        if chance.happens(0.15):
            facing = chance.turns(1)[0]
        elif prop is props.furniture or chance.happens(0.6):
            center[1] = size + 1e-3
        center = center.clip(room * (-0.93, 0.03, -0.93), room * (0.93, 1.8, 0.93))
        things.append(moved(prop(chance, palette), center, facing, size))
        things[-1]["velocity"] = (
            (moving and chance.happens(0.5)) * chance.normal(size=3) * size * chance.between(0.03, 0.4)
        )
        placed.append((center, size))
        if sum(map(len, things)) > _MOST_PARTS:
            break
    return *placed[0], things


def _camera(chance: Chance, room: np.ndarray, subject: np.ndarray, size: float, lamps: np.ndarray) -> dict[str, Any]:
    """An image is a small crop of a frame, so it spans from a part of one prop to a part of the room."""
    eyes = room * chance.uniform((-0.95, 0.35, -0.95), (0.95, 1.6, 0.95), (2, 3))
    eye = max(eyes, key=lambda at: float(np.linalg.norm(at - subject)))
    span = size * chance.between(0.35, 1.6) if chance.happens(0.4) else chance.between(0.4, 1.8)
    target = lamps["center"][0] if len(lamps) and chance.happens(0.1) else subject
    if chance.happens(0.07):  # where the floor mirrors a lamp or the window
        light = lamps["center"][0] if len(lamps) else room * (-1, 1, 0)
        target = eye + (light * (1, -1, 1) - eye) * eye[1] / (eye[1] + light[1])
    target = target + chance.normal(size=3) * 0.3 * max(span, size)
    ahead, distance = normalized(target - eye), float(np.linalg.norm(target - eye))
    right, width = normalized(np.cross(ahead, (0, 1, 0))), min(span / distance, 0.6)
    return {
        "eye": eye,
        "ahead": ahead,
        "right": right * width,
        "up": np.cross(right, ahead) * width,
        "focus": distance * chance.between(0.8, 1.2),
        "aperture": chance.happens(0.15) * chance.between(0.04, 0.5) * span,
        "shake": chance.happens(0.05) * chance.normal(size=3) * 0.08 * span,
    }


def _air(chance: Chance, place: str, subject: np.ndarray, size: float) -> dict[str, Any]:
    """The sun, the sky, fog and a cloud."""
    sunny, radius = place not in ("closed", "next door") and chance.happens(0.5), size * chance.between(1, 3)
    return {
        "sun": normalized(chance.uniform((-1.5, 0.2, -0.7), (-0.3, 1.2, 0.7))),
        "sunlight": sunny * chance.tint() * chance.between(1, 15),
        "sun_radius": chance.between(0.005, 0.15),
        "sun_caustics": chance.happens(0.25),
        "sky": chance.tint() * (chance.between(1, 6) if place == "windowed" else chance.between(0.01, 1.5)),
        "sky_texture": chance.happens(0.5) * any_texture(chance),
        "fog": chance.happens(0.06) * chance.between(0.02, 0.3),
        "cloud_center": subject + chance.normal(size=3) * size,
        "cloud_radius": radius,
        "cloud_density": chance.happens(0.25 if place == "void" else 0.05) * chance.between(1.5, 14) / radius,
        "cloud_texture": any_texture(chance, BILLOWS),
        "medium_color": chance.paint() ** chance.between(0.03, 0.5),
    }


def _habits(chance: Chance, place: str) -> dict[str, Any]:
    """The pixel filter, clamping, what goes into the guides, and which of the light the image holds."""
    habits = {
        "blur": chance.happens(0.45) * chance.uniform(0.33, 0.55),
        "clamp": chance.between(3, 30) if chance.happens(0.35) else 1e9,
        "spectral": chance.happens(0.06) * chance.between(0.15, 1.2),
        "see_through": chance.happens(0.75),
        "metal_albedo": chance.happens(0.55),
        "lamp_albedo": chance.choice([0, 0.5, 1, 2]),  # 2 is the light's own colour, up to 1
        "last_bounce": chance.pick({3: 1, 6: 3, 12: 4}),
        "diffuse": 1,
        "glossy": 1,
    }
    if place == "void":
        habits["film"] = chance.pick({TRANSPARENT_FILM: 2, COVERAGE: 1})
    elif place == "open" and chance.happens(0.15):
        habits["film"] = TRANSPARENT_FILM
    passes: list[dict[str, Any]] = [{"last_bounce": 1}, {"last_bounce": 1}, {"first_bounce": 2}, {"diffuse": 0}]
    passes += [{"glossy": 0, "first_bounce": 1, "last_bounce": 1}, {"diffuse": 0, "first_bounce": 2}]
    return habits | (passes[chance.integers(len(passes))] if chance.happens(0.16) else {})
