"""The procedural scenes. Each is named for what it tests."""

from itertools import product

import numpy as np

from benchmarks.procedural.props import (
    Stage,
    ball,
    box,
    clouds,
    coated,
    glass,
    ground,
    lathe,
    matte,
    metal,
    mix,
    pole,
    sheet,
    strands,
    tiles,
    vase,
    wood,
)

PAINTS = [
    (0.5, 0.05, 0.04),
    (0.06, 0.14, 0.4),
    (0.08, 0.28, 0.1),
    (0.7, 0.5, 0.1),
    (0.7, 0.68, 0.6),
    (0.04, 0.04, 0.05),
]


def _table(foot: tuple[float, float, float], size: tuple[float, float, float]) -> list[np.ndarray]:
    (x, y, z), (width, height, depth) = foot, size
    legs = [box((x + i * width, y, z + k * depth), (0.04, height, 0.04)) for i, k in product((-0.44, 0.44), repeat=2)]
    return [box((x, y + height - 0.04, z), (width, 0.04, depth)), *legs]


def _chair(x: float, z: float) -> list[np.ndarray]:
    spindles = [box((x + dx, 0.45, z - 0.19), (0.02, 0.45, 0.02)) for dx in np.linspace(-0.18, 0.18, 6)]
    return [*_table((x, 0, z), (0.42, 0.45, 0.42)), *spindles, box((x, 0.9, z - 0.19), (0.42, 0.06, 0.03))]


def _bush(stage: Stage, center: tuple[float, float, float], radius: float, leaves: int, size: float) -> np.ndarray:
    roots, reach = stage.rng.normal(size=(2, leaves, 3))
    return strands(center + 0.45 * radius * roots.clip(-2, 2), size * 0.6 * reach, (0, -size / 4, 0), size / 4, False)


def _curtain(corner: tuple[float, float, float], width: float, height: float) -> np.ndarray:
    cloth = sheet(corner, (width, 0, 0), (0, height, 0), 160)
    x, y = cloth[..., 0], cloth[..., 1]
    cloth[..., 2] += 0.04 * np.sin(35 * x + 2 * np.sin(9 * x + 1.3 * y)) + 0.03 * np.sin(13 * x - y)
    return cloth


def _backdrop() -> np.ndarray:
    paper = sheet((-8, 0, 6), (16, 0, 0), (0, 0, -10), 80)
    paper[..., 1] = 0.9 * (-1 - paper[..., 2]).clip(0) ** 2
    return paper


def depth_of_field(stage: Stage) -> None:
    stage.camera((0.3, 0.55, 2.4), (0, 0.16, 0.6), 42, aperture=0.05)
    stage.add(coated(tiles(8, 8, mix(clouds(1), 0.25, (0.7, 0.65, 0.55)), 0.05, 0.7), 0.15), ground(6), repeat=5)
    materials = [*map(coated, PAINTS[:4]), metal("Au", 0.15), matte(wood(2))]
    for index, (x, z) in enumerate(product(np.arange(-2, 2, 0.55), np.arange(-3.4, 1.6, 0.8))):
        foot = np.array([x, 0, z]) + stage.rng.uniform(-0.12, 0.12, 3) * (1, 0, 1)
        stage.add(materials[index * 5 % 6], vase(foot, 0.4, 9) if index % 3 == 1 else ball(foot, 0.11))
    stage.panel((-2, 3, 2), (0, 0, 0), (0.7, 0.7), (22, 20, 17))
    for x in (-1.7, -0.6, 0.4):
        stage.bulb((x, 0.62 + 0.05 * x, -3), 0.03, (60, 35, 12))
    stage.sky((0.1, 0.13, 0.2))


def hair(stage: Stage) -> None:
    stage.camera((0, 0.9, 3.4), (0, 0.5, 0), 42)
    stage.add(matte(0.45), _backdrop())
    for x, material in ((-0.6, coated((0.45, 0.2, 0.06), 0.2)), (0.6, metal("Cu", 0.3))):
        out = stage.rng.normal(size=(16000, 3))
        out /= np.linalg.norm(out, axis=1, keepdims=True)
        curl = 0.07 * np.sin(9 * out[:, [1, 2, 0]]) + (0, -0.14, 0)
        stage.add(matte(0.05), ball((x, 0.25, 0), 0.3), pole((x, 0, 0), 0.06, 0.3))
        stage.add(material, strands((x, 0.55, 0) + 0.3 * out, 0.24 * out, curl, 0.0022))
    stage.panel((2, 3, 2), (0, 0.5, 0), (0.6, 0.6), 26)
    stage.sky((0.3, 0.33, 0.4))


