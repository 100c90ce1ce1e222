"""What reports call files."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path


def visible(text: str) -> str:
    """Replaces control characters, and bytes of a file's name that aren't text."""
    return "".join(character if character.isprintable() else "\N{REPLACEMENT CHARACTER}" for character in text)


def distinct_names(paths: Iterable[Path]) -> list[str]:
    """Each path's stem, or as much more of the path as sets it apart."""
    choices = []
    for path in paths:
        parts = Path(os.path.abspath(path)).parts  # noqa: PTH100 - links keep their own names
        tails = [str(Path(*parts[start:])) for start in reversed(range(len(parts)))]
        choices.append([visible(name) for name in (tails if path.is_dir() else [path.stem, *tails])])
    uses = Counter(name for names in choices for name in set(names))
    return [
        next((name for name in names if uses[name] == 1), f"{names[0]} ({number})")
        for number, names in enumerate(choices, 1)
    ]
