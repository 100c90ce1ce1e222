"""The ablation's settings each switch something off, and give streams that decode."""

import io
from dataclasses import replace

import numpy as np
import pytest
from footage import panning, write_grey
from support import SAMPLE

import lfpcodec
from lfpcodec.eval import ablation


@pytest.fixture(scope="module")
def frames():
    with lfpcodec.open_video(SAMPLE) as reader:
        luma = [frame.planes[0][32:96, 48:120] for frame in reader][:7]
    video = lfpcodec.VideoFormat.of(72, 64, "gray", 25)
    return [lfpcodec.Frame((plane.copy(),), video) for plane in luma]


def test_each_row_changes_the_coding_and_decodes(frames, tmp_path):
    payloads = set()
    for name, settings in {"nothing": ablation.WHOLE, **ablation.ablations(tmp_path)}.items():
        file, packets = io.BytesIO(), []
        lfpcodec.encode(frames, file, replace(settings, qp=16), threads=1, on_packet=packets.append)
        payload = tuple(packet.coded.payload for packet in packets)
        assert payload not in payloads, name
        payloads.add(payload)
        with lfpcodec.StreamReader(
            io.BytesIO(file.getvalue()), models=[settings.tools] if settings.tools else []
        ) as reader:
            decoded = list(reader)
        shown = sorted((packet.frame for packet in packets), key=lambda frame: frame.index)
        assert np.array_equal([frame.planes for frame in decoded], [frame.planes for frame in shown])


def test_the_table_has_a_saving_for_each_tool(tmp_path, capsys):
    ablation.main([str(write_grey(tmp_path / "in.y4m", panning(3)))])
    rows = (line.strip("|% ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:])
    savings = {name: float(saving) for name, saving in rows}
    assert list(savings) == list(ablation.ablations(tmp_path))
    assert savings["Trained entropy models"] > 5
