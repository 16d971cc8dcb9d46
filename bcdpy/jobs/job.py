"""What to do with one file, and how it went."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, NamedTuple

from bcdpy.io.source import Selection
from bcdpy.pipeline.settings import Settings

if TYPE_CHECKING:
    from bcdpy.classic import ClassicOptions


class Input(NamedTuple):
    """A frame's file, with the files that go with it."""

    path: str
    selection: Selection


@dataclass(frozen=True)
class Job:
    """One file to denoise. It holds only paths and settings, so it can be sent to another machine."""

    input: str
    output: str
    selection: Selection = field(default_factory=Selection)
    method: str = "guided"
    quality: str = "default"
    strength: float = 1.0
    device: str = "auto"
    options: ClassicOptions | None = None
    max_memory: int | None = None
    threads: int | None = None
    wrap: bool = False
    refine: bool = True
    keep_alpha: bool = False
    preview: str | None = None
    error_map: str | None = None
    keep_statistics: bool = False
    full_float: bool = False  # write the colour as float32 even where it was half
    temporal: int = 0  # how many frames on each side lend their samples ...
    before: tuple[Input, ...] = ()  # ... and those frames, the nearest first. They need not exist.
    after: tuple[Input, ...] = ()

    @property
    def window(self) -> tuple[Input, ...]:
        return *self.before, Input(self.input, self.selection), *self.after

    @property
    def outputs(self) -> list[str]:
        return [path for path in (self.output, self.preview, self.error_map) if path]

    @property
    def settings(self) -> Settings:
        return Settings(**{each.name: getattr(self, each.name) for each in fields(Settings)})


@dataclass(frozen=True)
class Outcome:
    """What a job did, for people."""

    device: str  # "cpu", or "cuda" and the card's name
    size: str
    layers: list[str]
    passes: list[str]
    used: list[str]
    notes: list[str]  # about the layout, so alike for all frames of a sequence
    warnings: list[str]  # about the pixels
    seconds: float
