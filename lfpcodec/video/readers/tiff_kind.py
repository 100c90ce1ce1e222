"""Tells a TIFF stack, which is an array, from a TIFF that is one ordinary image. It needs no tifffile."""

import json
import re
from contextlib import suppress
from math import prod
from typing import IO

from lfpcodec.video.images.still import Damaged
from lfpcodec.video.images.tiff_pages import Page, Tag, pages

_SIGNED = 2


def is_stack(file: IO[bytes]) -> bool:
    """Whether it lists several pages, or its one page describes an array. It leaves the file at its start."""
    first = None
    try:
        for page in pages(file):
            if first:
                return Tag.DNG_VERSION not in first.tags
            first = page
    except Damaged:
        return first is not None and Tag.DNG_VERSION not in first.tags
    finally:
        is_array = first is not None and _describes_array(first)
        file.seek(0)
    return is_array


def stated_pages(page: Page) -> int:
    """How many pages a first page's description counts, if it is ImageJ's or tifffile's."""
    if match := re.match(rb"(?s)ImageJ=.*?\nimages=([0-9]{1,9})", page.data(Tag.DESCRIPTION)):
        return int(match[1])
    return prod(_stated_shape(page) or ()) // max(prod(_page_shape(page)), 1)


def _describes_array(page: Page) -> bool:
    if stated_pages(page) > 1 or page.data(Tag.DESCRIPTION).rstrip(b"\0 \t\r\n").endswith(b"OME>"):
        return True
    shape, channels = _stated_shape(page), page.value(Tag.CHANNELS, 1)
    is_image = shape == _page_shape(page)[: 3 if channels > 1 else 2] and channels <= 4 and page.value(Tag.PLANAR) != 2
    has_own_type = page.value(Tag.SAMPLE_FORMAT) == _SIGNED or page.value(Tag.BITS, 1) == 1
    return shape is not None and (has_own_type or not is_image)


def _page_shape(page: Page) -> tuple[int, ...]:
    return page.value(Tag.HEIGHT), page.value(Tag.WIDTH), page.value(Tag.CHANNELS, 1)


def _stated_shape(page: Page) -> tuple[int, ...] | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError, OverflowError):
        return tuple(map(int, json.loads(page.data(Tag.DESCRIPTION).rstrip(b"\0"))["shape"][:64]))
    return None
