"""Getting Cycles to render a frame as batches of samples that add up to the ordinary render."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import bpy
import cycles.engine

from .passes import Layer, Passes

Render = Callable[[Any, Any], None]  # Cycles' own `render(engine, depsgraph)`
_LARGEST_BATCH = 8
_FEWEST_BATCHES = 16  # With 8, the rougher estimate of the noise leaves 7% more error; 32 gain little.


@dataclass(frozen=True)
class Plan:
    """Which samples to render: `count` of them from `first`, out of a sampling pattern made for `total`."""

    total: int
    first: int
    count: int

    def batches(self, single_samples: bool) -> list[tuple[int, int]]:
        """The offset and length of each batch."""
        size = 1 if single_samples else min(max(self.count // _FEWEST_BATCHES, 1), _LARGEST_BATCH)
        end = self.first + self.count
        return [(offset, min(size, end - offset)) for offset in range(self.first, end, size)]


def plan(scene: Any, view_layer: Any, limit: int) -> Plan:
    """The samples that Cycles would render without adaptive sampling, but no more than `limit`."""
    settings, total = scene.cycles, scene.cycles.samples
    if view_layer.samples and settings.use_layer_samples != "IGNORE":
        total = min(total, view_layer.samples) if settings.use_layer_samples == "BOUNDED" else view_layer.samples
    if settings.use_sample_subset:  # The artist's share of a frame that several machines render.
        first = min(settings.sample_offset, total - 1)
        return Plan(total, first, min(settings.sample_subset_length, total - first, limit))
    return Plan(min(total, limit), 0, min(total, limit))


def _set(settings: Any, name: str, value: Any) -> None:
    if name not in ("use_denoising", "use_guiding"):
        setattr(settings, name, value)
    else:  # Assigning these would rebuild the artist's own compositor nodes from this thread, under the interface.
        stored = settings.bl_system_properties_get(do_create=True) if bpy.app.version >= (5, 0) else settings
        stored[name] = value


@contextmanager
def rendering(
    render: Render, engine: Any, depsgraph: Any, layer: Layer, total: int
) -> Iterator[Callable[[int, int], list[Passes]]]:
    """Gives a function that renders so many samples from an offset, and returns their mean.

    Settings are changed only on the render's private copy of the scene, which is never saved.
    """
    if not engine.render.use_persistent_data:  # Cycles would free the scene after one batch, and crash in the next.
        raise RuntimeError("Persistent Data was turned off as the render started")
    before: dict[str, Any] = {}

    def force(**values: Any) -> None:
        settings = depsgraph.scene_eval.cycles
        for name, value in values.items():
            if getattr(settings, name) != value:
                before.setdefault(name, getattr(settings, name))
                _set(settings, name, value)

    def render_batch(offset: int, length: int) -> list[Passes]:
        # Each time, since motion blur evaluates the scene anew.
        force(use_denoising=False, use_adaptive_sampling=False, use_guiding=False, time_limit=0)
        force(samples=total, use_layer_samples="IGNORE")
        force(use_sample_subset=True, sample_offset=offset, sample_subset_length=length)
        if len(layer.views) > 1:  # Cycles changes its seed for each further view, and would go on from there.
            cycles.engine.reset(engine, bpy.data, depsgraph)
        render(engine, depsgraph)
        cycles.engine.render_frame_finish(engine)  # An image larger than one tile is still on disk until this.
        return layer.read()

    try:
        yield render_batch
    finally:
        force(**before)  # With Persistent Data, the copy lives on into the next render.
