"""TIFF and BigTIFF. The samples are read here, since FFmpeg and Pillow each change some kinds."""

import re
import struct
import zlib
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np
from PIL import Image, TiffImagePlugin

from lfpcodec.video.av_frames import from_av
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.images import ffmpeg
from lfpcodec.video.images.bits import Packing
from lfpcodec.video.images.pillow import from_pillow, reading
from lfpcodec.video.images.raster import MAX_BLOCKS, Block, Raster
from lfpcodec.video.images.still import PLANE_ORDER, Damaged, ImageError, Still, Truncated, geometry_of
from lfpcodec.video.images.tiff_pages import LONG, Page, Tag

UNCOMPRESSED, _LZW, _OLD_JPEG, _JPEG, _PACKBITS = 1, 5, 6, 7, 32773
_DEFLATE = (8, 32946)
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_SIGNED, _FLOATS = 2, (3, 5, 6)
_NAMES = {Tag.EXIF: "EXIF", Tag.GPS: "EXIF", Tag.XMP: "XMP", Tag.ICC_PROFILE: "an ICC profile"}
_NAMES |= {Tag.SUB_DIRECTORIES: "other pictures"}
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def read(page: Page) -> Still:
    if Tag.DNG_VERSION in page.tags:
        still = ffmpeg.decode("tiff", page.read(0, page.file_size))
    else:
        _check(page)
        still = _decode(page)
        still.orient(page.value(Tag.ORIENTATION))
    across, down = page.numbers(Tag.X_RESOLUTION), page.numbers(Tag.Y_RESOLUTION)
    if (
        len(across) == len(down) == 2
        and all(across + down)
        and 0.01 < (ratio := Fraction(*down) / Fraction(*across)) < 100
    ):
        still.video = replace(still.video, aspect_ratio=ratio.limit_denominator(10_000))
    still.extras += ["TIFF headers", *(name for tag, name in _NAMES.items() if tag in page.tags)]
    return still


def compression_of(page: Page) -> int:
    return page.value(Tag.COMPRESSION, UNCOMPRESSED)


def has_raster(page: Page) -> bool:
    """Whether its blocks, once decompressed, are plain rows of samples."""
    plain = compression_of(page) in (UNCOMPRESSED, _LZW, _PACKBITS, *_DEFLATE)
    return plain and page.value(Tag.PHOTOMETRIC) != _YCBCR


def holds_samples(page: Page) -> bool:
    """Whether those rows hold just the samples that `read` gives."""
    direct = page.value(Tag.PHOTOMETRIC) != _PALETTE and page.value(Tag.BITS) >= 8 and page.value(Tag.FILL_ORDER) != 2
    return direct and has_raster(page) and Tag.DNG_VERSION not in page.tags


def raster_of(page: Page) -> Raster:
    bits, channels = page.value(Tag.BITS, 1), page.value(Tag.CHANNELS, 1)
    geometry = geometry_of(page.value(Tag.WIDTH), page.value(Tag.HEIGHT), bits, channels)
    raster = Raster(
        geometry,
        PLANE_ORDER[channels],
        Packing.plain(bits, page.order == ">"),
        page.numbers(page.block_tags[0]),
        page.value(Tag.TILE_HEIGHT) or min(page.value(Tag.STRIP_ROWS) or MAX_SIDE, geometry.height),
        page.value(Tag.TILE_WIDTH) or geometry.width,
        planar=page.value(Tag.PLANAR) == 2,
        signed=page.value(Tag.SAMPLE_FORMAT) == _SIGNED,
    )
    if max(raster.rows, raster.columns) > MAX_SIDE or not raster.block_count <= len(raster.offsets) <= MAX_BLOCKS:
        raise Damaged("its strips or tiles don't fit its size")
    return replace(raster, offsets=raster.offsets[: raster.block_count])


