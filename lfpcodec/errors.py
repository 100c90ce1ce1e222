"""The errors that a user can cause. Each message is one line that names the cause."""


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
