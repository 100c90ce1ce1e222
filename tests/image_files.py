"""Image files as other tools write them, made without the code under test."""

import io
import struct
import zlib

import av
import numpy as np
from PIL import Image

from lfpcodec.video.readers.images import open_image


def noise(shape, bits=8, seed=0):
    return np.random.default_rng(seed).integers(0, 1 << bits, shape).astype("u1" if bits <= 8 else "u2")


def saved(picture, kind, **options):
    file = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(file, kind, **options)
    return file.getvalue()


def encoded(picture, source_format, codec, pix_fmt, **options):
    frame = av.VideoFrame.from_ndarray(picture, format=source_format).reformat(format=pix_fmt)
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.options = frame.width, frame.height, pix_fmt, options
    return b"".join(bytes(packet) for packet in encoder.encode(frame) + encoder.encode(None))


def read_file(data, **options):
    """Returns the frames, and the reader."""
    reader, _ = open_image(io.BytesIO(data) if isinstance(data, bytes) else data, **options)
    return list(reader), reader


def png_chunk(kind, body):
    return struct.pack(">I4s", len(body), kind) + body + struct.pack(">I", zlib.crc32(kind + body))


def netpbm(picture, maximum, comment=b""):
    height, width = picture.shape[:2]
    header = b"P%d\n%s%d %d\n%d\n" % (5 if picture.ndim == 2 else 6, comment, width, height, maximum)
    return header + picture.astype("u1" if maximum < 256 else ">u2").tobytes()


def dpx(picture, bits, order=">", method=1, spare=0, end_of_line=0):
    """`spare` is the value of every bit that holds no sample."""
    height, width, channels = picture.shape
    body = b""
    for row in picture.reshape(height, -1).tolist():
        if bits in (8, 16):
            line = np.array(row, f"{order}u{bits // 8}").tobytes()
        elif method == 0:
            number = sum(sample << bits * at for at, sample in enumerate(row))
            words = [number >> at & 0xFFFFFFFF for at in range(0, bits * len(row), 32)]
            line = np.array(words, f"{order}u4").tobytes()
        elif bits == 12:
            words = [sample << 4 | 15 * spare if method == 1 else sample | 0xF000 * spare for sample in row]
            line = np.array(words, f"{order}u2").tobytes()
        else:
            triples = np.reshape(row + [1023 * spare] * (-len(row) % 3), (-1, 3))[:, :: -1 if channels == 1 else 1]
            words = triples @ [1 << 20, 1 << 10, 1]
            line = (words << 2 | 3 * spare if method == 1 else words | 3 * spare << 30).astype(f"{order}u4").tobytes()
        body += line + bytes([255 * spare]) * (-len(line) % 4 + end_of_line)
    header = bytearray(b"\xff" * 2048)
    struct.pack_into(f"{order}II8sI", header, 0, 0x53445058, 2048, b"V2.0", 2048 + len(body))
    struct.pack_into(f"{order}HHIII", header, 768, 0, 1, width, height, 0)
    descriptor = {1: 6, 3: 50, 4: 51}[channels]
    struct.pack_into(f"{order}4BHHII", header, 800, descriptor, 1, 1, bits, method, 0, 2048, end_of_line)
    struct.pack_into(f"{order}f", header, 1724, 24)
    return bytes(header) + body


def tiff(picture, order="<", rows=4, tile=None, planar=False, deflate=False, tags=()):
    """Tiles are padded with ones. Deflate comes with differencing."""
    height, width, channels = picture.shape
    down, across = tile or (rows, width)
    blocks = []
    for part in np.split(picture, channels if planar else 1, axis=2):
        for top in range(0, height, down):
            for left in range(0, width, across):
                block = part[top : top + down, left : left + across]
                if tile:
                    spare = ((0, down - len(block)), (0, across - block.shape[1]), (0, 0))
                    block = np.pad(block, spare, constant_values=1)
                if deflate:
                    block = np.diff(block, axis=1, prepend=np.zeros_like(block[:, :1]))
                data = block.astype(picture.dtype.newbyteorder(order)).tobytes()
                blocks.append(zlib.compress(data) if deflate else data)
    sizes = [len(block) for block in blocks]
    offsets = (8 + np.cumsum([0, *sizes[:-1]])).tolist()
    fields = {256: [width], 257: [height], 258: [8 * picture.itemsize] * channels, 262: [1 + (channels > 2)]}
    fields |= {259: [8], 317: [2]} if deflate else {259: [1]}
    fields |= {277: [channels], 284: [1 + planar], 339: ["uif".index(picture.dtype.kind) + 1] * channels}
    fields |= (
        {322: [across], 323: [down], 324: offsets, 325: sizes} if tile else {273: offsets, 278: [rows], 279: sizes}
    )
    body, entries = b"".join(blocks), b""
    for tag, values in sorted((fields | dict(tags)).items()):
        data = struct.pack(f"{order}{len(values)}I", *values)
        place = data if len(values) == 1 else struct.pack(f"{order}I", 8 + len(body))
        body += data * (len(values) > 1)
        entries += struct.pack(f"{order}HHI", tag, 4, len(values)) + place
    header = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}I", 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(entries) // 12) + entries + bytes(4)
