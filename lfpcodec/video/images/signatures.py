"""How the files of each image format begin."""

import re

SIGNATURE_SIZE = 18

_STARTS = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"\xff\xd8\xff",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "DPX": rb"SDPX|XPDS",
    "Netpbm": rb"P[1-7][\s#]",
    "WebP": rb"RIFF....WEBP",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "JPEG 2000": rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51",
    "QOI": rb"qoif",
    "SGI": rb"\x01\xda[\0\1][\1\2]\0[\1-\3]",
    "EXR": rb"v/1\x01",
    "PFM": rb"P[Ff]\s",
}
SIGNATURES = {kind: re.compile(start, re.DOTALL) for kind, start in _STARTS.items()}


def identify(start: bytes, name: str = "") -> str | None:
    """The format of a file that begins so. TGA has no signature, so only a file's name tells it."""
    by_name = "TGA" if start and name.lower().endswith(".tga") else None
    return next((kind for kind, signature in SIGNATURES.items() if signature.match(start)), by_name)
