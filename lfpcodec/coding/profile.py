"""The profile: what a stream uses. It is all that the coding tools know of a header besides the geometry."""

from dataclasses import dataclass

from lfpcodec.coding.limits import FORMAT_1, Limits
from lfpcodec.coding.parameters import CodingParameters, Preset

SYNTAX, FILTER = "syntax", "filter"
"""The names of lossy coding's shipped models."""


@dataclass(frozen=True)
class Profile:
    """Nothing here says how hard the encoder searched: that is its `Effort`."""

    version: int
    max_error: int | None
    """None in lossy coding, and otherwise the bound on each sample's error."""
    predictor_only: bool
    tools: Preset
    """The size of the coder's own networks and fits."""
    predictor_form: Preset
    """What `Predictor.start` is given."""
    models: tuple[str, ...]
    """The names of the coder's own models, in the order of their hashes in the header."""
    limits: Limits = FORMAT_1
    """Lossy coding's block sizes, and its numbers of references, candidates and layers."""

    def __post_init__(self) -> None:
        self.limits.check()

    @property
    def stretches(self) -> bool:
        """Whether a lossy segment of deep samples begins with their `Stretch`."""
        return self.version > 1

    @property
    def lossy(self) -> bool:
        return self.max_error is None


def choose_profile(version: int, parameters: CodingParameters) -> Profile:
    """The one place where a header's fields become tools."""
    preset, max_error, predictor_only = parameters.preset, parameters.max_error, parameters.predictor_only
    if max_error is None:
        return Profile(version, None, predictor_only, preset, preset, (SYNTAX, FILTER))
    # Beside sent motion and the fits, the heavier forms of a predictor save too little for their time.
    form: Preset = preset if predictor_only or preset == "slow" else "fast"
    model = "lossless-fast" if preset == "fast" else "lossless"
    return Profile(version, max_error, predictor_only, preset, form, (f"{model}-0.1" if version == 1 else model,))