def _check(page: Page) -> None:
    colours, depths = page.value(Tag.PHOTOMETRIC, _MIN_IS_BLACK), set(page.numbers(Tag.BITS) or (1,))
    if page.value(Tag.SUBFILE_TYPE) & 1 or compression_of(page) == _OLD_JPEG:
        raise ImageError("is a camera's raw file or an old JPEG in TIFF, of which only a preview could be read")
    if colours == _CMYK:
        raise ImageError("is CMYK, which a stream can't hold; convert it to RGB first")
    if colours not in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE, _YCBCR):
        raise ImageError(f"is neither grey nor RGB (its photometric tag is {colours}); convert it to RGB first")
    if page.value(Tag.SAMPLE_FORMAT) in _FLOATS:
        raise ImageError("has floating-point samples, and a stream holds integers of up to 16 bits")
    if len(depths) != 1 or max(depths) > 16 or page.value(Tag.VOLUME_DEPTH) > 1:
        raise ImageError("has samples of over 16 bits or of mixed depths, or is a volume, which a stream can't hold")
    stated = re.match(rb"(?s)ImageJ=.*?\nimages=([0-9]{1,9})", page.data(Tag.DESCRIPTION))
    size, (offsets, counts) = page.file_size, map(page.numbers, page.block_tags)
    has_more = size >= min(offsets, default=0) + 2 * sum(counts) and compression_of(page) == UNCOMPRESSED
    if stated and int(stated[1]) > 1 and has_more and page.is_last and not page.number:
        raise ImageError(f"is an ImageJ stack that lists 1 of its {int(stated[1])} pages; save it as an image sequence")
    if any(start + count > size for start, count in zip(offsets, counts, strict=False)):
        raise Truncated


def _decode(page: Page) -> Still:
    if has_raster(page):
        return _from_raster(page)
    if page.value(Tag.PHOTOMETRIC) != _YCBCR or compression_of(page) == _JPEG:
        return _from_pillow(page)
    if not page.number:  # Pillow would convert it to RGB, and FFmpeg reads only a first page
        with suppress(Damaged):
            return ffmpeg.decode("tiff", page.read(0, page.file_size))
    raise ImageError("is a YCbCr TIFF that can't be read exactly; convert it to RGB first")


def _from_raster(page: Page) -> Still:
    raster, compression, sizes = raster_of(page), compression_of(page), page.numbers(page.block_tags[1])
    bits, colours = raster.packing.bits, page.value(Tag.PHOTOMETRIC, _MIN_IS_BLACK)
    differenced = compression in (_LZW, *_DEFLATE) and page.value(Tag.PREDICTOR) == 2
    reversed_bits = page.value(Tag.FILL_ORDER) == 2
    if compression != UNCOMPRESSED and len(sizes) < raster.block_count:
        raise Damaged("its strips or tiles have no sizes")

    def fetch(block: Block) -> bytes:
        data = page.read(block.offset, block.size if compression == UNCOMPRESSED else sizes[block.number])
        data = data.translate(_REVERSED_BITS) if reversed_bits else data
        return data if compression == UNCOMPRESSED else _decompress(data, compression, block)

    planes = raster.read_blocks(fetch, differenced)
    still = Still.of(planes, raster.geometry, raster if compression == UNCOMPRESSED and holds_samples(page) else None)
    if colours == _PALETTE:
        return _through_palette(still, page.numbers(Tag.PALETTE), bits)
    if bits < 8:
        still.stretch(bits)
        if colours == _MIN_IS_WHITE:
            still.planes = (255 - still.planes[0], *still.planes[1:])
    elif colours == _MIN_IS_WHITE:
        still.extras.append("that 0 is white")
        still.notes.append("The images take 0 as white. Their samples are unchanged, so the video is a negative.")
    if raster.signed:
        still.extras.append("that samples are signed")
        still.notes.append(f"Samples are signed, so each is stored with {1 << bits - 1} added.")
    if len(planes) > 2 and colours != _RGB:
        still.notes.append(f"The images have {len(planes)} grey channels, which are stored as if they were colours.")
    if len(planes) in (2, 4) and page.value(Tag.EXTRA_SAMPLES) != 2:
        still.extras.append("that the last channel is no plain alpha")
    return still


