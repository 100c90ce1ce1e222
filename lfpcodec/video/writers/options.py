"""What a caller asks of an output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lfpcodec.errors import SettingsError, check_kind, switch
from lfpcodec.files import PathOrFile
from lfpcodec.video.records import Channels


@dataclass(frozen=True)
class OutputOptions:
    """How to write a video. With the defaults, the extension picks the format and no sample changes."""

    format: str | None = None
    """An extension to use in place of the name's. Pipes get Y4M without it, or MP4 if `playable`."""
    pix_fmt: str | None = None
    """A pixel format to convert to."""
    codec: str | None = None
    """An FFmpeg encoder for a container, in place of the lossless one."""
    codec_options: Mapping[str, str] = field(default_factory=dict)
    playable: bool = False
    """Write lossy H.264 that phones and browsers open."""
    video_only: bool = False
    """Leave out whatever else the stream carries, such as sound."""
    pcm: bool = False
    """Write sound uncompressed, which more containers hold."""

    def __post_init__(self) -> None:
        for name in ("format", "pix_fmt", "codec"):
            check_kind(name, getattr(self, name), str | None, "a string")
        check_kind("codec_options", self.codec_options, Mapping, "a dictionary")
        switch("playable", self.playable)
        switch("video_only", self.video_only)
        if switch("pcm", self.pcm) and self.playable:
            raise SettingsError("--playable chooses the sound's codec, so leave out --pcm")
        if self.playable and (self.pix_fmt or self.codec):
            raise SettingsError("--playable chooses the codec and pixel format, so leave out --codec and --pix-fmt")
        if self.codec_options and not (self.codec or self.playable):
            raise SettingsError("--codec-option needs --codec or --playable")


@dataclass(frozen=True)
class Output:
    """Where and how to write. See `create_video`."""

    destination: PathOrFile
    extension: str
    options: OutputOptions
    overwrite: bool
    inputs: Sequence[PathOrFile]
    whole: bool
    channels: Channels = ()
