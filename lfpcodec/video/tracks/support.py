"""Which outputs can hold a track. Each is asked, by setting the track up in a file in memory."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import av

from lfpcodec.video.av_log import listening
from lfpcodec.video.tracks.description import Track
from lfpcodec.video.tracks.parameters import REFUSALS, add_track, four_letters, open_sample, scratch, write_sample

MUXERS = {"mkv": "matroska", "mov": "mov", "mp4": "mp4", "nut": "nut", "avi": "avi", "webm": "webm"}
_RATES = range(1000, 1 << 22)
"""Resampling to or from others could take gigabytes."""


def holds_packets(extension: str, track: Track) -> bool:
    muxer = MUXERS[extension]
    if track.has_blocks and muxer == "nut":  # which takes it, and loses the size
        return False
    with listening(), suppress(*REFUSALS):
        if track.is_pcm:  # MP4 refuses some only at the end
            return bool(write_sample(muxer, partial(add_track, track=track), 24 * track.channels))
        if track.kind == "data":  # muxers take any, and then may not say what it is
            with open_sample(write_sample(muxer, partial(add_track, track=track)), muxer) as written:
                return four_letters(written, 0) == track.codec
        with scratch(muxer) as container:
            add_track(container, track)
            container.start_encoding()
        return True
    return False


def as_pcm(track: Track) -> Track:
    """Uncompressed sound that loses nothing of the decoded track."""
    forms = {"u8": "s16", "s16": "s16", "s32": "s24" if 0 < track.bits <= 24 else "s32", "dbl": "f64"}
    form = forms.get(track.sample_format.rstrip("p"), "f32")
    sample_format = {"s24": "s32", "f32": "flt", "f64": "dbl"}.get(form, form)
    plain = Track("audio", f"pcm_{form}le", track.time_base, track.start, track.tags, track.disposition)
    return replace(
        plain, layout=track.layout, sample_format=sample_format, channels=track.channels, sample_rate=track.sample_rate
    )


def restored(extension: str, track: Track, pcm: bool = False) -> Track | None:
    """The track as such an output gets it: itself, or sound as PCM if that is asked for or is only another spelling."""
    decodes = (pcm or track.is_pcm) and can_decode(track)
    choices = [] if pcm and decodes else [track]
    return next((form for form in choices + [as_pcm(track)] * decodes if holds_packets(extension, form)), None)


def can_decode(track: Track) -> bool:
    """Whether it is sound that can be coded again."""
    try:
        return av.Codec(track.codec, "r").type == track.kind == "audio" and track.sample_rate in _RATES
    except ValueError:
        return False
