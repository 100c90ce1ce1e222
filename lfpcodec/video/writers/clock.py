"""When an output's frames are shown: from time zero, and each later than the last."""

from dataclasses import replace

from lfpcodec.video.format import VideoFormat
from lfpcodec.video.frame import Frame
from lfpcodec.video.writers.properties import Property


class Clock:
    """Retimes frames in units of `time_base`, and learns what a file needs in order to hold their timing."""

    def __init__(self, video: VideoFormat) -> None:
        self._video = video
        self.time_base = video.time_base or 1 / video.nominal_rate
        self.origin = 0
        """The source's timestamp that is zero in the output, for other tracks to follow."""
        self._first_index = self._source_time = 0
        self._last: tuple[int, int] | None = None
        self._varies = self._is_fine = self._is_disordered = False

    def retime(self, frame: Frame) -> Frame:
        video = self._video
        timed = video.time_base is not None
        time = frame.pts if timed and frame.pts is not None else video.regular_timestamp(frame.index)
        duration = max((timed and frame.duration) or self._step(frame.index), 1)
        if self._last is None:
            self.origin, self._first_index, pts = time, frame.index, 0
        else:
            if time < self._source_time:  # the source's clock wrapped, or began again
                self.origin, self._is_disordered = time - sum(self._last), True
            pts = max(time - self.origin, self._last[0] + 1)
            self._is_disordered |= timed and frame.pts is not None and time == self._source_time
        self._source_time, self._last = time, (pts, duration)
        if timed and frame.pts is not None:
            steady = video.regular_timestamp(frame.index) - video.regular_timestamp(self._first_index)
            self._varies |= abs(pts - steady) > (video.usual_duration > 4)  # more than rounding
        self._is_fine |= (pts * self.time_base * 1000).denominator > 1
        return replace(frame, pts=pts, duration=duration)

    @property
    def needs(self) -> list[Property]:
        """What the frames so far have, beyond a steady rate."""
        last = self._last[1] * self.time_base * self._video.nominal_rate if self._last else 1
        found = {
            Property.TIMESTAMPS: self._varies,
            Property.FINE_TIMESTAMPS: self._is_fine and (self._varies or self._video.nominal_rate > 1000),
            Property.LAST_DURATION: not 0.5 <= last <= 1.5,
            Property.DISORDER: self._is_disordered,
        }
        return [name for name, present in found.items() if present]

    def _step(self, index: int) -> int:
        return self._video.regular_timestamp(index + 1) - self._video.regular_timestamp(index)
