"""The panel, the buttons and the preview."""

import os
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.blender import layout, studio
from tests.blender.studio import assert_same, bpy, error, image, read_channels, render, stack


def denoise_again(scene, **settings):
    with studio.changed(scene.bcd, **settings):
        assert bpy.ops.bcd.denoise_again() == {"FINISHED"}
    return studio.pixels_of(bpy.data.images["ViewLayer denoised"])


def test_panel_offers_every_setting_and_lists_just_the_overrides_that_apply(scene, addon):
    settings = [each for each in scene.bcd.bl_rna.properties if each.identifier not in ("rna_type", "name")]
    assert len(settings) == 14 and all(each.description and each.name in layout.panel(addon) for each in settings)

    studio.as_released(scene)
    scene.render.use_persistent_data = scene.view_layers[0].cycles.denoising_store_passes = True
    assert "Changed while rendering" not in layout.panel(addon)
    for owner, change, line in (
        (scene.cycles, {"samples": 4096}, "Samples: 256, not 4096"),
        (scene.view_layers[0], {"samples": 300}, "Samples: 256, not 300"),
        (scene.cycles, {"use_adaptive_sampling": True}, "Noise Threshold: off"),
        (scene.cycles, {"use_denoising": True}, "Cycles' Denoise: off"),
        (scene.cycles, {"use_guiding": True}, "Path Guiding: off"),
        (scene.render, {"use_persistent_data": False}, "Persistent Data: on within a frame"),
    ):
        with studio.changed(owner, **change):
            assert f"Changed while rendering:\n{line}\nDenoise Again" in layout.panel(addon)


def test_panel_and_preferences_lead_to_set_up(scene, addon, monkeypatch):
    monkeypatch.delenv("BCD_PYTHON")
    assert "press Set Up in the add-on's preferences\nOpen Preferences" in layout.panel(addon)
    assert layout.preferences(addon).startswith("Set Up\n")


def test_denoise_again_applies_strength_and_quality_without_rendering(scene, addon):
    assert not bpy.ops.bcd.denoise_again.poll()
    scene.bcd.strength = 0.5
    ours = render(scene)
    assert "16 samples rendered in" in layout.panel(addon) and "Denoised on C" in layout.panel(addon)
    noisy, renders = image(ours, "Noisy Image"), []
    with studio.handler("render_init", lambda *_: renders.append(None)):
        full, fast = denoise_again(scene, strength=1), denoise_again(scene, strength=1, quality="FAST")
        unrefined, preview = denoise_again(scene, refine=False), denoise_again(scene, quality="PREVIEW")
    assert not renders and [each.name for each in bpy.data.images if "denoised" in each.name] == ["ViewLayer denoised"]
    assert_same(image(ours), (full + noisy) / 2)
    assert all(0 < error(each, full) < error(noisy, full) for each in (fast, unrefined, preview))
    assert error(unrefined, fast) > 0 and error(preview, fast) > 0

    editor = bpy.context.window.screen.areas[0]
    editor.ui_type = "IMAGE_EDITOR"
    assert_same(denoise_again(scene, strength=0), noisy)
    assert editor.spaces.active.image.name == "ViewLayer denoised"
    scene.bcd.method = "CLASSIC"
    assert not bpy.ops.bcd.denoise_again.poll()  # That render kept no histograms.


def as_a_panorama(statistics, output):
    """What the library makes of a kept file. Its own tests hold that to having no seam."""
    call = "bcdpy.denoise(bcdpy.Statistics(**np.load(sys.argv[1])), wrap=True, device='cpu')"
    script = f"import sys, bcdpy, numpy as np; np.save(sys.argv[2], {call})"
    subprocess.run([os.environ["BCD_PYTHON"], "-c", script, statistics, output], check=True)
    return np.load(output)


def test_only_a_full_panorama_is_denoised_across_its_seam(scene, addon, tmp_path):
    scene.camera.data.type, scene.camera.data.panorama_type = "PANO", "EQUIRECTANGULAR"
    scene.cycles.samples, scene.bcd.device = 4, "CPU"
    ours = image(render(scene))
    (kept,) = studio.last_record(addon, scene).kept
    assert_same(denoise_again(scene), ours)
    assert_same(ours[..., :3], as_a_panorama(kept.path, tmp_path / "wrapped.npy")[..., :3])
    kept.options.clear()
    assert abs(denoise_again(scene) - ours)[:, [0, -1]].max() > 0.01

    for owner, change in (
        (scene.camera.data, {"longitude_max": 2}),
        (scene.camera.data, {"panorama_type": "MIRRORBALL"}),
        (scene.render, {"use_border": True, "border_max_x": 0.9}),
    ):
        with studio.changed(owner, **change):
            render(scene)
        assert studio.last_record(addon, scene).kept[0].options == {}


