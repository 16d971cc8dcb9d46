"""What the caller asked for, and the method that it comes to."""

from dataclasses import dataclass

from bcdpy.classic import ClassicOptions
from bcdpy.classic.driver import Classic
from bcdpy.core.arrays import require_integer, require_number, require_switch
from bcdpy.errors import ArgumentError
from bcdpy.guided.driver import Guided
from bcdpy.guided.tuning import QUALITIES, UNGUIDED
from bcdpy.pipeline.method import Method
from bcdpy.pipeline.survey import Evidence

MAX_STRENGTH = 4
QUALITY_NAMES = (*QUALITIES, "preview")


@dataclass(frozen=True)
class Settings:
    """The arguments of `denoise`, checked. With `keep_alpha`, alpha stays as it is, and the colour follows it."""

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

    def __post_init__(self) -> None:
        for name in ("max_memory", "threads"):
            if (value := getattr(self, name)) is not None:
                require_integer(name, value, 1)
        object.__setattr__(self, "strength", require_number("strength", self.strength, MAX_STRENGTH))
        for name in ("wrap", "refine"):
            object.__setattr__(self, name, require_switch(name, getattr(self, name)))
        method, quality, options = self.method, self.quality, self.options
        if quality not in QUALITY_NAMES:
            raise ArgumentError(f"quality must be one of {', '.join(QUALITY_NAMES)}, got {quality!r}")
        if method not in ("guided", "classic"):
            raise ArgumentError(f"method must be one of guided, classic, got {method!r}")
        if method == "guided" and options is not None:
            raise ArgumentError("options belong to the classic method, and the method is guided")
        if method == "classic" and quality != "default":
            raise ArgumentError(f"quality {quality!r} belongs to the guided method, and the method is classic")
        if not isinstance(options, ClassicOptions | None):
            raise ArgumentError(f"options must be ClassicOptions, got {type(options).__name__}")
        if quality == "preview" and not self.refine:
            raise ArgumentError("preview is the refiner with no filter before it, so it cannot go without refining")

    @property
    def learned(self) -> bool:
        """Whether a network has the last word on any image, and so can tell its error."""
        return self.method == "guided" and self.refine

    def for_color(self, evidence: Evidence) -> Method:
        noise_factor = max(self.strength, 1)
        if self.method == "classic":
            return Classic(self.options, evidence.unmeasured, noise_factor)
        tuning = (QUALITIES if evidence.guided else UNGUIDED).get(self.quality)
        return Guided(tuning and tuning._replace(cleaning=not self.refine), evidence.rough, self.refine, noise_factor)

    def for_alpha(self, evidence: Evidence) -> Method:
        """It has no histograms, so beside the classic method it gets the guided filter, with nothing learned."""
        if self.method == "classic":
            return Guided(UNGUIDED["default"], noise_factor=max(self.strength, 1))
        return self.for_color(evidence)
