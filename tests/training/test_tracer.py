"""The tracer against closed forms, and its statistics against the errors that they describe."""

import numpy as np
import pytest

from training.scenes import records, shapes, staging
from training.scenes.chance import Chance, turn
from training.scenes.materials import Palette
from training.scenes.tree import build_tree
from training.tracer import BLUE_NOISE, BY_BATCHES, BY_SAMPLES, INDEPENDENT, SOBOL, Job


def lamp_over_a_floor(shape):
    """The camera sees a spot of a floor of albedo 0.5, 2 below a lamp of radius or half side 1 and radiance 1."""
    palette, flat = Palette(Chance(0)), turn("x", 90)
    parts = np.r_[
        shapes.solids(shape, (0, 2, 0), 1, palette.lamp(np.ones(3)), flat),
        shapes.solids(records.QUAD, (0, 0, 0), 9, palette.add(kind=records.MATTE, first=0.5, second=0.5), flat),
    ]
    nodes, settings = build_tree(parts), np.zeros(1, records.SETTINGS)
    parts["matrix"] = np.linalg.inv(parts["matrix"])
    settings["eye"], settings["ahead"], settings["clamp"] = (0, 0.6, 0.8), (0, -0.6, -0.8), 1e9
    for name in ("focus", "lamps", "last_bounce", "diffuse"):
        settings[name] = 1
    return records.Scene(settings, parts, nodes, palette.records())


@pytest.mark.parametrize("sampler", [INDEPENDENT, SOBOL, BLUE_NOISE])
@pytest.mark.parametrize(
    ("shape", "form_factor"), [(records.SPHERE, 1 / 4), (records.QUAD, 4 / np.pi / 5**0.5 * np.arctan(5**-0.5))]
)
def test_a_lamp_lights_a_floor_by_its_form_factor(tracer, shape, form_factor, sampler):
    traced = tracer.trace([lamp_over_a_floor(shape)], [Job(0, 64, 16, sampler, 1)], 16)
    assert traced[0, :3].mean().item() == pytest.approx(0.5 * form_factor, rel=0.005)  # four deviations


@pytest.mark.parametrize("noise", [BY_SAMPLES, BY_BATCHES])
def test_measured_noise_is_the_scatter_of_equal_pixels(tracer, noise):
    jobs = [Job(0, 14, 4, INDEPENDENT, 1), Job(0, 16, 4, SOBOL, 1)]  # The first one's last batch is short.
    independent, stratified = tracer.trace([lamp_over_a_floor(records.QUAD)], jobs, 64)
    assert independent[noise][0].mean().item() == pytest.approx(independent[0].var().item(), rel=0.1)
    assert independent[noise][8].unique().tolist() == [14 if noise is BY_SAMPLES else 4]
    assert stratified[0].var() < 0.5 * independent[0].var()


def test_the_tree_hides_no_part(tracer):
    scenes = [staging.scene(seed) for seed in range(6)]
    unbounded = [scene._replace(nodes=scene.nodes.copy()) for scene in scenes]
    for scene in unbounded:
        scene.nodes["low"], scene.nodes["high"] = -1e3, 1e3
        children = scene.nodes["child"].ravel()
        assert sorted(~children[children < 0]) == list(range(len(scene.parts)))
    jobs = [Job(index, 1, 1, INDEPENDENT, 1) for index in range(len(scenes))]
    normals, expected = (tracer.trace(each, jobs, 8)[:, 6:9] for each in (scenes, unbounded))
    assert expected.any(1).float().mean() > 0.5
    assert (normals != expected).any(1).float().mean() < 0.01  # Parts that coincide may be met in either order.


def test_a_seed_gives_one_scene():
    for first, again in zip(staging.scene(7), staging.scene(7), strict=True):
        assert first.tobytes() == again.tobytes()