def test_classic_gets_single_samples_and_its_file_denoises_alike(scene, addon, after_batch, tmp_path):
    scene.bcd.method, scene.bcd.quality, scene.bcd.save_statistics = "CLASSIC", "FAST", True
    batches = []
    after_batch(batches.append)
    ours = render(scene)
    assert len(batches) == 16 and studio.last_record(addon, scene).kept[0].histograms
    truth = image(studio.render_plainly(scene, samples=256, seed=1))
    assert error(image(ours), truth) < 0.7 * error(image(ours, "Noisy Image"), truth)
    bpy.ops.bcd.denoise_file(filepath=str(tmp_path / "frame0001_statistics.exr"))
    from_file = stack(read_channels(tmp_path / "frame0001_statistics_denoised.exr"))
    assert error(from_file, image(ours)) < 0.01 * error(image(ours, "Noisy Image"), image(ours))


def test_exr_that_cycles_wrote_alone_is_denoised_from_disk(scene, addon, tmp_path):
    scene.view_layers[0].cycles.denoising_store_passes, scene.cycles.samples = True, 4
    truth, plain = image(studio.render_plainly(scene, samples=256)), studio.render_plainly(scene)
    shutil.move(scene.render.frame_path(), tmp_path / "a shot's $é.exr")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.bcd.denoise_file(filepath="//a shot's $é.exr")
    result = Path(bpy.data.images["a shot's $é_denoised.exr"].filepath)
    denoised = read_channels(result)
    assert denoised.keys() == plain.keys() and error(image(denoised), truth) < error(image(plain), truth)
    assert f"{result.name}: denoised on" in layout.panel(addon)


@pytest.mark.parametrize("name", ["missing.exr", "text.exr", ""])
def test_file_that_is_no_exr_is_refused_by_name(scene, addon, tmp_path, name):
    (tmp_path / "text.exr").write_text("not an image")
    with pytest.raises(RuntimeError, match=f"Denoising failed: .*{tmp_path / name}"):
        bpy.ops.bcd.denoise_file(filepath=str(tmp_path / name))
    assert [path.name for path in tmp_path.iterdir()] == ["text.exr"]


def test_a_task_leaves_the_interface_free_and_can_be_cancelled(scene, addon):
    started = threading.Event()

    def work(task):
        def watch(message):
            task.watch({"activity": message["line"], "progress": 0.5} if message else {})
            if message:
                started.set()

        addon.environment._run(["sh", "-c", "echo Downloading numba; exec sleep 600"], watch)

    addon.tasks.start(addon.tasks.Task("Setting up", work, str, for_file=False))
    assert started.wait(60) and addon.tasks.poll() is not None
    assert "Downloading numba" in layout.preferences(addon) and not bpy.ops.bcd.doctor.poll()
    bpy.ops.bcd.cancel()
    assert "Setting up was cancelled" in layout.preferences(addon) and addon.tasks.poll() is None


def test_preview_draws_the_image_upright_inside_its_border_under_a_progress_bar(addon):
    import gpu
    from mathutils import Matrix

    try:
        gpu.init()
    except (AttributeError, SystemError) as problem:
        pytest.skip(f"Blender cannot draw here without a window: {problem}")
    picture = np.random.default_rng(0).integers(0, 64, (6, 8, 4)).astype(np.float32) / 16
    preview = addon.preview.Preview(left=2, bottom=3, width=8, height=6, fraction=0.5)
    preview.show(picture)
    screen = gpu.types.GPUOffScreen(16, 16, format="RGBA32F")
    with screen.bind(), gpu.matrix.push_pop(), gpu.matrix.push_pop_projection():
        buffer = gpu.state.active_framebuffer_get()
        buffer.clear(color=(0, 0, 0, 0))
        gpu.matrix.load_identity()
        gpu.matrix.load_projection_matrix(Matrix.Translation((-1, -1, 0)) @ Matrix.Scale(2 / 16, 4))
        addon.preview.draw(preview)
        drawn = np.array(buffer.read_color(0, 0, 16, 16, 4, 0, "FLOAT").to_list())
    addon.preview.drop_texture()
    screen.free()
    expected = np.zeros((16, 16, 4))
    expected[3:9, 2:10] = picture[::-1]
    expected[3, 2:6] = addon.preview._BAR_COLOR
    np.testing.assert_allclose(drawn, expected, atol=2e-3)  # half floats
