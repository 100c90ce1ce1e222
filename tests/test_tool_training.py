"""Training the lossy coder's tools in the closed loop."""

import numpy as np
import pytest
from scipy import ndimage

from lfpcodec import Frame, VideoFormat, create_video
from lfpcodec.coding.entropy.range_coder import RangeWriter
from lfpcodec.coding.entropy.symbol_model import SymbolModel
from lfpcodec.coding.syntax_models import SHAPES
from lfpcodec.inference.model import Model
from lfpcodec.inference.store import shipped_model

pytest.importorskip("torch")


def test_a_trained_symbol_model_reaches_the_entropy_in_integers():
    from lfpcodec.training.trainers.symbols import train_symbols

    random = np.random.default_rng(0)
    features = random.integers(0, 8, (20_000, SHAPES["share"][0]), np.uint8)
    symbols = (features[:, 0] > 3) + random.integers(2, size=20_000, dtype=np.int32)
    network = train_symbols("share", {}, features, symbols, 150, lambda _: None)
    tables, writer = network.tables("share", 1024, 6), RangeWriter()
    SymbolModel("share", *SHAPES["share"], tables, None).code(writer, features, symbols)
    assert writer.bits / len(symbols) == pytest.approx(1, abs=0.03)
    network.start_from("share", tables)
    network.free.data.zero_()
    assert all(np.array_equal(table, tables[name]) for name, table in network.tables("share", 1024, 6).items())


def test_a_round_writes_models_of_the_shipped_shapes(cli, here):
    (here / "data").mkdir()
    video = VideoFormat.of(200, 136, "gray", 25)
    texture = ndimage.gaussian_filter(np.random.default_rng(0).uniform(0, 255, (136, 220)), 1).astype(np.uint8)
    with create_video(here / "data" / "pan.y4m", video) as writer:
        for index in range(9):
            writer.write(Frame((texture[:, index : index + 200].copy(),), video, index))
    cli("train-tools", "data", "--out", "models", "--clips", 4, "--steps", 10)
    for name in ("syntax", "filter", "flow"):
        trained, shipped = Model.load(here / "models" / f"{name}.lfpm"), shipped_model(name)
        assert trained.digest != shipped.digest
        assert (trained.networks.keys(), trained.tables.keys()) == (shipped.networks.keys(), shipped.tables.keys())


def test_a_folder_with_nothing_large_enough_is_refused(refused, here):
    (here / "data").mkdir()
    (here / "data" / "pan.y4m").write_bytes(b"YUV4MPEG2 W8 H8 F25:1 Cmono\nFRAME\n" + bytes(64))
    (here / "data" / "._pan.y4m").write_text("macOS's notes")
    assert "192x128" in refused("train-tools", "data", "--out", "data")