def _decompress(data: bytes, compression: int, block: Block) -> bytes:
    if compression in _DEFLATE:
        stream = zlib.decompressobj()
        try:
            data = stream.decompress(data, block.size)
            stream.decompress(stream.unconsumed_tail, 1)  # reaches the checksum
        except zlib.error as error:
            raise Damaged("a strip or tile can't be decompressed") from error
        if len(data) < block.size:
            raise Damaged("a strip or tile is too short")
        return data
    # FFmpeg has these decompressors, but offers them only for whole files. So it gets the bytes as a grey image.
    tags = {Tag.WIDTH: block.size // block.rows, Tag.HEIGHT: block.rows, Tag.BITS: 8}
    tags |= {Tag.COMPRESSION: compression, Tag.PHOTOMETRIC: _MIN_IS_BLACK, Tag.STRIP_OFFSETS: 8}
    tags |= {Tag.STRIP_ROWS: block.rows, Tag.STRIP_SIZES: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, LONG, 1, value) for tag, value in tags.items())
    file = b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)
    return from_av(ffmpeg.decode_picture("tiff", file)[0]).planes[0].tobytes()


def _through_palette(indices: Still, colours: tuple[int, ...], bits: int) -> Still:
    if len(colours) != 3 << bits or len(indices.planes) > 1 or max(colours) > 0xFFFF:
        raise ImageError("has a palette that doesn't fit its samples")
    table = np.array(colours, np.uint16).reshape(3, -1)[[1, 2, 0]]
    if not (table % 257).any() or not (table % 256).any():
        table = (table >> 8).astype(np.uint8)
    size = indices.video.geometry
    geometry = geometry_of(size.width, size.height, 8 * table.itemsize, 3)
    still = Still.of(tuple(channel[indices.planes[0]] for channel in table), geometry)
    still.extras.append("palette indices")
    return still


def _from_pillow(page: Page) -> Still:
    """For the rarer compressions, such as JPEG, fax and Zstandard, in the layouts that Pillow leaves as they are."""
    bits, channels = page.value(Tag.BITS, 1), page.value(Tag.CHANNELS, 1)
    geometry = geometry_of(page.value(Tag.WIDTH), page.value(Tag.HEIGHT), bits, channels)
    unchanged = bits == 1 or page.value(Tag.PHOTOMETRIC) in (_MIN_IS_BLACK, _RGB, _YCBCR)
    unchanged &= page.value(Tag.SAMPLE_FORMAT) != _SIGNED and page.numbers(Tag.EXTRA_SAMPLES) in ((), (2,))
    refusal = ImageError(f"can't be read exactly in TIFF compression {compression_of(page)}; save it with LZW or none")
    known = compression_of(page) in TiffImagePlugin.COMPRESSION_INFO
    if not (known and unchanged and (bits == 8 or (bits in (1, 16) and channels == 1))):
        raise refusal
    with reading("picture"):
        image = Image.open(page.file, formats=["TIFF"])
        image.seek(page.number)
        orientation = page.value(Tag.ORIENTATION)
        still = from_pillow(_unturned(image.convert("L") if bits == 1 else image.copy(), orientation))
    if still.video.geometry != geometry:
        raise refusal
    if bits == 1:
        still.name_stretch(1)
    if page.value(Tag.PHOTOMETRIC) == _YCBCR:
        still.notes.append("JPEG in TIFF is decoded to RGB.")
    return still


def _unturned(image: Image.Image, orientation: int) -> Image.Image:
    """Undoes the turn that Pillow gives a TIFF as it loads."""
    turn = Image.Transpose
    back = [turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM, turn.TRANSPOSE, turn.ROTATE_90]
    back += [turn.TRANSVERSE, turn.ROTATE_270]
    return image.transpose(back[orientation - 2]) if 2 <= orientation <= 8 else image
