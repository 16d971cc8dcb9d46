"""A small path tracer whose threads feed one accumulator: python examples/path_tracer.py OUT.png"""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from PIL import Image

import bcdpy

TILE, BATCH, BOUNCES = 32, 8, 4  # A task traces BATCH samples in each pixel of one tile.
# The ground, three balls, and a lamp. The middle ball is a mirror.
CENTRES = np.array([(0, -500, 0), (-1.3, 0.6, 0.3), (0, 0.6, -0.3), (1.3, 0.6, 0.3), (-4, 7, 3)])
RADII = np.array([500, 0.6, 0.6, 0.6, 2.5])
COLORS = np.array([(0.7, 0.7, 0.7), (0.8, 0.1, 0.1), (0.9, 0.9, 0.9), (0.1, 0.3, 0.8), (0, 0, 0)])
GROUND, MIRROR, LAMP = 0, 2, 4
EYE, SKY, LAMP_LIGHT = np.array([0, 1.4, 4.5]), np.array([0.15, 0.22, 0.35]), np.array([12, 11, 9])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def intersect(origin: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest sphere along each ray, and its distance: infinite on a miss."""
    to_centre = CENTRES - origin[..., None, :]
    along = np.einsum("...sc,...c->...s", to_centre, direction)
    chord = along**2 - np.einsum("...c,...c", to_centre, to_centre) + RADII**2
    distance = along - np.sqrt(chord.clip(0))
    distance[(chord < 0) | (distance < 1e-4)] = np.inf
    return distance.argmin(-1), distance.min(-1)


def trace(direction: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Radiance, and the first hit's albedo and normal, each shaped like `direction`."""
    point, radiance, throughput = EYE, np.zeros_like(direction), np.ones_like(direction)
    for bounce in range(BOUNCES):
        sphere, distance = intersect(point, direction)
        sphere, hit = sphere[..., None], np.isfinite(distance)[..., None]
        point = point + direction * np.where(hit, distance[..., None], 0)
        normal = unit(point - CENTRES[sphere[..., 0]]) * hit
        dark_square = (sphere == GROUND) & (np.floor(1.5 * point[..., ::2]).sum(-1, keepdims=True) % 2 == 0)
        albedo = COLORS[sphere[..., 0]] * np.where(dark_square, 0.35, 1) * hit
        if bounce == 0:
            guides = albedo, normal
        radiance += throughput * np.where(hit, (sphere == LAMP) * LAMP_LIGHT, SKY)
        throughput *= albedo
        reflected = direction - 2 * (direction * normal).sum(-1, keepdims=True) * normal
        direction = np.where(sphere == MIRROR, reflected, unit(normal + unit(rng.normal(size=normal.shape))))
    return radiance, *guides


def render(width: int, height: int, spp: int, threads: int = 4) -> bcdpy.Statistics:
    def render_tile(task: tuple[int, int, int]) -> None:
        _, top, left = task
        rng = np.random.default_rng(task)
        y, x, _ = np.mgrid[top : min(top + TILE, height), left : min(left + TILE, width), :BATCH]
        right, up = (x + rng.random(x.shape)) / width - 0.5, (height / 2 - y - rng.random(y.shape)) / width
        radiance, albedo, normal = trace(unit(np.stack([right, up - 0.2, np.full(x.shape, -1)], -1)), rng)
        # Samples, not their sum: (rows, columns, BATCH, 3). Threads need no lock, even on the same pixels.
        film.add_tile(radiance, x=left, y=top, albedo=albedo, normal=normal)

    tasks = product(range(spp // BATCH), range(0, height, TILE), range(0, width, TILE))
    with bcdpy.Accumulator(width, height, histograms=False) as film, ThreadPoolExecutor(threads) as pool:
        list(pool.map(render_tile, tasks))
        return film.statistics().to("cpu")


def main(path: str, width: int = 320, height: int = 180) -> None:
    stats = render(width, height, spp=32)
    both = np.hstack([stats.mean, bcdpy.denoise(stats)])
    Image.fromarray(np.rint(255 * both.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)).save(path)
    print(f"Wrote {path}: noisy on the left, denoised on the right.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "path_tracer.png")
