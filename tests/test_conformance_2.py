"""Format 2's committed streams decode to their checksums, and between them use its own tools."""

from collections import defaultdict

import pytest
from conformance import check

import lfpcodec
from lfpcodec.bitstream.header import HASH_DIGITS
from lfpcodec.coding.lossless.syntax import Syntax
from lfpcodec.decoder.lossless.frames import LosslessLoop, Scan
from lfpcodec.inference.store import shipped_model, shipped_names

EXPECTED = check.expected("format2")


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stream_decodes_to_its_checksum(name):
    assert lfpcodec.info(check.FOLDER / f"{name}.lfp").header.version == 2
    assert check.summarise(check.decode(name)) == EXPECTED[name]


@pytest.mark.parametrize("name", shipped_names())
def test_every_shipped_model_is_used_in_some_format(name):
    headers = [lfpcodec.info(check.FOLDER / f"{stream}.lfp").header for stream in check.expected()]
    digest = shipped_model(name).digest[:HASH_DIGITS]
    assert any(digest in (header.predictor_model, *header.shared_models) for header in headers)


def test_every_lossless_tool_is_used(monkeypatch):
    seen, numbers, code_scan = defaultdict(set), Syntax.numbers, LosslessLoop._code_scan

    def note(name, result, values):
        seen[name].update(values)
        return result

    monkeypatch.setattr(Syntax, "numbers", lambda *given: note(given[2], read := numbers(*given), read.tolist()))
    monkeypatch.setattr(LosslessLoop, "_code_scan", lambda *given: note("scan", read := code_scan(*given), [read]))
    for name in EXPECTED:
        check.decode(name)
    assert seen["scan"] == set(Scan) and max(seen["reference"]) > 1 and seen["level mode"] >= {0, 1}
    assert seen["coarse"] == seen["stays"] == seen["stored"] == seen["changed"] == seen["length falls"] == {0, 1}
