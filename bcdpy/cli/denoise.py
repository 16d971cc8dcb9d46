"""bcd denoise"""

import argparse
import os
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from bcdpy.classic import ClassicOptions
from bcdpy.cli import batch, farm, frames, options, wildcards
from bcdpy.cli.console import Console
from bcdpy.cli.program import DONE, UsageError
from bcdpy.io import images, presets, three_files
from bcdpy.io.atomic import require_apart, require_writable, require_writable_folder
from bcdpy.io.presets import Preset
from bcdpy.io.source import SIDE_FILES
from bcdpy.jobs.job import Input, Job
from bcdpy.pipeline.settings import QUALITY_NAMES
from bcdpy.temporal.shot import MAX_RADIUS

SUMMARY = "denoise EXR files or sequences"
DESCRIPTION = (
    "Denoise each INPUT with whatever statistics and guides it has. Other channels, parts and attributes are kept."
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT... [-o OUT] [options]"
    add = parser.add_argument
    add("inputs", nargs="*", type=options.path, metavar="INPUT", help="an image, or a pattern such as shot.####.exr")
    add(
        "-o", "--output", type=options.path, metavar="OUT", help="a file, pattern or folder; default: NAME_denoised.exr"
    )
    add("--preview", type=options.path, metavar="OUT.png", help="also write a tone-mapped before and after picture")
    add("--error-map", type=options.path, metavar="OUT.exr", help="also write an estimate of each pixel's error")
    add("--keep-statistics", action="store_true", help="leave bcdpy's statistics channels in the output")
    add("--method", choices=("guided", "classic"), help="default: guided, or classic with a preset or a classic option")
    add("--quality", choices=QUALITY_NAMES, default="default", help="of the guided method; preview is a network alone")
    add("--no-refine", dest="refine", action="store_false", help="the filter alone, with no network after it")
    add("--strength", type=options.strength, metavar="N", help="0 keeps the input, up to 4 is smoother; default: 1")
    add("--wrap", action="store_true", help="the image is a panorama, whose left and right edges meet")
    add("--keep-alpha", action="store_true", help="leave alpha as it is")
    options.add_device(parser)
    add("--max-memory", type=options.byte_count, metavar="SIZE", help="denoise in tiles that fit in SIZE, such as 2G")
    add("--threads", type=options.thread_count, metavar="N", help="CPU threads; default: 0, one for each core")
    options.add_selection(parser)

    add = parser.add_argument_group("sequences").add_argument
    add("--frames", type=frames.parse, metavar="LIST", help="the frames for #### or %%04d: 1-240, 1-240x2 or 1,5,9-12")
    add(
        "--temporal", type=_radius, default=0, metavar="RADIUS", help="merge in the frames up to RADIUS away, such as 2"
    )
    add("--skip-existing", action="store_true", help="leave out the files whose output exists")
    add("--scheduler", type=options.path, metavar="ADDRESS", help="spread the files over a dask.distributed cluster")

    add = parser.add_argument_group("the classic method").add_argument
    add("--preset", type=options.path, metavar="FILE", help="load a .bcd.json preset; flags override it")
    add("--save-preset", type=options.path, metavar="FILE", help="save the settings as one; needs no INPUT")
    for name, kind, text in (
        ("distance_threshold", options.number, "how far apart the histograms of similar patches may be"),
        ("search_radius", options.whole_number, "how far to look for similar patches, in pixels"),
        ("patch_radius", options.whole_number, "a patch is 2N + 1 pixels wide"),
        ("scales", options.whole_number, "how many resolutions to denoise"),
        ("skip_probability", options.number, "the chance of skipping a patch that a group has covered"),
        ("min_eigenvalue", options.number, "the floor under eigenvalues when inverting"),
        ("spike_factor", options.number, "standard deviations from its neighbours that make a pixel a spike"),
    ):
        add(options.flag_of(name), type=kind, metavar="N", help=f"{text}; default: {getattr(ClassicOptions(), name):g}")
    add("--spike-filter", action=argparse.BooleanOptionalAction, help="remove spikes first; default: off")
    add("--random-order", action=argparse.BooleanOptionalAction, help="pick patches in a hashed order; default: on")


def _radius(text: str) -> int:
    if not 0 <= (radius := options.whole_number(text)) <= MAX_RADIUS:
        raise argparse.ArgumentTypeError(f"'{text}' is not from 0 to {MAX_RADIUS}")
    return radius


def run(arguments: argparse.Namespace, console: Console) -> int:
    preset = presets.load(arguments.preset) if arguments.preset else Preset()
    settings = _settings(arguments, preset, console)
    named = wildcards.expand(arguments.inputs) or filter(None, [preset.color])
    inputs = three_files.without_companions(list(dict.fromkeys(named)))
    if not inputs and (arguments.output or not arguments.save_preset):
        raise UsageError("give a file to denoise")
    jobs = [job for path in inputs for job in _jobs(arguments, settings, preset, path)]
    if arguments.skip_existing:  # On a second run, a pattern such as shot.*.exr also matches the first one's results.
        results = {job.output for job in jobs if job.output != job.input}
        jobs = [job for job in jobs if job.input not in results]
    _check_files(arguments, jobs)

    pending = [job for job in jobs if not (arguments.skip_existing and all(map(_exists, job.outputs)))]
    for path in pending[0].outputs if pending else ():  # A file that is blocked fails only its own frame.
        require_writable_folder(path)
    if arguments.scheduler:
        status = batch.run_many(
            pending, len(jobs) - len(pending), console, partial(farm.on_cluster, arguments.scheduler)
        )
    elif len(jobs) == len(pending) == 1 and not arguments.frames:
        status = batch.run_one(jobs[0], console)
    else:
        status = batch.run_many(pending, len(jobs) - len(pending), console, batch.locally) if jobs else DONE
    if arguments.save_preset and status == DONE:
        _save_preset(arguments, preset, settings, jobs)
        console.say(f"{arguments.save_preset}: saved the classic method's settings")
        if jobs and settings.method == "guided":
            console.note("a preset holds no method or quality: to repeat this run, give them again, as --method guided")
    return status


def _settings(arguments: argparse.Namespace, preset: Preset, console: Console) -> Job:
    """What all jobs share."""
    flags = options.classic_flags(arguments)
    method = arguments.method or ("classic" if flags or arguments.preset else "guided")
    if method == "guided" and flags:
        raise UsageError(f"{options.flag_of(next(iter(flags)))} belongs to the classic method, not to --method guided")
    if method == "guided" and preset.options:
        console.note(f"the guided method does not use the classic options of {arguments.preset}")
    for flag in ("albedo", "normal", "albedo_layer", "normal_layer"):
        if method == "classic" and getattr(arguments, flag):
            raise UsageError(f"{options.flag_of(flag)} belongs to the guided method; the classic one uses no guides")
    if method == "classic" and arguments.ignore_variance:
        raise UsageError("--ignore-variance belongs to the guided method; the classic one needs the variance")
    if method == "classic" and arguments.quality != "default":
        raise UsageError("--quality belongs to the guided method; for a faster classic one, lower --search-radius")
    if method == "classic" and arguments.passes:
        raise UsageError("--passes belongs to the guided method; passes have no histograms for the classic one")
    if arguments.quality == "preview" and not arguments.refine:
        raise UsageError("--quality preview is a network with no filter, so --no-refine would leave nothing to run")
    if arguments.temporal and not arguments.frames:
        raise UsageError("--temporal needs a sequence: a name with #### or %04d, and --frames")
    if arguments.motion_layer and not arguments.temporal:
        raise UsageError("--motion-layer is for --temporal, as in --temporal 2")
    strength = preset.strength if arguments.strength is None else arguments.strength
    return Job(
        input="",
        output="",
        selection=options.selection(arguments),
        method=method,
        quality=arguments.quality,
        strength=strength,
        device=arguments.device or ("auto" if preset.use_cuda else "cpu"),
        options=ClassicOptions(**preset.options | flags) if method == "classic" else None,
        max_memory=arguments.max_memory,
        threads=(preset.cores if arguments.threads is None else arguments.threads) or None,
        wrap=arguments.wrap,
        refine=arguments.refine,
        keep_alpha=arguments.keep_alpha,
        keep_statistics=arguments.keep_statistics,
        temporal=arguments.temporal if strength else 0,
    )


def _frames(arguments: argparse.Namespace, path: str) -> list[int | None]:
    if arguments.frames and not frames.has_placeholder(path):
        raise UsageError(f"--frames needs #### or %04d in the input's name, and {path} has neither")
    if not arguments.frames and frames.has_placeholder(path) and not os.path.lexists(path):
        raise UsageError(f"{path} names a sequence; say which frames, as in --frames 1-240")
    return arguments.frames or [None]


def _jobs(arguments: argparse.Namespace, settings: Job, preset: Preset, pattern: str) -> list[Job]:
    """Neighbours go by their numbers and not by --frames, so a frame's result is the same in any range."""
    job_of, numbers = cache(partial(_job, arguments, settings, preset, pattern)), _frames(arguments, pattern)
    if not settings.temporal:
        return [job_of(frame) for frame in numbers]

    def side(frame: int, step: int) -> tuple[Input, ...]:
        jobs = (job_of(frame + step * distance) for distance in range(1, settings.temporal + 1))
        return tuple(Input(job.input, job.selection) for job in jobs)

    return [replace(job_of(frame), before=side(frame, -1), after=side(frame, 1)) for frame in sorted(arguments.frames)]


def _job(arguments: argparse.Namespace, settings: Job, preset: Preset, pattern: str, frame: int | None) -> Job:
    path = frames.fill(pattern, frame)
    default = f"{images.stem(path)}_denoised.exr"
    output = frames.fill(arguments.output, frame) if arguments.output else default
    if arguments.output and _is_folder(arguments.output):
        output = str(Path(arguments.output) / Path(default).name)
    histogram, covariance = preset.companions_of(pattern)
    files = {"histogram": histogram, "covariance": covariance}
    files |= {name: file for name in SIDE_FILES if (file := getattr(arguments, name))}
    files = {name: file and frames.fill(file, frame) for name, file in files.items()}
    return replace(
        settings,
        input=path,
        output=output,
        preview=arguments.preview and frames.fill(arguments.preview, frame),
        error_map=arguments.error_map and frames.fill(arguments.error_map, frame),
        selection=replace(settings.selection, **files),  # type: ignore[arg-type]
    )


def _is_folder(path: str) -> bool:
    return path.endswith(("/", os.sep)) or os.path.isdir(path)  # noqa: PTH112


def _check_files(arguments: argparse.Namespace, jobs: list[Job]) -> None:
    """Find now what would spoil every job, or let one job damage another's files."""
    for path in filter(None, () if arguments.frames else (arguments.output, arguments.preview, arguments.error_map)):
        if not _is_folder(path):
            frames.require_one_file(path, "give a sequence as the input, with --frames, or the frame's number here")
    for job in jobs[:1]:
        if not job.output.lower().endswith(".exr"):
            raise UsageError(f"the output is an EXR, so {job.output} should end in .exr. For a PNG, add --preview")
        if job.preview and not job.preview.lower().endswith(".png"):
            raise UsageError(f"the preview is a PNG, so {job.preview} should end in .png")
        if job.error_map and not job.error_map.lower().endswith(".exr"):
            raise UsageError(f"the error map is an EXR, so {job.error_map} should end in .exr")
    if len(jobs) > 1 and arguments.output and jobs[0].output == jobs[1].output == arguments.output:
        raise UsageError("with several files, -o must be a folder or, with --frames, a name with #### or %04d")
    for name in ("preview", "error_map"):
        if len(jobs) > 1 and getattr(arguments, name) and getattr(jobs[0], name) == getattr(jobs[1], name):
            raise UsageError(f"{options.flag_of(name)} takes one input or, with --frames, a name with #### or %04d")
    if len(jobs) > 1 and not arguments.frames and (arguments.histogram or arguments.covariance):
        raise UsageError("--histogram and --covariance describe one image, but there are several inputs")
    if len(jobs) > 1 and arguments.variance and len({job.selection.variance for job in jobs}) < len(jobs):
        raise UsageError("--variance describes one image: give one input or, with --frames, a name with #### or %04d")
    for name in ("variance", "histogram", "covariance") if arguments.temporal else ():
        if (file := getattr(arguments, name)) and not frames.has_placeholder(file):
            raise UsageError(f"--temporal reads the neighbours' too, so --{name} needs a name with #### or %04d")

    read = list(dict.fromkeys(each for job in jobs for each in job.window))
    inputs = [each.path for each in read]
    inputs += [file for each in read for name in SIDE_FILES if (file := getattr(each.selection, name))]
    outputs = [path for job in jobs for path in job.outputs]
    saved = [arguments.save_preset] if arguments.save_preset else []
    require_apart(inputs, outputs + saved)
    require_apart([arguments.preset] if arguments.preset else [], outputs)
    if saved and not saved[0].lower().endswith(".json"):
        raise UsageError(f"a preset is JSON, so {saved[0]} should end in .bcd.json")
    for path in saved:
        require_writable(path)


def _exists(path: str) -> bool:
    """An empty file is a farm manager's placeholder, not a result."""
    return Path(path).is_file() and Path(path).stat().st_size > 0


def _save_preset(arguments: argparse.Namespace, preset: Preset, settings: Job, jobs: list[Job]) -> None:
    saved = Preset(
        preset.options | options.classic_flags(arguments),
        use_cuda=settings.device != "cpu",
        cores=settings.threads or 0,
        strength=settings.strength,
    )
    if len(jobs) == 1 and not arguments.frames:
        companions = three_files.find_companions(jobs[0].input, jobs[0].selection) or (None, None)
        saved = replace(saved, color=jobs[0].input, histogram=companions[0], covariance=companions[1])
    presets.save(arguments.save_preset, saved)
