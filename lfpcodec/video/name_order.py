"""Puts file names in the order of their numbers, which may be decimal, signed or dates."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise

_NUMBER = re.compile(r"((?<![0-9])[-+]|)([0-9]+)(?:([.,p])([0-9]+))?([eE][-+][0-9]{1,3})?")
_LAST_PAIR = re.compile(r"((?:.*[^0-9.,])?[0-9]+)[-_]([0-9]{1,9})([^0-9]*)")
_DATE = re.compile(r"(?<![0-9])([0-9]{1,2})([-_. ])([0-9]{1,2})\2([0-9]{4}|[0-9]{2})(?![0-9])")
_COMPACT_DATE = re.compile(r"(?<![0-9])([0-3][0-9])()([0-3][0-9])((?:19|20)[0-9]{2})(?![0-9])")

Keys = list[tuple[Decimal, ...]]
"""One reading of the names: the numbers in each, most significant first."""


class UnclearOrder(Exception):
    """The message names two of the names, and why neither is known to come first."""


def series(name: str) -> str:
    """What the names of one series share: `t_#` for `t_-0.5` and `T_2`."""
    return re.sub("-+#", "#", _NUMBER.sub("#", name)).casefold()


def order(names: Sequence[str]) -> list[int]:
    """The indices of the names of one series, first to last. Every plausible reading of them must agree."""
    if len(names) < 2:
        return list(range(len(names)))
    dashed = any(re.search("--[0-9]", name) for name in names)  # then the first dash only parts a number from a word
    spelt = [re.sub("-(-?[0-9])", r"_\1", name) for name in names] if dashed else names
    readings = [keys for dated in _datings(spelt) for keys in _readings(dated)]
    distinct = [keys for keys in readings if len(set(keys)) == len(keys)]
    if not distinct:
        one, other = next(pair for pair in pairwise(_ranks(readings[0])) if len({readings[0][at] for at in pair}) == 1)
        raise UnclearOrder(f"{names[one]} and {names[other]} have the same number")
    distinct = [keys for keys in distinct if _is_steady(keys)] or [*distinct, *_rivals(distinct[0])]
    first, *others = map(_ranks, distinct)
    for ranks in others:
        for one, other in zip(first, ranks, strict=True):
            if one != other:
                raise UnclearOrder(f"either of {names[one]} and {names[other]} may come first")
    return first


def _ranks(keys: Keys) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__)


def _varying(keys: Keys) -> list[tuple[Decimal, ...]]:
    return [column for column in zip(*keys, strict=False) if len(set(column)) > 1]


def _is_steady(keys: Keys) -> bool:
    """Whether the first number that changes goes up in three or more even steps."""
    values = sorted(_varying(keys)[0])
    return len(values) > 2 and len({after - before for before, after in pairwise(values)}) == 1


def _datings(names: Sequence[str]) -> list[Sequence[str]]:
    """The names with the year put first, in each way that makes real dates of them all."""
    for pattern in (_DATE, _COMPACT_DATE):
        dates = [date for name in names if (date := pattern.search(name))]
        if len(dates) < len(names):
            continue
        found: list[Sequence[str]] = [
            [
                f"{date.string[: date.start()]}{date[4]}_{date[month]}_{date[day]}{date.string[date.end() :]}"
                for date in dates
            ]
            for day, month in ((1, 3), (3, 1))
            if all(1 <= int(date[day]) <= 31 and 1 <= int(date[month]) <= 12 for date in dates)
        ]
        if found:
            return found if len(dates[0][4]) == 4 else [names, *found]
    return [_with_points(names)]


def _readings(names: Sequence[str]) -> list[Keys]:
    """Each way to take the numbers, column by column. At least one is given."""
    readings: list[Keys] = [[() for _ in names]]
    for column in zip(*(_NUMBER.finditer(name) for name in names), strict=False):
        ways = list({tuple(way): way for way in _column_readings(column)}.values())
        readings = [[a + b for a, b in zip(keys, way, strict=True)] for keys in readings[:16] for way in ways]
    return readings


def _column_readings(numbers: Sequence[re.Match[str]]) -> Iterator[Keys]:
    kinds = ("decimal",) if any(number[5] for number in numbers) else _kinds([number[4] or "" for number in numbers])
    for signed in _signings(numbers):
        pairs = [(-1 if signed and number[1] == "-" else 1, number) for number in numbers]
        if "decimal" in kinds:
            yield [(sign * Decimal(f"{number[2]}.{number[4] or 0}{number[5] or ''}"),) for sign, number in pairs]
        if "counter" in kinds:
            yield [(sign * Decimal(number[2]), sign * Decimal(number[4] or -1)) for sign, number in pairs]


def _kinds(tails: Sequence[str]) -> tuple[str, ...]:
    """What the digits after a point may be: 1.9 and 1.10 end in counters, 0.1 and 0.05 in decimals, and 1.5 and 1.25
    in either. Tails of one length give the same order both ways."""
    lengths = {len(tail) for tail in tails if tail}
    padded = {len(tail) for tail in tails if len(tail) > 1 and tail[0] == "0"}
    if len(lengths) < 2 or max(lengths) > 9 or not padded <= {min(lengths)}:
        return ("decimal",)
    return ("counter",) if any(len(tail) > 1 and tail[-1] == "0" for tail in tails) else ("decimal", "counter")


def _with_points(names: Sequence[str]) -> Sequence[str]:
    """Spells 0_1 and 0_05 as the decimals that they must be."""
    pairs = [pair for name in names if (pair := _LAST_PAIR.fullmatch(name))]
    if len(pairs) < len(names) or len({len(pair[2]) for pair in pairs}) < 2:
        return names
    is_decimal = _kinds([pair[2] for pair in pairs]) == ("decimal",) and not any(
        len(pair[2]) > 1 and pair[2][-1] == "0" for pair in pairs
    )
    return [f"{pair[1]}.{pair[2]}{pair[3]}" for pair in pairs] if is_decimal else names


def _signings(numbers: Sequence[re.Match[str]]) -> tuple[bool, ...]:
    """Whether a dash before these numbers is a minus sign. If all have one, it usually only parts them from a word."""
    if any(number[1] != "-" for number in numbers):
        return (True,)
    stands_apart = numbers[0].string[: numbers[0].start()][-1:] in ("", "_", "=", " ", "-")
    has_zero = any(not (number[2] + (number[4] or "")).strip("0") for number in numbers)
    return (False, True) if stands_apart and not has_zero else (False,)


def _rivals(keys: Keys) -> Iterator[Keys]:
    """Other orders that the numbers suggest: that of a counter late in the names, or of one that has wrapped round."""
    leading, *later = _varying(keys)
    ranks = _ranks(keys)
    for column in later:
        is_counter = len(set(column)) == len(column) == max(column) - min(column) + 1
        falls = sum(column[after] < column[before] for before, after in pairwise(ranks))
        if is_counter and (falls > 1 or len(set(leading)) == len(leading)):  # seconds fall once, as a minute ends
            yield [(value,) for value in column]
    top = max(leading)
    if (
        not later
        and top in (999, 9999, 99999)
        and min(leading) in (0, 1)
        and all(abs(2 * v - top) > top / 2 for v in leading)
    ):
        yield [(value + top * (2 * value < top) + 1,) for value in leading]
