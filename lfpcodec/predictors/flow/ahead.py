"""Guesses at a frame that comes after all the observed ones."""

from collections import deque
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lfpcodec.coding.filters.blending import PATCH, Map, Stack, distances, logarithm
from lfpcodec.coding.inter.estimation import CELL, Field
from lfpcodec.coding.parameters import Preset
from lfpcodec.coding.picture import Plane
from lfpcodec.predictors.flow import hypotheses as shared
from lfpcodec.predictors.flow.adaptation import MotionAdaptation
from lfpcodec.predictors.flow.hypotheses import Frame, Hypotheses, warp_overlapped
from lfpcodec.predictors.flow.motion import WHOLE, carried, choose, dominant, look_up, polished, scaled, thrown
from lfpcodec.predictors.flow.networks import BLENDS
from lfpcodec.predictors.flow.planes import FINE_BITS, mix, warp_densely


class Form(NamedTuple):
    """A preset's effort.

    Motion is found over cells of `cell` samples, in `steps` variational steps. `frames` past frames are aligned one
    by one, and running averages span about `span` frames.
    """

    cell: int
    steps: int
    frames: int
    span: int
    hypotheses: int


FORMS: dict[Preset, Form] = {
    "fast": Form(cell=CELL, steps=0, frames=1, span=1, hypotheses=1),
    "medium": Form(cell=CELL, steps=1, frames=1, span=2, hypotheses=BLENDS["ahead_medium"].hypotheses),
    "slow": Form(cell=PATCH, steps=5, frames=4, span=6, hypotheses=BLENDS["ahead_slow"].hypotheses),
}


class _Link(NamedTuple):
    """The motion from one frame back to `frame`, which is `gap` frames before it."""

    field: Field
    gap: int
    frame: Frame


