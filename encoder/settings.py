"""The encoder's options."""

import math
from dataclasses import dataclass
from pathlib import Path

from lfpcodec.bitstream.header import LATEST_VERSION
from lfpcodec.coding.parameters import PRESETS, CodingParameters, Preset
from lfpcodec.coding.profile import choose_profile
from lfpcodec.encoder.effort import EFFORTS, Effort
from lfpcodec.errors import ModelError, SettingsError
from lfpcodec.video.format import VideoFormat

QP_WITH_BITRATE = "a bitrate chooses the quantiser, so drop either qp or bitrate"


@dataclass(frozen=True)
class EncoderSettings:
    """How to code a video. The fields are the options of `lfpcodec encode`."""

    predictor: str = "flow"
    qp: int = 27
    lossless: bool = False
    max_error: int | None = None
    preset: Preset = "medium"
    low_delay: bool = False
    keyint: int = 250
    predictor_only: bool = False
    embed: bool = True
    allow_non_portable: bool = False
    bitrate: float | None = None
    """The mean rate to aim for, in kbit/s, in place of a fixed `qp`."""
    tools: str | None = None
    """A folder from `lfpcodec train-tools`. Its models take the place of the shipped ones of the same names."""
    search: Effort | None = None
    """Limits of the lossy searches, in place of the preset's. For experiments: any release may change them."""

    def __post_init__(self) -> None:
        if not 0 <= self.qp <= 51:
            raise SettingsError(f"qp must be from 0 to 51, not {self.qp}")
        if self.preset not in PRESETS:
            raise SettingsError(f"preset must be fast, medium or slow, not {self.preset!r}")
        if self.keyint < 1:
            raise SettingsError(f"keyint must be at least 1, not {self.keyint}")
        if self.max_error is not None and not 0 <= self.max_error <= 255:
            raise SettingsError(f"max-error must be from 0 to 255, not {self.max_error}")
        if self.lossless and self.max_error:
            raise SettingsError("lossless coding allows no error, so drop either lossless or max-error")
        if self.bitrate is not None:
            if not 0 < self.bitrate < math.inf:
                raise SettingsError(f"bitrate must be a positive number of kbit/s, not {self.bitrate:g}")
            if self.parameters.max_error is not None:
                raise SettingsError("bitrate is for lossy coding, so drop it, or drop lossless and max-error")
            if self.qp != EncoderSettings.qp:
                raise SettingsError(QP_WITH_BITRATE)
        if self.tools is not None and self.embed:
            raise SettingsError(
                "a stream can't embed the tools' models, so add --no-embed (embed=False in Python), "
                "and keep their folder for decoding"
            )

    def for_video(self, video: VideoFormat) -> "EncoderSettings":
        """These settings, with the defaults that depend on the video filled in."""
        return self

    def find_tools(self) -> dict[str, Path]:
        """The files in `tools` that these settings use, by the names that they stand in for."""
        if self.tools is None:
            return {}
        names = (*self.models, self.predictor)
        found = {path.stem: path for path in Path(self.tools).glob("*.lfpm") if path.stem in names}
        if not found:
            raise ModelError(f"{self.tools} is no folder with a model called {' or '.join(map(str, names))}")
        return found

    @property
    def effort(self) -> Effort:
        return self.search or EFFORTS[self.preset]

    @property
    def models(self) -> tuple[str, ...]:
        """The names of the coder's own models that these settings use."""
        return choose_profile(LATEST_VERSION, self.parameters).models

    @property
    def parameters(self) -> CodingParameters:
        """The part of the settings that the decoder needs."""
        return CodingParameters(self.preset, 0 if self.lossless else self.max_error, self.predictor_only)
