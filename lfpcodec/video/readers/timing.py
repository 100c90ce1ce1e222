"""Turns a container's timestamps into one record of time: they rise, and each frame lasts until the next."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import chain, pairwise
from math import lcm
from statistics import median_low

import av
from av.container import InputContainer
from av.format import Flags

from lfpcodec.video.format import ASSUMED_RATE
from lfpcodec.video.readers.av_input import clock_may_jump, fraction
from lfpcodec.video.readers.decoding import Picture

SAMPLE = 12
"""How many frames are read to measure the rate."""
_NTSC_RATES = [Fraction(whole * 1000, 1001) for whole in (24, 30, 48, 60, 120)]
_TIMED_CODECS = {"h264", "hevc", "vvc", "mpeg1video", "mpeg2video"}
"""Their bare streams can give each frame its own duration."""
_MAX_TIMESCALE = 1_000_000
_BREAK, _BREAK_AT_A_JOIN = Fraction(10), Fraction(1, 2)
"""The pause, in seconds, that is taken for a jump of the clock in formats whose clock may jump."""


def has_timestamps(container: InputContainer) -> bool:
    """Bare streams, such as .h264 files, have none."""
    return not container.format.flags & Flags.no_timestamps.value


class Clock:
    """`frame_rate` and `time_base` are those of `VideoFormat`."""

    def __init__(self, container: InputContainer, track: av.VideoStream, sample: Sequence[Picture]) -> None:
        self.rewritten = False
        """Whether any frame has got another time than the file gave it."""
        self.shift = Fraction()
        """The seconds that have been added since the file's clock was last set."""
        self._stamped = has_timestamps(container)
        self._may_jump = clock_may_jump(container)
        self._states_durations = self._stamped or track.codec_context.name in _TIMED_CODECS
        self._tick = fraction(track.time_base) or 1 / ASSUMED_RATE
        stamps = [picture.timestamp for picture in sample if picture.timestamp is not None and self._stamped]
        gaps = [(later - earlier) * self._tick for earlier, later in pairwise(stamps) if later >= earlier]
        claims = [track.guessed_rate, track.average_rate] if self._stamped else []
        rates = [rate for rate in map(fraction, [*claims, track.codec_context.framerate]) if rate]
        self.frame_rate = _frame_rate(rates, gaps, self._tick)
        self._period = 1 / (self.frame_rate or ASSUMED_RATE)
        self._step = max(round(self._period / self._tick), 1)
        self._origin = stamps[0] if stamps else 0
        self._unit = self._tick
        if self._is_rounded(stamps):
            self._unit = Fraction(1, lcm(self._tick.denominator, self._period.denominator))
        self.time_base = self._unit if self._stamped or self.frame_rate else None

    def times(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, int, int]]:
        """Gives each picture with its time and its duration, in units of `time_base`."""
        usual = max(round(self._period / self._unit), 1)
        timed = ((picture, self._unrounded(time)) for picture, time in self._rising(pictures))
        held = next(timed, None)
        if held is None:
            return
        for following in timed:
            gap = max(following[1] - held[1], 1)
            yield *held, gap
            held = following[0], held[1] + gap
        stated, scale = self._stated_duration(held[0]), self._tick / self._unit
        yield *held, int(stated * scale) if stated and abs(stated * scale - usual) >= scale else usual

    def _stated_duration(self, picture: Picture) -> int | None:
        """In ticks. A single one is a muxer's way of saying nothing."""
        return picture.frame.duration if self._states_durations and picture.frame.duration > 1 else None

    def _rising(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, int]]:
        """Gives each picture with its time in the file's ticks."""
        previous: int | None = None
        offset, step = 0, self._step
        rest = iter(pictures)
        picture = next(rest, None)
        while picture:
            following = None
            stamp = picture.timestamp if self._stamped else None
            if stamp is None:
                time = 0 if previous is None else previous + step
            elif previous is None or (
                stamp + offset > previous and not self._jumps(picture, stamp + offset - previous)
            ):
                time = stamp + offset
            else:
                following, self.rewritten = next(rest, None), True
                after = following.timestamp if following else None
                time = previous + step
                if after is not None and stamp + offset <= previous < after + offset:  # one stray timestamp
                    time = previous + max(min(step, (after + offset - previous) // 2), 1)
                elif after is None or after > stamp:  # the clock has been set
                    offset = time - stamp
                    self.shift = offset * self._tick
            yield picture, time
            previous, step = time, self._stated_duration(picture) or self._step
            picture = following or next(rest, None)

    def _jumps(self, picture: Picture, gap: int) -> bool:
        pause = _BREAK_AT_A_JOIN if picture.after_join else _BREAK
        return self._may_jump and picture.frame.key_frame and gap * self._tick > max(pause, 4 * self._period)

    def _is_rounded(self, stamps: list[int]) -> bool:
        """Whether the rate is steady, but its period is no whole number of ticks, as for 29.97 in milliseconds."""
        ticks = self._period / self._tick
        if ticks.denominator == 1 or ticks < 4 or self._tick > Fraction(1, 1000):
            return False
        steady = len(stamps) > 1 and all(self._on_the_grid(stamp) is not None for stamp in stamps)
        return steady and lcm(self._tick.denominator, self._period.denominator) <= _MAX_TIMESCALE

    def _on_the_grid(self, time: int) -> Fraction | None:
        """The time, in ticks, of the steady frame that `time` may have been rounded from."""
        ticks = self._period / self._tick
        exact = self._origin + round((time - self._origin) / ticks) * ticks
        return exact if abs(exact - time) < 1 else None

    def _unrounded(self, time: int) -> int:
        if self._unit == self._tick:
            return time
        return int((self._on_the_grid(time) or time) * self._tick / self._unit)


def _frame_rate(claims: list[Fraction], gaps: list[Fraction], tick: Fraction) -> Fraction | None:
    """The first of the file's claims that the gaps between its frames bear out, or else their own rate."""
    if not any(gaps):
        return next(iter(claims), None)
    usual = median_low(gap for gap in gaps if gap)
    steady = [gap for gap in gaps if gap < 1.75 * usual] if all(gaps) else gaps
    span = sum(steady, Fraction())
    rate = len(steady) / span
    if len(set(steady)) == 1 and (rate in claims or rate == 1 / tick):
        return rate
    tolerance = 0.02 + tick / span if max(steady) - min(steady) <= tick else 0.12
    for measured in (rate, len(gaps) / sum(gaps, Fraction())):
        for claim in claims:
            if abs(claim / measured - 1) < tolerance:
                return claim
    likely = (other for other in chain([Fraction(round(rate))], _NTSC_RATES) if other)
    return next((other for other in likely if abs(len(steady) / other - span) < tick), rate.limit_denominator(1001))
