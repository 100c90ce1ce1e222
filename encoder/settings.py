"""The encoder's options."""

import math
import os
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path

from lfpcodec.bitstream.header import LATEST_VERSION
from lfpcodec.bitstream.limits import MAX_PIXELS, raising_the_limit
from lfpcodec.bitstream.parity import CHEAP_FROM
from lfpcodec.coding.parameters import DEEPEST_PLAIN, PRESETS, CodingParameters, Preset
from lfpcodec.coding.profile import choose_profile
from lfpcodec.encoder.effort import EFFORTS, Effort
from lfpcodec.errors import ModelError, SettingsError, check_kind, switch, whole_number
from lfpcodec.video.array_layout import layout_of
from lfpcodec.video.format import VideoFormat

DEFAULT_PREDICTOR, DEFAULT_QP = "flow", 27
DEFAULT_KEYINT, ARRAY_KEYINT = 250, 32
_LONGEST_CYCLE, _FEWEST_CYCLES = 16, 8
QP_WITH_BITRATE = "a bitrate chooses the quantiser, so drop either qp or bitrate"


@dataclass(frozen=True)
class EncoderSettings:
    """How to code a video. The fields are the options of `lfpcodec encode`."""

    predictor: str | None = None
    """By default `flow`, wherever that pays for its time."""
    qp: int | None = None
    """If no quality is given at all, `for_video` chooses one."""
    lossless: bool = False
    max_error: int | None = None
    preset: Preset = "medium"
    low_delay: bool = False
    keyint: int | None = None
    """If it isn't given, `for_video` chooses it."""
    predictor_only: bool = False
    embed: bool = True
    allow_non_portable: bool = False
    bitrate: float | None = None
    """The mean rate to aim for, in kbit/s, in place of a fixed `qp`."""
    tools: str | None = None
    """A folder from `lfpcodec train-tools`. Its models take the place of the shipped ones of the same names."""
    search: Effort | None = None
    """Limits of the lossy searches, in place of the preset's. For experiments: any release may change them."""
    parity: bool | None = None
    """Whether a file can repair a lost sector. None means if it is lossless, not low-delay, and large enough."""
    video_only: bool = False
    """Leave out whatever else the source holds, such as sound."""

    def __post_init__(self) -> None:
        self._normalise()
        if not isinstance(self.preset, str) or self.preset not in PRESETS:
            raise SettingsError(f"preset must be fast, medium or slow, not {self.preset!r}")
        if self.lossless and self.max_error:
            raise SettingsError("lossless coding allows no error, so drop either lossless or max-error")
        if self.bitrate is not None:
            if not 0 < self.bitrate < math.inf:
                raise SettingsError(f"bitrate must be a positive number of kbit/s, not {self.bitrate:g}")
            if self.parameters.max_error is not None:
                raise SettingsError("bitrate is for lossy coding, so drop it, or drop lossless and max-error")
            if self.qp not in (None, DEFAULT_QP):
                raise SettingsError(QP_WITH_BITRATE)
        if self.tools is not None and self.embed:
            raise SettingsError(
                "a stream can't embed the tools' models, so add --no-embed (embed=False in Python), "
                "and keep their folder for decoding"
            )

    def _normalise(self) -> None:
        """Checks each field's type, and turns numpy's numbers and paths into plain values."""
        plain: dict[str, object] = {}
        if self.keyint is not None:
            plain["keyint"] = whole_number("keyint", self.keyint, 1)
        for name, most in (("qp", 51), ("max_error", 255)):
            if getattr(self, name) is not None:
                plain[name] = whole_number(name.replace("_", "-"), getattr(self, name), 0, most)
        for name in ("lossless", "low_delay", "predictor_only", "embed", "allow_non_portable", "video_only"):
            plain[name] = switch(name, getattr(self, name))
        for name in ("predictor", "tools"):
            if getattr(self, name) is not None:
                check_kind(name, getattr(self, name), str | os.PathLike, "a name or a path")
                plain[name] = os.fsdecode(getattr(self, name))
        if self.bitrate is not None:
            check_kind("bitrate", self.bitrate, () if isinstance(self.bitrate, bool) else Real, "a number of kbit/s")
            plain["bitrate"] = float(self.bitrate)
        if self.parity is not None:
            plain["parity"] = switch("parity", self.parity)
        check_kind("search", self.search, Effort | None, "an Effort")
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    def for_video(self, video: VideoFormat) -> "EncoderSettings":
        """These settings, with the defaults that depend on the video filled in."""
        lossless = self.lossless or self._chooses_lossless(video)
        return replace(self, qp=self.quantiser, lossless=lossless, keyint=self.keyint or _usual_keyint(video))

    def notes(self, video: VideoFormat) -> tuple[str, ...]:
        """What a user should know of coding this video so, as sentences."""
        geometry, notes = video.geometry, []
        if self._chooses_lossless(video):
            why = "is an array" if layout_of(video) else f"has {geometry.bit_depth} bits"
            notes.append(
                f"The video {why}, so it is coded losslessly. "
                "For a smaller stream, give --max-error or --qp (max_error or qp in Python)."
            )
        if geometry.width * geometry.height > MAX_PIXELS:
            notes.append(f"Frames of this size are over the decoder's usual limit, so {raising_the_limit(geometry)}.")
        return tuple(notes)

    def _chooses_lossless(self, video: VideoFormat) -> bool:
        unset = self.qp is None and self.bitrate is None and self.parameters.max_error is None
        return unset and (layout_of(video) is not None or video.geometry.bit_depth > DEEPEST_PLAIN)

    @property
    def parity_from(self) -> int | None:
        """The size of stream from which a file gets parity. Reading it from a pipe delays frames."""
        if self.parity is None:
            return CHEAP_FROM if self.parameters.max_error == 0 and not self.low_delay else None
        return 0 if self.parity else None

    @property
    def quantiser(self) -> int:
        """The QP of lossy coding."""
        return DEFAULT_QP if self.qp is None else self.qp

    @property
    def key_interval(self) -> int:
        return self.keyint or DEFAULT_KEYINT

    @property
    def predictor_name(self) -> str:
        """Beside the motion that lossless coding sends, only `flow`'s slow form saves anything."""
        idle = self.parameters.max_error is not None and self.preset != "slow" and not self.predictor_only
        return ("previous" if idle else DEFAULT_PREDICTOR) if self.predictor is None else self.predictor

    def find_tools(self) -> dict[str, Path]:
        """The files in `tools` that these settings use, by the names that they stand in for."""
        if self.tools is None:
            return {}
        names = (*self.models, self.predictor_name)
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


def _usual_keyint(video: VideoFormat) -> int:
    """Arrays are read at random, so their segments are short. Each holds several whole turns of their channels."""
    if (layout := layout_of(video)) is None:
        return DEFAULT_KEYINT
    cycle = layout.cycle(video.geometry)
    return cycle * max(ARRAY_KEYINT // cycle, _FEWEST_CYCLES) if cycle <= _LONGEST_CYCLE else ARRAY_KEYINT
