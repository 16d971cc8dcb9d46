"""`denoise_passes`: the beauty, then each pass, then their balance."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from bcdpy.core.arrays import Array
from bcdpy.core.passes import BEAUTY, Part, Passes
from bcdpy.core.progress import Report, portion
from bcdpy.core.regions import Region
from bcdpy.errors import ArgumentError, BcdWarning
from bcdpy.pipeline.backend import stages_on
from bcdpy.pipeline.denoise import Result, reporter, require_statistics, run
from bcdpy.pipeline.passes.leftover import leftovers
from bcdpy.pipeline.passes.part import PartDenoiser, deviation_of, error_plane
from bcdpy.pipeline.passes.splits import Relations, find_relations
from bcdpy.pipeline.settings import Settings
from bcdpy.runtime.arrays import device_of, move, namespace
from bcdpy.runtime.backend import memory_on
from bcdpy.runtime.devices import choose_device
from bcdpy.statistics import Statistics

_PASS_WORK = 0.6  # of the beauty's, for reporting progress
_GPU_SHARE = 1 / 8  # Statistics go to the GPU once for all passes, if they take no more than this of its free memory.


def denoise_passes(
    stats: Statistics,
    *,
    quality: str = "default",
    strength: float = 1.0,
    device: str = "auto",
    progress: Callable[[float], object] | None = None,
    max_memory: int | None = None,
    threads: int | None = None,
    wrap: bool = False,
    refine: bool = True,
) -> dict[str, Array]:
    """Return the denoised image under "beauty", and each of `stats.passes` under its name.

    The beauty is float32 (height, width, 3), or 4 with alpha, and the passes have 3 channels. All are where the
    statistics are. Passes that added up to the beauty, or to another pass, still do; whatever they left over is
    denoised and stays in the beauty. The passes also improve the beauty, so it differs from that of `denoise`.

    The arguments are those of `denoise`, with the guided method. Beside `max_memory`, the call holds 4 bytes a pixel
    for each pass, and a few whole images.
    """
    settings = Settings("guided", quality, strength, device, None, max_memory, threads, wrap, refine)
    result = run_passes(stats, settings, progress)
    for warning in result.warnings:
        warnings.warn(warning, BcdWarning, stacklevel=2)
    return {BEAUTY: result.image, **result.passes}


def run_passes(
    stats: Statistics,
    settings: Settings,
    progress: Callable[[float], object] | None = None,
    planes: Sequence[str] = (),
    colors: Passes | None = None,
    windows: Mapping[str, Region] | None = None,
) -> Result:
    """`run`, with the passes if the statistics have any.

    `colors` has, for each pass that is stored as a ratio, what it will be divided by. That is a better albedo for it
    than the beauty's, and where it is 0 the pass can hold no light. Nor can it outside its part of the image, if
    `windows` has one for it.
    """
    require_statistics(stats)
    if not stats.passes:
        return run(stats, settings, progress, planes)
    if settings.method != "guided":
        raise ArgumentError("passes have no histograms, so only the guided method denoises them")
    report, home, device = reporter(progress), stats.device, choose_device(settings.device)
    with memory_on(device).working_on(stats.mean, settings.threads):
        report(0)
        stats = replace(stats, histogram=None, motion=None)
        if (home, device) == ("cpu", "cuda") and settings.max_memory is None and _fits_on_gpu(stats):
            stats = stats.to(device)
        share = 1 / (1 + _PASS_WORK * len(stats.passes))
        result = run(stats, settings, portion(report, 0, share), list(dict.fromkeys([*planes, error_plane(settings)])))
        assert result.metering
        colors = {name: move(color, stats.device) for name, color in (colors or {}).items()}
        denoiser = PartDenoiser(stats, settings, result.metering, colors, windows or {})
        passes = _denoise_all(stats, settings, result, denoiser, portion(report, share, 1))
        made = {name: move(result.planes[name], home) for name in ("image", *planes)}
        passes = {name: move(passes[name], home) for name in stats.passes}
        report(1)
    damage = result.warnings or [f"in a pass, {warning}" for warning in denoiser.runner.warnings()]
    return Result(made, result.notes, damage, result.metering, passes)


def _denoise_all(
    stats: Statistics, settings: Settings, result: Result, denoiser: PartDenoiser, report: Report
) -> dict[str, Array]:
    """The passes. The result's image is balanced with them, in place."""
    lit = [name for name, mean in stats.passes.items() if mean.any()]
    exposure = denoiser.metering.exposure
    relations = find_relations(stats, lit, exposure, denoiser.colors) if settings.strength else Relations([], {})
    in_splits = {name for split in relations.splits for name in split}
    names = [name for name in lit if name not in relations.totals]
    steps = len(names) + len(relations.splits)
    reports = (portion(report, step / steps, (step + 1) / steps) for step in range(steps))

    parts = {name: denoiser.of_pass(name, name in in_splits, next(reports)) for name in names}
    parts |= {name: parts[name]._replace(deviation=None) for name in relations.shared}
    splits = []
    for split in relations.splits:
        left, its_report = leftovers(stats.mean, [stats.passes[name] for name in split], exposure), next(reports)
        splits.append([parts[name] for name in split])
        splits[-1] += [denoiser.of_leftover(light, sign, its_report) for sign, light in left.items()]
    if splits:
        _balance_with_alpha(stats, settings, result, splits, exposure)
    for index, echoes in sorted(relations.echoes.items()):
        totals = [(of, sum(parts[each].image for each in relations.totals[name])) for name, of in echoes.items()]
        groups = [([parts[each] for each in of], total) for of, total in totals]
        _match_totals(splits[index], groups, result.image[..., :3], exposure, settings.max_memory)

    passes = {name: part.image for name, part in parts.items()}
    passes |= {name: sum(passes[each] for each in of) for name, of in relations.totals.items()}
    return passes | {name: mean.copy() for name, mean in stats.passes.items() if name not in lit}


def _balance_with_alpha(
    stats: Statistics, settings: Settings, result: Result, splits: list[list[Part]], exposure: float
) -> None:
    color, deviation = result.image[..., :3], deviation_of(result.planes, stats.mean, exposure)
    balance = stages_on(stats.device).balance
    if stats.alpha is None:
        balance(Part(color, deviation), splits, exposure, settings.max_memory)
        return
    if settings.keep_alpha:  # Only the beauty has been made to follow the alpha's noise.
        deviation *= (stats.alpha == 1)[..., None]
    gained = (stats.alpha == 0) & color.any(2)
    balance(Part(color, deviation), splits, exposure, settings.max_memory)
    result.image[..., 3] *= ~gained | color.any(2)  # Where no pass has room for the light, alpha would be a black dot.


def _match_totals(
    split: list[Part], groups: list[tuple[list[Part], Array]], beauty: Array, exposure: float, max_memory: int | None
) -> None:
    """Groups of a split take the totals that an earlier split made. Where they cannot, the beauty's sum comes first."""
    grouped = {id(part) for group, _ in groups for part in group}
    rest = [part for part in split if id(part) not in grouped], beauty - sum(total for _, total in groups)
    device = device_of(beauty)
    sure = namespace(device).zeros((*beauty.shape[:2], 1), "float32")
    for parts, total in (*groups, rest, (split, beauty)):
        if parts:
            stages_on(device).balance(Part(total.copy(), sure), [parts], exposure, max_memory)


def _fits_on_gpu(stats: Statistics) -> bool:
    return sum(array.nbytes for array in stats._all_arrays()) < _GPU_SHARE * memory_on("cuda").free_memory()
