"""A video codec built on learned frame prediction. Each name is imported when it is first used."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from lfpcodec.errors import (
    DamagedInputError,
    InputError,
    LfpError,
    ModelError,
    OutputError,
    SettingsError,
    StreamError,
    WorkerError,
)

if TYPE_CHECKING:
    from lfpcodec.arrays.lazy import LazyArray, open_array
    from lfpcodec.bitstream.info import StreamInfo, info
    from lfpcodec.decoder.files import DecodeReport, StreamReader, decode
    from lfpcodec.decoder.stream import Decoder
    from lfpcodec.decoder.verification import MismatchError, Verification, verify
    from lfpcodec.encoder.files import create_stream, encode
    from lfpcodec.encoder.settings import EncoderSettings
    from lfpcodec.encoder.stream import EncodedPacket, Encoder
    from lfpcodec.encoder.writer import EncodeReport, StreamWriter
    from lfpcodec.parallel import Workers, open_workers
    from lfpcodec.trees.runs import TreeReport, encode_tree, verify_tree
    from lfpcodec.video.format import VideoFormat
    from lfpcodec.video.frame import Frame
    from lfpcodec.video.readers.inputs import open_video
    from lfpcodec.video.writers.outputs import OutputOptions, create_video

# onnxruntime would keep an identifier in the home folder, and report its use over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_EXPORTS = {
    "arrays.lazy": ("LazyArray", "open_array"),
    "bitstream.info": ("StreamInfo", "info"),
    "decoder.files": ("DecodeReport", "StreamReader", "decode"),
    "decoder.stream": ("Decoder",),
    "decoder.verification": ("MismatchError", "Verification", "verify"),
    "encoder.files": ("create_stream", "encode"),
    "encoder.settings": ("EncoderSettings",),
    "encoder.stream": ("EncodedPacket", "Encoder"),
    "encoder.writer": ("EncodeReport", "StreamWriter"),
    "parallel": ("Workers", "open_workers"),
    "trees.runs": ("TreeReport", "encode_tree", "verify_tree"),
    "video.format": ("VideoFormat",),
    "video.frame": ("Frame",),
    "video.readers.inputs": ("open_video",),
    "video.writers.outputs": ("OutputOptions", "create_video"),
}

__all__ = [
    "DamagedInputError", "DecodeReport", "Decoder", "EncodeReport", "EncodedPacket", "Encoder", "EncoderSettings",
    "Frame", "InputError", "LazyArray", "LfpError", "MismatchError", "ModelError", "OutputError", "OutputOptions",
    "SettingsError", "StreamError", "StreamInfo", "StreamReader", "StreamWriter", "TreeReport", "Verification",
    "VideoFormat", "WorkerError", "Workers", "create_stream", "create_video", "decode", "encode", "encode_tree", "info",
    "open_array", "open_video", "open_workers", "verify", "verify_tree",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"lfpcodec.{module}"), name)
        raise AttributeError(f"module 'lfpcodec' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
