"""`--device cuda`: on a GPU if there is one, and otherwise with torch's CPU device standing in for it."""

import io
import json
import pickle
import sys

import pytest
import torch
from support import assert_same, make_frames, read_stream, shown, y4m_bytes

import lfpcodec
from lfpcodec import EncoderSettings, SettingsError, VideoFormat
from lfpcodec.decoder.models import Recipe
from lfpcodec.eval.benchmarks.costs import measure_cost
from lfpcodec.eval.clips import InputOptions, load_clip
from lfpcodec.inference import device, executor
from lfpcodec.inference.twin import Twin

VIDEO = VideoFormat.of(24, 16, "yuv420p", 25)


@pytest.fixture
def in_torch(monkeypatch):
    """Gives a function that calls another, and checks that torch ran all the networks that it used."""
    if not torch.cuda.is_available():
        for module in (device, executor):
            monkeypatch.setattr(module, "cuda_device", lambda: torch.device("cpu"))

    def run(function, *arguments, **options):
        runners, exact = [], executor.Executor._run

        def noting(self, inputs):
            runners.extend(type(stage.run) for stage in self._stages)
            return exact(self, inputs)

        with monkeypatch.context() as patch:
            patch.setattr(executor.Executor, "_run", noting)
            result = function(*arguments, **options)
        assert set(runners) == {Twin}
        return result

    return run


@pytest.mark.parametrize("predictor", ["flow", "crnn"])
def test_commands_write_the_same_files(predictor, cli, here, in_torch):
    (here / "in.y4m").write_bytes(y4m_bytes())
    cli("encode", "in.y4m", "cpu.lfp", "--predictor", predictor, "--recon", "cpu.y4m")
    in_torch(cli, "encode", "in.y4m", "cuda.lfp", "--predictor", predictor, "--device", "cuda", "--threads", 2)
    in_torch(cli, "decode", "cpu.lfp", "cuda.y4m", "--device", "cuda", "--threads", 2)
    for suffix in ("lfp", "y4m"):
        assert (here / f"cuda.{suffix}").read_bytes() == (here / f"cpu.{suffix}").read_bytes()


def test_the_api_takes_a_device(in_torch):
    file, packets = io.BytesIO(), []

    def write():
        with lfpcodec.create_stream(file, VIDEO, device="cuda", on_packet=packets.append) as writer:
            for frame in make_frames(VIDEO):
                writer.write(frame)

    def read():
        decoder = lfpcodec.Decoder(lfpcodec.Encoder(VIDEO, device="cuda").header, device="cuda")
        return [frame for packet in packets for frame in decoder.decode(packet.data)]

    in_torch(write)
    assert_same(in_torch(read), shown(packets))
    assert_same(read_stream(file.getvalue()), shown(packets))


def test_workers_get_the_device(in_torch):
    encoder = lfpcodec.Encoder(VIDEO, device="cuda")
    recipe = pickle.loads(pickle.dumps(Recipe.of(encoder._header, encoder._toolkit, 1)))
    assert in_torch(recipe.toolkit).predictor.model.device == "cuda"


def test_eval_measures_the_same(cli, here, in_torch):
    (here / "in.y4m").write_bytes(y4m_bytes())
    words = ["eval", "in.y4m", "--predictors", "flow", "--rows", "prediction,low-delay", "--qp", 30]
    words += ["--anchors", "none", "--jobs", 1]
    cli(*words, "--out", "cpu", "--cache", "first")
    in_torch(cli, *words, "--out", "cuda", "--cache", "second", "--device", "cuda")
    assert (here / "cuda/frames.csv").read_bytes() == (here / "cpu/frames.csv").read_bytes()
    assert "GPU" in json.loads((here / "cuda/results.json").read_text())["provenance"]["Hardware"]
    clip = load_clip("in", here / "in.y4m", InputOptions())
    assert in_torch(measure_cost, clip, "flow", 1, "cuda").figures["multiply_adds_per_pixel"] > 0


@pytest.mark.parametrize("command", ["encode in.y4m out.lfp --lossless", "decode in.lfp out.y4m", "eval in.y4m"])
def test_a_missing_gpu_or_torch_is_named(command, cli, refused, here, monkeypatch):
    (here / "in.y4m").write_bytes(y4m_bytes())
    cli("encode", "in.y4m", "in.lfp", "--frames", 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "no CUDA device" in refused(*command.split(), "--device", "cuda")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "needs torch" in refused(*command.split(), "--device", "cuda")


def test_an_unknown_device_is_refused():
    with pytest.raises(SettingsError, match="cpu or cuda"):
        lfpcodec.Encoder(VIDEO, EncoderSettings(), device="tpu")
