"""From renders to examples to steps, and the command."""

import json

import numpy as np
import pytest
import torch

import bcdpy
from bcdpy.temporal.backend import stages_on
from bcdpy.temporal.tuning import TrustTuning
from training import average, chain, effects, merging, product
from training.__main__ import main
from training.examples import make_examples
from training.learner import Learner
from training.losses import gauge_loss, refiner_loss
from training.networks import RECORD, Networks
from training.pictures import paint
from training.renders import Renders, meter, outer
from training.scenes.chance import Chance
from training.shots import trace_shots


def noisy_renders(count=4, side=32):
    """Gaussian noise with correlated channels, whose covariance is known."""
    torch.manual_seed(0)
    target = 0.2 + torch.rand(count, 3, side // 8, side // 8).repeat_interleave(8, 2).repeat_interleave(8, 3)
    shared, own = 0.1 * target, torch.tensor([0.02, 0.04, 0.06]).view(3, 1, 1)
    color = target + shared * torch.randn(count, 1, side, side) + own * torch.randn_like(target)
    noise = torch.cat([outer(shared), torch.zeros(count, 2, side, side), torch.full((count, 1, side, side), 16)], 1)
    noise[:, :3] += own.square()
    return Renders(color, target / 2, 0 * target, target, 0 * target[:, :1], noise, noise.clone(), noise.clone())


@pytest.mark.parametrize("effect", ["reorient", "grey", "out_of_gamut", "negative", "glints", "lamps", "fine_detail"])
def test_noise_still_describes_the_error_after_an_effect_and_packing(effect):
    renders = noisy_renders(side=96)
    getattr(effects, effect)(renders)
    assert not torch.equal(renders.color, noisy_renders(side=96).color)
    renders = Renders.unpack(renders.pack())
    found = outer(renders.color - renders.target).mean((2, 3))
    for noise in renders.noises:
        assert ((noise[:, :6].mean((2, 3)) - found).abs() < 0.06 * found.amax(1, True)).all()  # four deviations


def test_a_painted_picture_has_the_noise_that_it_states_and_some_have_none():
    torch.manual_seed(0)
    painted = paint(torch.zeros(24, 3, 48, 48), 16, torch.tensor(True))
    scale = painted.target.square() + 0.01
    found = ((painted.color - painted.target).square() / scale).mean((1, 2, 3))
    assert 3 < (found == 0).sum() < 16 and found.max() > 0.03
    for noise in painted.noises:
        torch.testing.assert_close((noise[:, :3] / scale).mean((1, 2, 3)), found, rtol=0.2, atol=1e-9)


def test_without_guides_a_quarter_lose_their_measurements():
    renders = noisy_renders(count=8)
    effects.no_guides(renders)
    assert not renders.albedo.any() and not renders.normal.any()
    assert renders.by_samples[:, :6].flatten(1).any(1).tolist() == [False] * 2 + [True] * 6


@pytest.mark.parametrize("effect", [effects.splat, effects.enlarge])
def test_resampling_keeps_the_light_and_drops_the_measurements(effect):
    renders = noisy_renders()
    before = (renders.color - renders.target).std()
    effect(renders)
    error = renders.color - renders.target
    assert error.mean().abs() < 0.005
    assert 0.2 * before < error.std() < 0.9 * before
    assert not renders.by_samples[:, :8].any()


def test_a_render_is_splatted_only_once():
    renders = noisy_renders()
    effects.splat(renders)
    once = renders.pack()
    effects.splat(renders)
    assert torch.equal(renders.pack(), once)


def test_training_meters_and_reads_statistics_as_the_product_does():
    renders = noisy_renders(1, 64)
    renders.color[..., :24], renders.by_samples[:, :6, :, :24] = 9, 0
    mean, covariance = (image[0].permute(1, 2, 0).numpy() for image in (renders.color, renders.by_samples[:, :6]))
    stats = bcdpy.Statistics(np.full((64, 64), 16), mean, 16 * covariance, albedo=renders.albedo[0].permute(1, 2, 0))
    assert meter(renders.color, renders.by_samples).item() == pytest.approx(product.meter(stats)[0], rel=0.01)
    torch.testing.assert_close(chain.planes_of(stats, 1), renders.planes(renders.by_samples))


@pytest.mark.parametrize(("name", "loss"), [("gauge", gauge_loss), ("refiner", refiner_loss)])
def test_steps_lower_the_loss(name, loss):
    packed, networks = noisy_renders(side=16).pack(), Networks()
    examples, network = make_examples(packed, networks.gauge, Chance(0)), getattr(networks, name)
    before = loss(network, examples).item()
    Learner(network, loss, examples, 4).take_steps(8, 2e-3)
    assert loss(network, examples).item() < before - 0.02


def test_a_dead_layer_learns_again_once_revived_and_the_result_stays():
    networks = Networks()
    examples, refiner = make_examples(noisy_renders().pack(), networks.gauge, Chance(0)), networks.refiner
    with torch.no_grad():
        refiner.last.weight.normal_(std=0.01)
        refiner.up[2][0].bias.fill_(-1e3)
    learner = Learner(refiner, refiner_loss, examples, 2)

    def deepest_learns():
        learner.take_steps(3, 1e-4)
        return torch.autograd.grad(refiner_loss(refiner, examples), refiner.down[3][0].weight)[0].any()

    assert not deepest_learns()
    before = refiner_loss(refiner, examples).item()
    assert learner.revive() >= len(refiner.up[2][0].bias)
    assert refiner_loss(refiner, examples).item() == pytest.approx(before, abs=1e-4)
    assert deepest_learns()


def test_the_command_goes_on_from_a_checkpoint_with_fresh_seeds(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    before = Networks()
    before.save(tmp_path)
    (tmp_path / RECORD).write_text(json.dumps({"next_seed": 5000, "refiner_steps": 100}))
    main([str(tmp_path), "--minutes", "0"])

    record = json.loads((tmp_path / RECORD).read_text())
    assert record["next_seed"] > 5000
    assert record["refiner_steps"] > 100
    assert record["scenes"] > 0
    assert "nan" not in capsys.readouterr().out
    for old, new in zip(before.children(), Networks.load(tmp_path).children(), strict=True):
        assert new.last.weight.any()  # It starts at 0.
        assert (new.down[0][0].weight - old.down[0][0].weight).abs().max() < 0.01

    with pytest.raises(SystemExit):
        main([str(tmp_path), "--from-scratch"])


def test_averaging_gives_the_mean_and_the_latest_record_and_overwrites_nothing(tmp_path):
    folders = [tmp_path / name for name in ("first", "second", "mean")]
    for seed, folder in enumerate(folders[:2]):
        Networks().save(folder)
        (folder / RECORD).write_text(json.dumps({"next_seed": seed}))
    average.main(list(map(str, folders)))
    first, second, mean = (Networks.load(folder).gauge.up[0][0].weight for folder in folders)
    torch.testing.assert_close(mean, (first + second) / 2, rtol=1e-3, atol=1e-6)
    assert not torch.equal(first, second) and json.loads((folders[2] / RECORD).read_text()) == {"next_seed": 1}
    with pytest.raises(SystemExit):
        average.main(list(map(str, folders[:2])))


def test_a_mean_expects_as_much_error_as_the_latest_checkpoint():
    latest, mean = (Networks.load(product.WEIGHTS).requires_grad_(False) for _ in range(2))
    mean.refiner.last.bias[20:24] -= 0.3
    average.keep_error_level(mean, latest)
    renders = noisy_renders(1)
    planes = renders.planes(renders.by_samples)
    torch.testing.assert_close(*(each.refiner(planes, renders.target) for each in (mean, latest)), rtol=1e-4, atol=0)


def test_the_merge_that_learns_is_the_products_and_learning_changes_it():
    examples = merging.examples_of(trace_shots(range(4), "cpu"))
    trust, pair = merging.Trust(with_network=True), examples[:1, 12:38].unflatten(1, (2, 13))
    stages, sides = stages_on("cpu"), (side[:4].permute(1, 2, 0).contiguous().numpy() for side in pair[0])
    expected = stages.temper(stages.weigh(*sides, TrustTuning()), TrustTuning())
    assert expected.std() > 0.05
    np.testing.assert_allclose(trust(examples[:1, :9], pair)[0].permute(1, 2, 0).detach(), expected, atol=1e-4)

    before = trust.constants()
    merging.learn(trust, Networks.load(product.WEIGHTS).requires_grad_(False), examples, 2)
    assert trust.constants() != before and trust.network[-1].weight.any()
