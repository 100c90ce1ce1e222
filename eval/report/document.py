"""What a report is made of. Every string is plain text, which each writer escapes for its own format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import matplotlib.figure

MISSING = "\N{EN DASH}"


@dataclass
class Table:
    """The first `labels` columns are text, and the others figures. A `folded` table is detail, shown on request."""

    caption: str
    columns: Sequence[str]
    rows: list[list[str]] = field(default_factory=list)
    labels: int = 1
    folded: bool = False
    has_total: bool = False
    notes: list[str] = field(default_factory=list)

    def footnote(self, reason: str) -> str:
        """Gives a cell that refers to a reason under the table."""
        if reason not in self.notes:
            self.notes.append(reason)
        return f"note {self.notes.index(reason) + 1}"


@dataclass(frozen=True)
class Plot:
    """`name` is its file's stem."""

    name: str
    caption: str
    figure: "matplotlib.figure.Figure"


@dataclass(frozen=True)
class Gallery:
    """Rows of PNG files in base 64, by their titles."""

    caption: str
    rows: dict[str, dict[str, str]]
    folded: bool = False


Block = str | Table | Plot | Gallery


@dataclass(frozen=True)
class Document:
    title: str
    sections: dict[str, list[Block]]

    @property
    def plots(self) -> list[Plot]:
        return [block for blocks in self.sections.values() for block in blocks if isinstance(block, Plot)]


def cell(value: float | None, form: str, unit: str = "") -> str:
    return MISSING if value is None else f"{value:{form}}{unit}"


def mean_cell(values: Iterable[float | None], form: str, unit: str = "") -> str:
    """The mean of the clips' figures. It says so if some clips have none."""
    given = list(values)
    known = [value for value in given if value is not None]
    if not known:
        return MISSING
    part = f" ({len(known)} of {len(given)})" if len(known) < len(given) else ""
    return cell(sum(known) / len(known), form, unit) + part


def facts_table(caption: str, heading: str, facts: dict[str, str]) -> Table:
    return Table(caption, [heading, "Value"], [list(pair) for pair in facts.items()], labels=2)


def megabytes(size: float | None) -> str:
    return cell(size and size / 1e6, ",.0f")


def cost_table(caption: str, predictors: dict[str, dict[str, float]]) -> Table:
    """Takes each predictor's figures from `measure_cost`."""
    table = Table(caption, ["Predictor", "Parameters", "Multiply-adds a pixel", "Frames a second", "Peak memory, MB"])
    for name, figures in predictors.items():
        counts = (cell(figures[key], ",.0f") for key in ("parameters", "multiply_adds_per_pixel"))
        speed = cell(figures["frames_per_second"], ",.1f")
        table.rows.append([name, *counts, speed, megabytes(figures.get("peak_memory"))])
    return table