def fine_texture(stage: Stage) -> None:
    stage.camera((0.2, 1.3, 2.3), (0, 0.35, 0), 52)
    v, u = np.mgrid[:512, :512][..., None]
    plaid = mix((u // 8 % 5 < 2) / 2 + (v // 8 % 7 < 2) / 2, (0.5, 0.06, 0.05), (0.6, 0.6, 0.5))
    stage.add(matte(plaid * (0.6 + 0.4 * ((u + v) // 2 % 2))), _curtain((-2, 0, -0.9), 2.3, 2), repeat=2)
    stage.add(matte(tiles(6, 16, mix(clouds(3, 0.7), 0.1, (0.7, 0.4, 0.3)), 0.5, 0.5, True)), box((0, 0, -2), 2))
    stage.add(matte(mix(clouds(4, 0.6), 0.05, (0.5, 0.6, 0.7))), box((2, 0, -2), 2), repeat=2)
    stage.add(coated(tiles(2, 12, wood(5), 0.02, 0.4, True), 0.12), ground(3), repeat=3)
    stage.add(metal("Al", 0.03 + 0.4 * clouds(6, 2) ** 2), vase((0.7, 0, 0), 0.8))
    marble = mix(abs(np.sin(14 * clouds(7, 3))) ** 0.4, 0.05, 0.8)
    stage.add(coated(marble, 0.05), ball((-0.6, 0, 0.3), 0.27), box((0.05, 0, 0.5), (0.4, 0.2, 0.3), 30))
    stage.panel((-2.5, 2, 1.5), (0, 0.3, 0), (0.5, 0.8), (22, 20, 18))
    stage.sky(0.15)


def garden(stage: Stage) -> None:
    stage.camera((0.5, 1.5, 7), (0, 1.3, 0), 58)
    stage.add(matte(mix(clouds(8), (0.04, 0.08, 0.01), (0.2, 0.2, 0.07))), ground(40), repeat=16)
    roots = stage.rng.uniform((-5, 0, -1), (0.3, 0, 5), (40000, 3))
    stage.add(matte((0.13, 0.3, 0.04)), strands(roots, stage.rng.normal((0, 0.14, 0), 0.03, roots.shape), 0, 0.006))
    stage.add(matte(tiles(4, 8, mix(clouds(9), 0.3, 0.6), 0.1, 0.3, True)), box((2.4, 0, 2), (4, 0.02, 6)), repeat=3)
    stage.add(matte((0.75, 0.72, 0.65)), box((2.6, 0, -2.5), (4, 3, 3), -15), *_chair(1.3, 2.6))
    stage.add(matte(0.8), *(box((x, 0, -1), (0.08, 1, 0.02)) for x in np.arange(-5, 0.5, 0.16)))
    stage.add(metal("Cr", 0), *(box((x, 1.1, -1.1 + 0.27 * (x - 2.2)), (0.7, 1.1, 0.3), -15) for x in (1.3, 3)))
    stage.add(matte(wood(10) / 2), *(box((x, 2.4, 1), (0.06, 0.1, 4)) for x in np.arange(1, 4, 0.3)))
    stage.add(matte(wood(11) / 2), pole((-1.8, 0, 1), 0.13, 2.4, 7), pole((1, 0, 2.9), 0.05, 2.4))
    stage.add(coated((0.08, 0.25, 0.03), 0.2), _bush(stage, (-1.8, 2.7, 1), 1.3, 5000, 0.14))
    stage.sun((0.5, -0.8, -0.5), (3.5, 3.2, 2.7))
    stage.sky((0.35, 0.5, 0.8))


def library(stage: Stage) -> None:
    stage.camera((1.6, 1.4, 2.7), (-0.5, 1, -2), 68)
    stage.add(matte((0.72, 0.7, 0.62)), box((0, -0.01, 0), (5, 2.8, 6)))
    stage.add(coated(tiles(2, 10, wood(12), 0.03, 0.3, True), 0.1), ground(3), repeat=3)
    shelves = np.arange(0.1, 2.4, 0.38)
    frame = [box((x, 0, -2.8), (0.04, 2.4, 0.35)) for x in np.arange(-1.8, 1.3, 1)]
    frame += [box((-0.3, y - 0.03, -2.8), (3, 0.03, 0.35)) for y in shelves]
    stage.add(coated(wood(13), 0.2), *frame, *_table((-0.4, 0, 0), (1.6, 0.75, 0.8)), *_chair(-0.6, -0.6))
    books = [
        box((x, y, -2.8), (0.045, stage.rng.uniform(0.18, 0.32), stage.rng.uniform(0.15, 0.28)))
        for x, y in product(np.arange(-1.75, 1.15, 0.05), shelves[:-1])
    ]
    paints = stage.rng.integers(0, 8, len(books))
    for index, paint in enumerate(PAINTS):
        stage.add(matte(paint), *(book for book, its in zip(books, paints, strict=True) if its == index))
    stage.add(matte(0.8), *(box((-2.35, y, -0.6), (0.07, 0.004, 1.9)) for y in np.arange(0.9, 2.3, 0.07)))
    stage.add(metal("Au", 0.08), vase((0, 0.75, 0), 0.35, 12))
    stage.add(glass(), ball((-0.7, 0.751, 0.1), 0.1))
    stage.panel((-2.48, 1.6, -0.6), (0, 1.6, -0.6), (0.9, 0.65), (9, 9.5, 10))


def bathroom(stage: Stage) -> None:
    stage.camera((1.2, 1.5, 1.8), (-0.4, 1.1, -2), 66)
    stage.add(coated(tiles(8, 8, (0.7, 0.76, 0.76), 0.35, 0.06), 0.05), box((0, -0.01, 0), (3.4, 2.6, 4)), repeat=2)
    stage.add(coated(tiles(8, 8, mix(clouds(14), 0.03, 0.2), 0.4), 0.1), ground(2), repeat=2)
    stage.add(metal("Ag", 0), box((-0.4, 1.1, -1.98), (1.8, 0.9, 0.02)))
    stage.add(
        coated(wood(15), 0.15), *_table((-0.4, 0, -1.7), (2, 0.8, 0.55)), box((-0.4, 0.25, -1.7), (1.8, 0.03, 0.5))
    )
    bowl = [0.01, 0.5, 0.9, 1, 0.94, 0.8, 0.01], [0, 0, 0.25, 0.6, 0.6, 0.3, 0.1]
    basins = [lathe((x, 0.8, -1.68), *bowl, 0.22) for x in (-0.9, 0.1)]
    stage.add(coated(0.85, 0), *basins, lathe((-1, 0, -0.3), *bowl, 0.65))
    taps = [pole((x, 0.8, -1.93), 0.015, 0.28) for x in (-0.9, 0.1)]
    stage.add(metal("Cr", 0.03), *taps, *(pole((x, 0.2, -1.9), 0.012, 1.5) for x in np.arange(0.9, 1.4, 0.08)))
    stage.add(matte(mix(clouds(16, 0.6), (0.1, 0.2, 0.3), (0.3, 0.5, 0.6))), _curtain((-1.7, 0.5, -1.1), 0.5, 1.9))
    stage.add(glass((0.9, 0.7, 0.4)), vase((-0.4, 0.801, -1.65), 0.25))
    stage.panel((0, 2.57, 0), (0, 0, 0), (0.4, 0.4), (11, 10.5, 10))
    stage.panel((-0.4, 2.1, -1.9), (-0.4, 1, 0), (0.7, 0.025), (24, 19, 13))


def metals(stage: Stage) -> None:
    stage.camera((0, 1.9, 4.2), (0, 0.35, 0), 44)
    stage.add(coated(0.12, 0.25), _backdrop())
    for index, roughness in enumerate((0.01, 0.04, 0.1, 0.22, 0.4)):
        x = 0.62 * index - 1.24
        stage.add(metal("Al", roughness), vase((x, 0, -0.6), 0.8, 10), box((x, 0, 1), (0.5, 0.02, 0.6)))
        stage.add(metal(("Au", "Cu")[index % 2], 0.41 - roughness), ball((x, 0, 0.25), 0.21))
    stage.bulb((-1.2, 1.15, -1), 0.025, (600, 250, 100))
    stage.bulb((1.1, 1.15, -1), 0.12, (8, 14, 30))
    stage.panel((0, 3.5, 2), (0, 0, 0), (1.5, 0.4), 9)
    stage.sky(0.08)


def glassware(stage: Stage) -> None:
    stage.camera((0, 0.9, 3.1), (0, 0.35, 0), 40, aperture=0.012)
    stage.add(matte(tiles(10, 10, 0.6, 0.15, 0.1)), _backdrop(), repeat=5)
    goblet = [0.01, 0.22, 0.03, 0.03, 0.24, 0.22, 0.2, 0.21, 0.01], [0, 0, 0.06, 0.42, 0.62, 1, 1, 0.65, 0.5]
    stage.add(glass(), lathe((-0.1, 0.001, 0.4), *goblet, 0.65), box((0.35, 0.001, 0.7), 0.16, 35))
    stage.add(glass((0.55, 0.85, 0.6)), vase((-0.7, 0.001, -0.1), 0.85, 8))
    stage.add(glass((0.95, 0.8, 0.55), 0.15), vase((0.75, 0.001, 0), 0.65))
    stage.add(coated(PAINTS[0]), ball((0.25, 0, -0.3), 0.17), ball((-0.55, 0, 0.65), 0.08))
    stage.panel((-2, 2.2, 0.5), (0, 0.3, 0), (0.6, 0.9), 9)
    stage.panel((2.5, 1.2, 1.5), (0, 0.3, 0), (0.3, 1), 4)
    stage.sky(0.15)


def night_street(stage: Stage) -> None:
    stage.camera((0.8, 1.6, 9), (0, 2.2, -5), 62)
    stage.add(coated(tiles(12, 16, mix(clouds(17), 0.03, 0.2), 0.01, 0.5, True), 0.08), ground(30), repeat=14)
    for index, (side, z) in enumerate(product((-1, 1), np.arange(-20, 6, 5))):
        height = stage.rng.uniform(5, 9)
        bricks = tiles(8, 24, np.add(PAINTS[index % 5], 0.4) / 2, 0.2, 0.4, True)
        stage.add(matte(bricks), box((side * 6.5, 0, z), (5, height, 4.7)), repeat=2)
        windows = [(y, z + dz) for y in np.arange(1, height - 1.5, 2) for dz in (-1.4, 0, 1.4)]
        stage.add(coated(0.01, 0.02), *(box((side * 4, y, w), (0.04, 1.2, 0.7)) for y, w in windows))
        stage.add(matte(0.6), *(box((side * 4, y - 0.1, w), (0.35, 0.1, 0.9)) for y, w in windows))
        stage.add(metal("Cr", 0.3), pole((side * 2.9, 0, z), 0.05, 3), vase((side * 3.3, 0, z + 1.5), 0.9))
        if index % 2:
            stage.bulb((side * 2.9, 3.2, z), 0.15, (130, 85, 35))
    stage.panel((3.9, 1.6, 2.4), (0, 1.6, 2.4), (0.5, 0.7), (1, 4, 6))
    stage.sky((0.02, 0.03, 0.07))


def indirect_light(stage: Stage) -> None:
    stage.camera((0.6, 1.5, 5.5), (-0.3, 1.6, -3), 70)
    stone = mix(clouds(18), (0.5, 0.43, 0.33), (0.8, 0.74, 0.62))
    stage.add(matte(tiles(6, 10, stone, 0.3, 0.15, True)), box((0, -0.01, 0), (7, 4.5, 12)), repeat=2)
    stage.add(coated(tiles(8, 8, stone, 0.1, 0.6), 0.2), ground(6), repeat=2)
    feet = [(x, 0, z) for x, z in product((-1.9, 1.9), np.arange(-4.5, 4, 2))]
    beams = [box((x, 3.2, 0), (1, 0.4, 12)) for x in (-1.9, 1.9)]
    stage.add(
        matte(stone), *(pole(foot, 0.22, 3.2, 12) for foot in feet), *(box(f, (0.6, 0.2, 0.6)) for f in feet), *beams
    )
    stage.add(matte(PAINTS[0]), _curtain((-1, 0.6, -5.8), 2, 3))
    stage.add(metal("Cu", 0.2), vase((0, 0, -1), 1.3, 10))
    stage.add(matte((0.1, 0.3, 0.06)), _bush(stage, (-1.2, 0.5, 1.5), 0.5, 900, 0.12))
    stage.panel((-1.9, 3.65, -1), (-1.9, 5, -1), (0.3, 2), (40, 35, 28))
    stage.panel((3, 1.5, 0.5), (4, 1.5, 0.5), (0.5, 1), (12, 16, 22))


def bedroom(stage: Stage) -> None:
    stage.camera((1.7, 1.35, 2.3), (-0.4, 0.9, -2), 64)
    stage.add(matte((0.78, 0.77, 0.74)), box((0, -0.01, 0), (4.6, 2.6, 5)), box((0, 0, -2.5), (4.6, 0.1, 0.04)))
    stage.add(matte(mix(clouds(19, 0.6), 0.2, (0.5, 0.45, 0.4))), ground(3), repeat=4)
    quilt = ground(1.1, steps=120)
    x, z = quilt[..., 0], quilt[..., 2]
    quilt[..., 1] = 0.55 * (1 - (x / 1.1) ** 12) * (1 - (z / 1.1) ** 16) + 0.1 * clouds(20, 2.5, 2, 120)[..., 0]
    pillows = [ball((0, 0, 0), 0.3) * (1.2, 0.5, 0.6) + (x, 0.55, -2.1) for x in (-0.8, 0.1)]
    stage.add(
        matte((0.7, 0.72, 0.8)), quilt + np.array([-0.35, 0, -1.3]), *pillows, _curtain((-2.3, 0.1, -2.3), 0.7, 2.4)
    )
    stage.add(
        coated(wood(21), 0.08), box((-0.35, 0, -2.44), (2.1, 1.1, 0.06)), *_table((1.2, 0, -2.2), (0.6, 0.55, 0.45))
    )
    stage.add(coated(mix(clouds(22, 5), PAINTS[1], PAINTS[3]), 0), box((-0.35, 1.4, -2.48), (1.1, 0.7, 0.03)))
    stage.add(metal("Al", 0.15), vase((1.2, 0.55, -2.2), 0.35), *_chair(-1.5, 0.4))
    stage.add(matte(0.8), lathe((1.2, 0.92, -2.2), (0.2, 0.12), (0, 0.25)))
    stage.bulb((1.2, 1.03, -2.2), 0.035, (130, 85, 40))
    stage.panel((-2.28, 1.5, -0.2), (0, 1.5, -0.2), (0.7, 0.6), (5, 5.5, 6.5))


def still_life(stage: Stage) -> None:
    stage.camera((1.1, 1, 2.6), (0, 0.35, 0), 40)
    stage.add(matte((0.6, 0.62, 0.66)), _backdrop())
    stage.add(coated((0.75, 0.2, 0.02), 0), vase((-0.1, 0.06, 0), 0.75), ball((0.75, 0, -0.3), 0.16))
    stage.add(coated(0.02, 0.12), pole((-0.1, 0, 0), 0.35, 0.06, 30), box((-0.8, 0, 0.1), (0.3, 0.4, 0.3), 20))
    stage.add(metal("Cr", 0.05), *(pole((0.45 + 0.03 * i, 0, 0.5 - 0.05 * i), 0.006, 0.5) for i in range(8)))
    stage.add(coated(0.85, 0.03), lathe((0.1, 0, 0.65), (0.01, 0.6, 1, 0.9, 0.01), (0, 0, 0.9, 0.9, 0.1), 0.13))
    stage.add(matte((0.15, 0.35, 0.08)), _bush(stage, (-0.8, 0.55, 0.1), 0.18, 250, 0.07))
    stage.panel((-2, 2, 2), (0, 0.3, 0), (0.8, 0.8), 7)
    stage.panel((2.5, 2, -0.5), (0, 0.3, 0), (0.25, 0.8), 12)


SCENES = {
    build.__name__.replace("_", "-"): build
    for build in (
        *(depth_of_field, hair, fine_texture, garden, library, bathroom),
        *(metals, glassware, night_street, indirect_light, bedroom, still_life),
    )
}
