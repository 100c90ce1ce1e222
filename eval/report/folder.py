"""The folder that a report is written into, and the rule for replacing an earlier one."""

import base64
import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from lfpcodec.errors import OutputError
from lfpcodec.eval.report.document import Document
from lfpcodec.eval.report.text import as_markdown
from lfpcodec.files import check_replaceable, create_output, writing


class ReportFolder:
    """It gets report.html, report.md, figures/, the JSON `index`, and the `others`. It never replaces `inputs`."""

    def __init__(self, path: Path, index: str, others: Sequence[str], inputs: Sequence[Path] = ()) -> None:
        self.path, self._index, self._inputs = path, index, inputs
        self._names = ["report.html", "report.md", index, *others]
        self._keys: Collection[str] = ()
        self._old_figures: list[Path] = []
        self._overwrite = False

    def check(self, keys: Collection[str], overwrite: bool) -> None:
        """Call it before the work, with the keys of the measurements to come. It refuses to lose any others."""
        try:
            earlier = json.loads((self.path / self._index).read_bytes())
            lost = set(earlier["keys"]) - set(keys)
            self._old_figures = [self.path / "figures" / Path(name).name for name in earlier["figures"]]
        except (OSError, ValueError, LookupError, TypeError):
            lost = None
        if lost and not overwrite:
            raise OutputError(f"{self.path} holds results that this run would lose; use another folder, or --force")
        self._keys, self._overwrite = keys, overwrite
        check_replaceable([self.path / name for name in self._names], overwrite or lost is not None, self._inputs)
        with writing(self.path):
            (self.path / "figures").mkdir(parents=True, exist_ok=True)

    def write(self, document: Document, facts: Mapping[str, Any], others: Mapping[str, bytes], pdf: bool) -> None:
        from lfpcodec.eval.report.plots import render

        figures = {
            f"{plot.name}.{kind}": render(plot.figure, kind)
            for plot in document.plots
            for kind in ("svg", "pdf")[: 1 + pdf]
        }
        paths = [self.path / "figures" / name for name in figures]
        check_replaceable(set(paths) - set(self._old_figures), self._overwrite, self._inputs)
        index = {**facts, "figures": list(figures), "keys": sorted(self._keys)}
        files = {
            self._index: json.dumps(index, indent=1, allow_nan=False).encode(),
            **{f"figures/{name}": data for name, data in figures.items()},
            **others,
            "report.md": as_markdown(document).encode(),
            "report.html": _as_html(document, figures).encode(),
        }
        for name, data in files.items():
            with create_output(self.path / name, overwrite=True) as file:
                file.write(data)
        for stale in set(self._old_figures) - set(paths):
            with writing(stale):
                stale.unlink(missing_ok=True)


def _as_html(document: Document, figures: Mapping[str, bytes]) -> str:
    import jinja2

    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    images = {plot.name: base64.b64encode(figures[f"{plot.name}.svg"]).decode() for plot in document.plots}
    return str(template.render(document=document, images=images))
