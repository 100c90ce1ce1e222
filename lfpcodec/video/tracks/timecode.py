"""SMPTE timecode, as FFmpeg spells it. A semicolon or a full stop before the frames means drop-frame."""

import re
from fractions import Fraction


def advanced(timecode: str, frames: int, rate: Fraction) -> str | None:
    """That of a frame so many later, or None if it can't be read."""
    match = re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})", timecode)
    if not match:
        return None
    hours, minutes, seconds, frame = (int(match[number]) for number in (1, 2, 3, 5))
    fps, minutes = max(round(rate), 1), 60 * hours + minutes
    dropped = fps // 15 if match[4] != ":" and fps % 30 == 0 else 0
    count = (60 * minutes + seconds) * fps + frame - dropped * (minutes - minutes // 10) + frames
    tens, rest = divmod(count, 600 * fps - 9 * dropped)
    count += dropped * (9 * tens + max(rest - dropped, 0) // (60 * fps - dropped))
    seconds, frame = divmod(count, fps)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{match[4]}{frame:02}"
