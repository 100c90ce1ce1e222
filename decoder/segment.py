"""Payloads to frames, within one segment."""

from typing import Protocol

from lfpcodec.decoder.toolkit import Toolkit
from lfpcodec.video.samples import Samples


class SegmentDecoder(Protocol):
    """Decodes the frames from one key frame up to the next."""

    def decode(self, index: int, payload: bytes) -> Samples:
        """Takes frames in coding order. `index` counts in display order from the key frame."""


def start_segment(toolkit: Toolkit) -> SegmentDecoder:
    """Imports only the decoder that the profile needs, since each one's kernels add to the start-up."""
    if toolkit.profile.lossy:
        from lfpcodec.decoder.lossy import LossyDecoder

        return LossyDecoder(toolkit)
    if toolkit.profile.version == 1:
        from lfpcodec.decoder.format1.frames import LosslessReader

        return LosslessReader(toolkit)
    from lfpcodec.decoder.lossless.frames import LosslessLoop

    return LosslessLoop(toolkit)
