"""Tables as aligned text and as CSV, and documents as Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence

from rich.cells import cell_len

from lfpcodec.eval.names import visible
from lfpcodec.eval.report.document import Document, Plot, Table
from lfpcodec.text import CSV_MARK, csv_lines


def as_text(table: Table) -> str:
    """For a terminal. Nothing in it is markup or a control character."""
    rows = [[visible(text) for text in row] for row in (table.columns, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        cells = (
            text + gap if n < table.labels else gap + text for n, (text, gap) in enumerate(zip(row, gaps, strict=True))
        )
        return "  ".join(cells).rstrip()

    return "\n".join([visible(table.caption), *map(line, rows), *map(visible, _notes(table))])


def _notes(table: Table) -> list[str]:
    return [f"Note {number}: {note}." for number, note in enumerate(table.notes, 1)]


def as_csv(records: Sequence[Mapping[str, object]], columns: Sequence[str]) -> bytes:
    def shown(value: object) -> object:
        return visible(value) if isinstance(value, str) else value

    return CSV_MARK + csv_lines([columns, *([shown(record.get(name)) for name in columns] for record in records)])


def as_markdown(document: Document) -> str:
    """The main tables, and links to the plots. Folded tables and pictures are for the HTML alone."""
    return "\n\n".join(_paragraphs(document)) + "\n"


def _paragraphs(document: Document) -> Iterator[str]:
    yield f"# {_escaped(document.title)}"
    for title, blocks in document.sections.items():
        parts = []
        for block in blocks:
            if isinstance(block, str):
                parts.append(_escaped(block))
            elif isinstance(block, Plot):
                parts.append(f"![{_escaped(block.caption)}](figures/{block.name}.svg)")
            elif isinstance(block, Table) and not block.folded:
                parts.append(markdown_table(block))
        yield from (f"## {_escaped(title)}", *parts)


def markdown_table(table: Table) -> str:
    header, *rows = ([_escaped(text) for text in row] for row in (table.columns, *table.rows))
    rule = ["---" if number < table.labels else "---:" for number in range(len(header))]
    grid = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return "\n\n".join([f"**{_escaped(table.caption)}**", grid, *map(_escaped, _notes(table))])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", visible(text))
