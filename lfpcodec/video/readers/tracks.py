"""Chooses the track that is a file's video."""

import re

import av
from av.container import InputContainer
from av.stream import Disposition

from lfpcodec.errors import InputError
from lfpcodec.video.geometry import MAX_SIDE
from lfpcodec.video.readers.av_input import Outline, fraction, tags_of

_TEXT_ART = {"ansi", "bintext", "idf", "xbin"}
"""Codecs that would draw any .txt or .bin file as a picture."""
_ILLUSTRATION = Disposition.still_image | Disposition.timed_thumbnails


def choose_track(container: InputContainer, name: str) -> av.VideoStream:
    """The largest of the moving pictures. Among equals it is the one marked as the default, or else the first."""
    tracks = [track for track in container.streams.video if _is_video(track)]
    if not (container.streams.video or container.streams.audio):
        raise InputError(f"{name} is truncated, or holds no video")
    if not tracks:
        raise InputError(f"{name} holds no video")
    longest = max(_seconds(track) or 0 for track in tracks)

    def rank(track: av.VideoStream) -> tuple[bool, bool, int, bool]:
        seconds, decoder = _seconds(track), track.codec_context
        moves = track.frames != 1 and not track.disposition & _ILLUSTRATION
        area = decoder.width * decoder.height if decoder else MAX_SIDE**2  # a preview is no stand-in for it
        return moves, seconds is None or seconds > longest / 2, area, Disposition.default in track.disposition

    track = max(tracks, key=rank)
    if track.codec_context is None:
        raise InputError(f"{name} is truncated, or in a video codec that PyAV can't decode")
    if max(track.codec_context.width, track.codec_context.height) > MAX_SIDE:
        raise InputError(f"{name} is over the limit of {MAX_SIDE} pixels a side")
    if track.frames <= 1 and "Tile Grid" in Outline.of(container).groups:
        raise InputError(f"{name} is a picture made of tiles, which PyAV can't join; save it as PNG")
    return track


def choice_note(container: InputContainer, chosen: av.VideoStream) -> str | None:
    """Tells the user of a choice between moving pictures."""
    tracks = [track.index for track in container.streams.video if _is_video(track) and track.frames != 1]
    if len(tracks) < 2 or chosen.index not in tracks:
        return None
    return f"The source has {len(tracks)} video tracks, of which number {tracks.index(chosen.index) + 1} is read."


def _is_video(track: av.VideoStream) -> bool:
    is_text = track.codec_context is not None and track.codec_context.name in _TEXT_ART
    return not is_text and Disposition.attached_pic not in track.disposition


def _seconds(track: av.VideoStream) -> float | None:
    if clock := re.fullmatch(r"(\d{1,9}):(\d\d):(\d\d\.?\d*)", tags_of(track).get("duration", "")):  # Matroska's
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
    time_base = fraction(track.time_base)
    return float(track.duration * time_base) if track.duration and time_base else None
