"""The errors that a user can cause. Each message is one line that names the cause."""

import operator
from typing import Any


class LfpError(Exception):
    """The base of every error that lfpcodec raises on purpose."""


class SettingsError(LfpError):
    """An option is out of range, or conflicts with another."""


class InputError(LfpError):
    """A source video is missing, damaged or unsupported."""


class DamagedInputError(InputError):
    """A source is truncated or damaged, and salvage would keep its whole frames."""


class OutputError(LfpError):
    """An output can't be written."""


class StreamError(LfpError):
    """A coded stream is foreign, truncated or damaged."""


class ModelError(LfpError):
    """A model or predictor is missing or invalid, or this platform computes it wrongly."""


class WorkerError(LfpError):
    """A worker process or a cluster has failed, or can't be reached."""


def whole_number(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Checks an option, which may be one of numpy's integers."""
    try:
        number = operator.index(None if isinstance(value, bool) else value)  # type: ignore[arg-type]
    except TypeError:
        raise SettingsError(f"{name} must be a whole number, not {value!r}") from None
    if number < low or (high is not None and number > high):
        allowed = f"at least {low}" if high is None else f"from {low} to {high}"
        raise SettingsError(f"{name} must be {allowed}, not {number}")
    return number


def switch(name: str, value: Any) -> bool:
    """Checks an option that is on or off. Text is refused, since "no" would count as true."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise SettingsError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_kind(name: str, value: object, kind: Any, what: str) -> None:
    """Checks an argument's type. `what` describes `kind`."""
    if not isinstance(value, kind):
        raise SettingsError(f"{name} must be {what}, not {type(value).__name__}")
