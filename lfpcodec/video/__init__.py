"""Frames, and the files that hold them. Importing this loads neither numpy nor PyAV."""

from lfpcodec.video.inputs import open_video
from lfpcodec.video.outputs import OutputOptions, create_video

__all__ = ["OutputOptions", "create_video", "open_video"]
