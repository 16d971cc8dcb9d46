"""Fresh renders all the time, from a process of their own. The CPU's cores make scenes while the GPU traces.

The driver gives that process half of the GPU. With less, the networks see each scene so often that they lean toward it.
"""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from multiprocessing.synchronize import Event
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from training.networks import Networks
from training.renders import trace_renders, worth_tracing
from training.scenes.chance import Chance
from training.scenes.staging import scene
from training.scenes.textures import texture
from training.sizes import SIZES
from training.tracer import Tracer

FIRST_TRAINING_SEED = 1000  # The seeds below it are for validation.
_VALIDATION_SCENES = 48


class Supply:
    """A context manager. Renders travel as files, so that neither process waits for the other."""

    def __init__(self, teacher: Networks | None, seed: int, device: str) -> None:
        self.next_seed, self.scenes = seed, 0
        self._temporary = tempfile.TemporaryDirectory()
        self._folder, context = Path(self._temporary.name), multiprocessing.get_context("spawn")
        if teacher is not None:
            teacher.save(self._folder / "teacher")
        self._stopped = context.Event()
        self._process = context.Process(target=_produce, args=(self._folder, seed, device, self._stopped))

    def __enter__(self) -> "Supply":
        self._process.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._process.join()
        self._temporary.cleanup()

    def validation(self) -> Tensor:
        """Waits for it, and for the first renders to train on."""
        while not self._waiting():
            time.sleep(0.1)
        return torch.from_numpy(np.load(self._folder / "validation.npy"))

    def arrivals(self) -> Iterator[Tensor]:
        for path in self._waiting():
            _, seed, scenes = path.stem.split("-")
            self.next_seed, self.scenes = int(seed), self.scenes + int(scenes)
            yield torch.from_numpy(np.load(path))
            path.unlink()

    def _waiting(self) -> list[Path]:
        if not self._process.is_alive():
            raise RuntimeError("the process that traces scenes has ended")
        return sorted(self._folder.glob("until-*.npy"))


def _deliver(renders: Tensor, path: Path) -> None:
    partial = path.with_name("partial.npy")
    np.save(partial, renders.cpu().numpy())
    partial.replace(path)


def _produce(folder: Path, first_seed: int, device: str, stopped: Event) -> None:
    sizes = SIZES[device]
    with multiprocessing.get_context("fork").Pool() as pool:  # Before CUDA starts, which cannot be forked.
        atlas, coming = pool.map_async(texture, range(sizes.textures)), pool.map_async(scene, range(sizes.candidates))
        torch.manual_seed(first_seed)
        tracer = Tracer(np.stack(atlas.get()), device)
        teacher = Networks.load(folder / "teacher").refiner.to(device) if (folder / "teacher").exists() else None

        chance = Chance(0, 1)
        scenes = worth_tracing(tracer, coming.get(), chance)[:_VALIDATION_SCENES]
        coming = pool.map_async(scene, range(first_seed, first_seed + sizes.candidates))
        validation = trace_renders(tracer, scenes, {sizes.validation_tier: 1}, sizes.side, None, chance)
        _deliver(validation, folder / "validation.npy")

        for seed in count(first_seed + sizes.candidates, sizes.candidates):
            chance = Chance(seed, 1)
            scenes = worth_tracing(tracer, coming.get(), chance)
            coming = pool.map_async(scene, range(seed, seed + sizes.candidates))
            if scenes:
                renders = trace_renders(tracer, scenes, sizes.tiers, sizes.side, teacher, chance)
                _deliver(renders, folder / f"until-{seed:012}-{len(scenes)}.npy")
            if stopped.is_set():
                return
