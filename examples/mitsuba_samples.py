"""Feed an accumulator from Mitsuba 3, with guides. With a CUDA variant, the samples never leave the GPU.

    mi.set_variant("cuda_ad_rgb")
    scene = mi.load_file("scene.xml")
    with bcdpy.Accumulator(*scene.sensors()[0].film().size()) as film:
        render(scene, film, seeds=range(4))  # 64 samples a pixel
        image = bcdpy.denoise(film.statistics())

The variant `llvm_ad_rgb` runs on the CPU and needs a recent LLVM, such as Debian's libllvm19; version 15 aborts.
Point DRJIT_LIBLLVM_PATH at its library.
"""

from collections.abc import Iterable
from typing import Any

import drjit as dr
import mitsuba as mi

import bcdpy

BATCH = 16  # samples a pixel for each seed
_SPECULAR_BOUNCES = 3


def render(scene: Any, film: bcdpy.Accumulator, seeds: Iterable[int]) -> None:
    for seed in seeds:
        radiance, albedo, normal = trace(scene, seed)
        film.add_tile(radiance, albedo=albedo, normal=normal)


def trace(scene: Any, seed: int) -> list[Any]:
    """Box-filtered radiance, albedo and normal, as Dr.Jit tensors of shape (height, width, BATCH, 3)."""
    sensor = scene.sensors()[0]
    width, height = sensor.film().size()
    sampler = mi.load_dict({"type": "independent"})
    sampler.seed(seed, width * height * BATCH)
    pixel = dr.arange(mi.UInt32, width * height * BATCH) // BATCH
    point = mi.Point2f(mi.Float(pixel % width), mi.Float(pixel // width)) + sampler.next_2d()
    ray, weight = sensor.sample_ray_differential(0, 0, point / mi.Vector2f(width, height), sampler.next_2d())
    radiance = weight * scene.integrator().sample(scene, sampler, ray, sensor.get_medium(), True)[0]

    # A failed path counts as black. Left as NaN, the accumulator would drop it.
    layers: list[Any] = [radiance, *_guides(scene, sampler, ray)]
    layers = [dr.select(dr.isfinite(layer), layer, 0) for layer in layers]
    dr.eval(layers)
    return [mi.TensorXf(dr.ravel(layer, order="F"), shape=(height, width, BATCH, 3)) for layer in layers]


def _guides(scene: Any, sampler: Any, ray: Any) -> tuple[Any, Any]:
    """Albedo and normal at the first hit that is not a mirror or glass, so that reflections keep their detail."""
    albedo, normal, tint = mi.Color3f(0), mi.Vector3f(0), mi.Color3f(1)
    ray, active = mi.Ray3f(ray), mi.Bool(True)
    for bounce in range(_SPECULAR_BOUNCES + 1):
        hit = scene.ray_intersect(ray, active)
        bsdf = hit.bsdf()
        albedo = dr.select(active & ~hit.is_valid(), tint, albedo)
        active &= hit.is_valid()
        stop = active & (mi.has_flag(bsdf.flags(), mi.BSDFFlags.Smooth) | (bounce == _SPECULAR_BOUNCES))
        step, gain = bsdf.sample(mi.BSDFContext(), hit, sampler.next_1d(), sampler.next_2d(), active & ~stop)
        diffuse = mi.has_flag(bsdf.flags(), mi.BSDFFlags.Diffuse)
        albedo = dr.select(stop, tint * dr.select(diffuse, bsdf.eval_diffuse_reflectance(hit, stop), 1), albedo)
        facing = dr.select(dr.dot(hit.sh_frame.n, ray.d) > 0, -1, 1)
        normal = dr.select(stop, mi.Vector3f(hit.sh_frame.n) * facing, normal)
        active &= ~stop
        tint = dr.select(active, tint * gain * dr.square(step.eta), tint)
        ray = hit.spawn_ray(hit.to_world(step.wo))
    return dr.clip(albedo, 0, 1), normal
