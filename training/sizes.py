"""How large everything is: for an 80 GB GPU, and for a trial of the whole on a CPU."""

from typing import NamedTuple

from training.renders import Tier
from training.scenes import textures


class Sizes(NamedTuple):
    side: int  # of every image
    textures: int
    candidates: int  # scenes that are made for one round of tracing, of which most are traced
    tiers: dict[Tier, float]  # with the share of the scenes in each, the deepest last
    validation_tier: Tier
    renders: int  # that are kept to draw from
    examples: int
    refreshed: int  # examples that are replaced at once
    reuse: int  # how often the refiner sees an example
    batch: int


SIZES = {
    "cuda": Sizes(
        side=128,
        textures=textures.TEXTURES,
        candidates=80,
        tiers={Tier(1, 48, 384): 0.45, Tier(4, 320, 1280): 0.5, Tier(16, 4096, 6144): 0.05},
        validation_tier=Tier(4, 256, 2048),
        renders=30_000,
        examples=6144,
        refreshed=512,
        reuse=6,
        batch=64,
    ),
    "cpu": Sizes(
        side=32,
        textures=textures.KINDS,
        candidates=6,
        tiers={Tier(1, 16, 32): 1},
        validation_tier=Tier(1, 16, 32),
        renders=256,
        examples=16,
        refreshed=16,
        reuse=1,
        batch=4,
    ),
}