class ErrorRecord:
    """Whether each hypothesis has lately pointed from the main guess towards the truth, here and in the whole frame."""

    def __init__(self) -> None:
        self._agreement: Map | None = None
        self._errors: Map | None = None
        self._overall: Map | None = None
        self._pending: tuple[Stack, Map] | None = None

    def features(self, luma: Stack, field: Field) -> tuple[list[Map], list[int]]:
        """Moves the record along a field over patches, to the frame that `luma` guesses at, and describes both."""
        energies = distances(luma, luma[0])
        self._pending = luma, energies
        if self._errors is None or self._agreement is None or self._overall is None:
            return [shared.energy_feature(energies), np.zeros_like(energies)], [0] * (len(luma) - 1)
        rows, columns = field.shape[:2]
        steps = (field + (PATCH << FINE_BITS >> 1)) // (PATCH << FINE_BITS)
        origins = (steps[..., 0] + np.arange(rows)[:, None]).clip(0, rows - 1) * columns
        origins += (steps[..., 1] + np.arange(columns)).clip(0, columns - 1)
        self._errors = self._errors.reshape(rows * columns, -1).take(origins, axis=0)
        self._agreement = self._agreement.reshape(rows * columns, -1).take(origins, axis=0)
        scores = _scores(self._errors, self._agreement)
        scores[..., 0] = shared.energy_feature(self._errors[..., 0])
        return [shared.energy_feature(energies), scores], self._overall[1:].tolist()

    def update(self, truth: Plane) -> None:
        """Takes the frame that was last guessed at."""
        if self._pending is None:
            return
        (luma, energies), self._pending = self._pending, None
        errors = distances(luma, truth)
        agreement = 2 * (energies + errors[..., :1]) - errors  # the error of a step in the opposite direction
        sampled = _scores(errors[::2, ::2], agreement[::2, ::2]).reshape(-1, len(luma))
        overall = (3 * sampled.sum(axis=0, dtype=np.int64) // len(sampled)).astype(np.int32)
        if self._errors is None or self._agreement is None or self._overall is None:
            self._errors, self._agreement, self._overall = errors, agreement, overall
        else:
            self._errors += (3 * (errors - self._errors)) >> 3
            self._agreement += (3 * (agreement - self._agreement)) >> 3
            self._overall += (overall - self._overall + 2) >> 2


def _scores(errors: Map, opposite_errors: Map) -> Map:
    return logarithm(np.maximum(opposite_errors, 0) + 256, 5) - logarithm(errors + 256, 5)


class Extrapolation:
    """Follows the frames that were each the latest when observed. With B-frames, those are the groups' last ones."""

    def __init__(self, frame: Frame, form: Form) -> None:
        self.latest = frame
        self._form = form
        self._links: deque[_Link] = deque(maxlen=max(form.frames - 1, 1))
        self._count = 1
        self._aligned_mean = self._still_mean = frame
        self._record = ErrorRecord()
        self._guessed: int | None = None

    @property
    def has_motion(self) -> bool:
        return bool(self._links)

    @property
    def older(self) -> list[Frame]:
        """The frames before the latest, newest first. The first frame stands in for those before it."""
        frames = [link.frame for link in self._links]
        return frames + frames[-1:] * (self._form.frames - 1 - len(frames))

    def advance(self, frame: Frame) -> None:
        """Takes a frame that is later than `latest`."""
        form, previous, gap = self._form, self.latest, frame.index - self.latest.index
        field = self._estimate(frame)
        if self._guessed == frame.index:
            self._record.update(frame.planes[0])
            if form.frames > 1:
                self._adaptation.learn(field, frame.planes[0])
        self._count += 1
        if form.hypotheses > 1:
            self._follow_velocity(field, gap)
            warped = [warp_densely(source, field) for source in self._aligned_mean.sources]
            self._aligned_mean = self._averaged(warped, frame)
        if form.frames > 1:
            self._still_mean = self._averaged([plane.copy() for plane in self._still_mean.planes], frame)
        self._links.appendleft(_Link(field, gap, previous))
        self.latest = frame

    def main_guess(self, index: int) -> list[Plane]:
        """The latest frame, moved on at the same velocity."""
        cell, link = self._form.cell, self._links[0]
        field = carried(scaled(link.field, index - self.latest.index, link.gap), cell, WHOLE)
        chroma = [warp_densely(source, field) for source in self.latest.sources[1:]]
        return [warp_overlapped(self.latest.planes[0], _over_cells(field, cell)), *chroma]

    def hypotheses(self) -> Hypotheses:
        """Guesses at the very next frame.

        In order: the main guess; the latest frame with layers thrown over each other, at the earlier velocity and
        standing still; the aligned mean; and blurs of the main guess. Before the blurs, the slow form adds the still
        mean; the latest frame along the field, at the velocity before last and along smooth motion; and older frames.
        """
        form, latest, link = self._form, self.latest, self._links[0]
        motion = scaled(link.field, 1, link.gap)
        field = carried(motion, form.cell, WHOLE)
        layered = thrown(motion, form.cell, WHOLE)
        steady = carried(scaled(self._earlier_velocity, 1, link.gap), form.cell, WHOLE)
        if form.frames > 1:
            smooth = carried(scaled(self._smooth_motion, 1, link.gap), CELL, WHOLE)
            others = [steady, layered, self._before_last(field), shared.to_patches(smooth, CELL)]
            field = self._adaptation.correct(field, others)
        paths = [(latest, layered), (latest, steady), (latest, None), (self._aligned_mean, field)]
        hints: list[Map | int] = [
            shared.length_feature(field),
            shared.divergence_feature(field, 1),
            shared.length_feature(field - steady),
            shared.length_feature(field - layered),
            shared.length_feature(field - dominant(field)),
            shared.outside_feature(field, form.cell),
            shared.phase_feature(field),
            shared.length_feature(dominant(field)),
            shared.count_feature(min(self._count, 8)),
        ]
        if form.frames > 1:
            before_last, older = self._before_last(field), self._older_paths(field)
            paths += [(self._still_mean, None), (latest, field), (latest, before_last), (latest, smooth), *older]
            hints += [shared.phase_feature(path) for _, path in older]
            hints.append(shared.length_feature(field - before_last))

        stacks = latest.new_stacks(form.hypotheses)
        stacks[0][0] = warp_overlapped(latest.planes[0], _over_cells(field, form.cell))
        for number, stack in enumerate(stacks):
            if number:  # chroma is too smooth to gain from overlapped blocks
                warp_densely(latest.sources[number], field, stack[0])
            for plane, (frame, path) in zip(stack[1:], paths, strict=False):
                if path is None:
                    plane[:] = frame.planes[number]
                else:
                    warp_densely(frame.sources[number], path, plane)
            shared.add_blurs(stack, len(stack) - 1 - len(paths))
        self._guessed = latest.index + 1
        maps, overall = self._record.features(stacks[0], shared.to_patches(field, form.cell))
        return Hypotheses(stacks, shared.pack_features(maps, [*overall, *hints], form.cell))

    @cached_property
    def _adaptation(self) -> MotionAdaptation:
        return MotionAdaptation(*self._links[0].field.shape[:2])

    def _before_last(self, field: Field) -> Field:
        """The velocity before last, which is right for motion with a period of two, as in once-interlaced video."""
        if len(self._links) < 2:
            return field
        last, earlier = self._links[0], self._links[1]
        return scaled(look_up(earlier.field, field + look_up(last.field, field, PATCH), PATCH), 1, earlier.gap)

    def _older_paths(self, field: Field) -> list[tuple[Frame, Field]]:
        """The field, followed on back to each frame before the latest."""
        older = []
        for link in self._links:
            field = field + look_up(link.field, field, PATCH)
            older.append((link.frame, field))
        return older + older[-1:] * (self._form.frames - 1 - len(older))

    def _estimate(self, frame: Frame) -> Field:
        form, earlier, later = self._form, self.latest.sources[0], frame.sources[0]
        field = frame.match(self.latest)
        choose(earlier.framed, later.framed, dominant(field)[None], WHOLE, field)
        if form.cell == PATCH:
            self._smooth_motion = polished(warp_densely(earlier, field), frame.planes[0], field, WHOLE, 4096, 4)
            field = shared.to_patches(field, CELL)
            choose(earlier.framed, later.framed, dominant(field)[None], WHOLE, field)
        for _ in range(form.steps):
            field = polished(warp_densely(earlier, field), frame.planes[0], field, WHOLE, 20 * form.cell, 1)
        return field

    def _follow_velocity(self, field: Field, gap: int) -> None:
        """Keeps the mean velocity along each path before the latest step, as a motion over `gap` frames."""
        if self._links:
            last = self._links[0]
            mean = last.field - self._earlier_velocity
            mean = self._earlier_velocity + scaled(mean, 1, min(self._count - 2, self._form.span))
            self._earlier_velocity: Field = scaled(look_up(mean, field, self._form.cell), gap, last.gap)
        else:
            self._earlier_velocity = field

    def _averaged(self, planes: list[Plane], frame: Frame) -> Frame:
        """Mixes a frame into a running mean's planes."""
        for mean, plane in zip(planes, frame.planes, strict=True):
            mix(mean, plane, WHOLE // min(self._count, self._form.span), mean)
        return Frame(frame.index, planes, frame.subsampling)


def _over_cells(field: Field, cell: int) -> Field:
    """One vector for each cell of 8 samples."""
    return field if cell == CELL else (field[::2, ::2] + field[::2, 1::2] + field[1::2, ::2] + field[1::2, 1::2]) >> 2
