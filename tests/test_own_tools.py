"""Coding with a folder of one's own tools, and decoding elsewhere."""

import shutil

import pytest
from support import y4m_bytes

import lfpcodec
from lfpcodec.eval.settings import EvalSettings
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model
from lfpcodec.training.trainers.tools import keep_earlier


def write_tools(folder, number):
    """Models as `train-tools` would leave them after a round. Returns the starts of their hashes."""
    digests = []
    for name in (*lfpcodec.EncoderSettings().models, "flow"):
        old = shipped_model(name)
        model = Model.build(networks=old.networks, tables=old.tables, metadata=old.metadata | {"round": number})
        model.save(folder / f"{name}.lfpm")
        digests.append(model.digest[:8])
    return digests


def test_a_stream_decodes_with_its_tools_even_after_another_round(cli, refused, here):
    (here / "in.y4m").write_bytes(y4m_bytes())
    (tools := here / "tools").mkdir()
    digests = write_tools(tools, 1)
    cli("encode", "in.y4m", "s.lfp", "--tools", "tools", "--no-embed", "--recon", "recon.y4m")
    header = lfpcodec.info("s.lfp").header
    assert [*header.shared_models, header.predictor_model] == digests
    assert "--model" in refused("decode", "s.lfp", "out.y4m")
    assert "is an input" in refused("encode", "in.y4m", "tools/flow.lfpm", "--tools", "tools", "--no-embed", "--force")

    keep_earlier(tools)
    write_tools(tools, 2)
    (tools / "._flow.lfpm").write_text("macOS's notes")
    cli("decode", "s.lfp", "out.y4m", "--model", shutil.move(tools, "elsewhere"))
    assert (here / "out.y4m").read_bytes() == (here / "recon.y4m").read_bytes()


def test_tools_are_never_left_out_or_passed_over_silently(refused, here):
    (here / "in.y4m").write_bytes(y4m_bytes())
    assert "add --no-embed" in refused("encode", "in.y4m", "s.lfp", "--tools", ".")
    assert "no folder with a model" in refused("encode", "in.y4m", "s.lfp", "--tools", "absent", "--no-embed")
    with pytest.raises(lfpcodec.SettingsError, match="shipped tools"):
        EvalSettings(encoder=lfpcodec.EncoderSettings(tools=".", embed=False))
