"""The paper's networks, the recipes and `lfpcodec train`."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from footage import panning, run, write_footage, write_grey
from support import pyav_frames

from lfpcodec.errors import InputError, LfpError
from lfpcodec.inference.model import Model
from lfpcodec.inference.reference import run_reference
from lfpcodec.training.architectures import Clstm, Crnn, Fcnn
from lfpcodec.training.data.batches import SequencePool
from lfpcodec.training.data.clips import Clip, is_held_out, load_clips, resize, split
from lfpcodec.training.data.sequences import moving_sequence, normalise
from lfpcodec.training.frame_network import Unrolled
from lfpcodec.training.layers import Conv
from lfpcodec.training.packaging import package
from lfpcodec.training.quantisation.quantised import Quantised
from lfpcodec.training.quantisation.weight_rounding import round_together
from lfpcodec.training.recipes import RECIPES, TrainingSettings
from lfpcodec.training.rounding import Format
from lfpcodec.training.run import train
from lfpcodec.training.trainers.frame_trainer import FrameTrainer
from lfpcodec.training.trainers.losses import LOSSES
from lfpcodec.training.trainers.schedule import Progress, rate_factor
from lfpcodec.training.weights import load_tensors

CPU = torch.device("cpu")
TINY = {"channels": 8, "blocks": 1, "batch": 2, "patch": 12}


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def settings(tmp_path):
    data = write_footage(tmp_path / "data", frames=100)
    return TrainingSettings(
        "crnn", data, tmp_path / "model.lfpm", steps=4, tuning=0.5, cache=tmp_path / "cache", **TINY
    )


def command(settings, *more):
    options = [f"--{name}={value}" for name, value in {**TINY, "cache": settings.cache, "out": settings.out}.items()]
    return ["train", "crnn", str(settings.data), *options, *more]


def log_of(settings):
    return [json.loads(line) for line in settings.beside(".log.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("architecture", "count"), [(Crnn, 702_849), (Clstm, 1_037_121), (Fcnn, 38_376_193)])
def test_parameter_counts_are_the_papers(architecture, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in architecture().parameters()) == count


@pytest.mark.parametrize("architecture", [Crnn, Fcnn, Clstm])
def test_integer_networks_follow_their_modules_over_time(architecture):
    torch.manual_seed(0)
    network = architecture(8, 1)
    torch.nn.init.normal_(network.output.weight, std=0.1)
    luma = panning(network.history + 5, 9, 10)
    frames, unrolled = normalise(luma)[None], Unrolled(network)
    with torch.no_grad():
        exact, _ = unrolled(frames, network.initial_state(frames))
        unrolled.calibrate([frames])
        rounded, _ = unrolled(frames, network.initial_state(frames))
    executor = package("test", unrolled, {}).executor("frame")
    state = [np.full((1, 9, 10, v.channels), v.zero_point, v.dtype) for v in executor.network.inputs[1:]]
    for first in range(6):
        window = luma[first : first + network.history].transpose(1, 2, 0)[None]
        expected = run_reference(executor.network, window, *state)
        codes, *state = results = executor(window, *state)
        assert all(np.array_equal(*pair) for pair in zip(results, expected, strict=True))
    levels = codes[0, :, :, 0] - 128.0
    assert np.array_equal(levels, 128 * rounded[0, 0].numpy())
    assert np.abs(levels - 128 * exact[0, 0].numpy()).mean() < 1.5 < levels.std()


@pytest.mark.parametrize(
    ("architecture", "recipe", "loss", "frames"),
    [
        ("crnn", "stateful", "mse", 8),
        ("clstm", "stateless", "l1", 64),
        ("fcnn", "fcnn", "mse", 64),
        ("clstm-stateless", None, "rate", 64),
    ],
)
def test_every_recipe_makes_a_model_that_predicts(settings, architecture, recipe, loss, frames):
    model = train(replace(settings, architecture=architecture, recipe=recipe, loss=loss))
    assert (model.metadata["step"], model.metadata["frames"]) == (4, frames)
    assert model.metadata["predicts_change"] is (recipe is None)
    assert [entry["phase"] for entry in log_of(settings)] == ["float", "integer"]
    clip = write_grey(settings.out.with_name("in.y4m"), panning(3))
    assert "luma PSNR" in run("predict", clip, clip.with_name("out.y4m"), "--predictor", settings.out)


def test_stateful_training_keeps_less_for_backpropagation(settings):
    kept = []
    for recipe in ("stateful", "stateless"):
        train(replace(settings, recipe=recipe, force=True))
        kept.append(log_of(settings)[0]["peak_memory"])
    assert 0 < 2 * kept[0] < kept[1]


def test_the_fast_recipe_learns_to_beat_copying(settings):
    train(replace(settings, steps=250, tuning=0.1, batch=6, channels=16, rate=0.01))
    last = log_of(settings)[-1]
    assert last["phase"] == "integer"
    assert last["validation"]["predicted"] > last["validation"]["copied"] + 1


def test_small_weights_beside_a_large_one_survive_rounding():
    torch.manual_seed(0)
    layer, inputs = Conv(8, 4), torch.randn(64, 1, 6, 6) / 4 + torch.randn(64, 8, 6, 6) / 100
    with torch.no_grad():
        layer.weight.uniform_(0, 0.007)[:, 0, 1, 1] = 0.9
        quantised, wanted = Quantised(layer, [Format(7)], [Format(6)]), layer(inputs)
        quantised.calibrate([(inputs,)])
        nearest = (quantised(inputs) - wanted).std()
        round_together(quantised, [(inputs,)])
        assert (quantised(inputs) - wanted).std() < nearest / 3


def test_a_seed_fixes_the_model(settings):
    weights = [train(replace(settings, seed=seed, force=True)).networks["frame"].layers[2].weight for seed in (1, 1, 2)]
    assert np.array_equal(weights[0], weights[1])
    assert not np.array_equal(weights[0], weights[2])


def test_init_takes_its_size_and_weights_from_the_model(settings):
    train(settings)
    tuned = replace(settings, out=settings.out.with_name("tuned.lfpm"), init=str(settings.out), seed=5, rate=1e-9)
    train(replace(tuned, channels=None, blocks=None))
    before, after = (load_tensors(each.beside(".safetensors"))[0] for each in (settings, tuned))
    torch.testing.assert_close(after, before)
    with pytest.raises(LfpError, match="another architecture"):
        train(replace(tuned, architecture="fcnn", force=True))
    with pytest.raises(LfpError, match="is an input"):
        train(replace(tuned, out=settings.out, force=True))


def test_a_killed_run_resumes(settings):
    arguments = command(settings, "--checkpoint-seconds=0")
    program = [sys.executable, "-c", "from lfpcodec.cli.main import main; main()"]
    log = settings.beside(".log.jsonl")
    with subprocess.Popen(
        [*program, *arguments, "--steps=100000"], cwd=settings.data, stderr=subprocess.DEVNULL
    ) as job:
        while job.poll() is None and not (log.exists() and log.read_text().count("\n") >= 3):
            time.sleep(0.02)
        job.kill()
    step = load_tensors(settings.beside(".checkpoint"))[1]["progress"]["step"]
    assert step >= 3
    assert "--resume" in run(*arguments, status=1)
    assert "seed is 0" in run(*arguments, "--resume", "--seed=1", status=1)
    logged = len(log_of(settings))
    run(*arguments, "--resume", f"--steps={2 * step}")
    assert log_of(settings)[logged]["step"] == step + 1
    assert Model.load(settings.out).metadata["step"] == 2 * step
    assert not settings.beside(".checkpoint").exists()


def test_a_snapshot_restores_the_optimisers_and_the_rounding():
    recipe, clips = replace(RECIPES["fast"], batch=2, size=8), [Clip("a", panning())]
    first, second = (FrameTrainer(Crnn(4, 1), recipe, clips, [0], CPU) for _ in range(2))
    first.start_rounding()
    first.update(1)
    second.restore(first.snapshot())
    assert second.quantised[0].formats == first.quantised[0].formats != []
    torch.testing.assert_close(second.snapshot(), first.snapshot())
    assert len(first.snapshot()) > 10


def test_two_processes_train_one_model(settings):
    script = settings.out.with_name("worker.py")
    script.write_text(
        "import os, torch\n"
        "from lfpcodec.cli.main import app\n"
        "from lfpcodec.training.trainers.trainer import Trainer\n"
        "update = Trainer.update\n"
        "def spy(self, factor):\n"
        "    result = update(self, factor)\n"
        "    weights = torch.nn.utils.parameters_to_vector(p.contiguous() for p in self.network.parameters())\n"
        "    torch.save((weights, self._pool._sequences[0][0]), 'rank' + os.environ['RANK'])\n"
        "    return result\n"
        "Trainer.update = spy\n"
        "app()\n"
    )
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    arguments = command(settings, "--recipe=stateful", "--steps=6", "--tuning=0.5")
    subprocess.run(
        [sys.executable, *launch, "--local-addr=127.0.0.1", script, *arguments],
        cwd=script.parent,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        check=True,
        timeout=300,
    )
    assert Model.load(settings.out).metadata["frames"] == 6 * 2 * 2
    first, second = (torch.load(script.with_name(f"rank{rank}")) for rank in range(2))
    assert torch.equal(first[0], second[0])
    assert not torch.equal(first[1], second[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": "previous"}, "isn't a torch module"),
        ({"architecture": "unknown"}, "isn't installed"),
        ({"minutes": float("nan")}, "above 0"),
        ({"channels": 6}, "multiple of 4"),
        ({"channels": 1024}, "from 1 to 512"),
        ({"blocks": 90}, "256 layers"),
        ({"recipe": "stateful", "patch": None}, "97 frames of 184x184"),
        ({"resume": True}, "to resume from"),
        ({"init": "missing.lfpm"}, "no such file"),
        ({"recipe": "flow"}, "can't train crnn"),
        ({"architecture": "flow", "recipe": "fast"}, "can't train flow"),
        ({"architecture": "flow"}, "multiple of 16"),
        ({"only": "between"}, "needs flow and --init"),
        ({"device": "tpu"}, "cpu or cuda"),
        ({"recipe": "fcnn", "architecture": "crnn", "rate": 1e30}, "diverged"),
    ],
)
def test_bad_settings_are_named(settings, change, message):
    with pytest.raises(LfpError, match=message):
        train(replace(settings, **change))
    assert not settings.out.exists()


def test_an_existing_model_needs_force(settings):
    settings.out.write_text("mine")
    assert "--force" in run(*command(settings), status=1)
    assert settings.out.read_text() == "mine"


def test_a_run_that_was_stopped_before_its_first_checkpoint_can_start_again(settings):
    settings.beside(".log.jsonl").touch()
    assert "Reading the videos" in run(*command(settings, "--steps=2"))


def test_the_first_budget_to_run_out_ends_training(settings):
    assert replace(settings, steps=None).spent(1800, 10**9, 10**9) == 0.5
    assert replace(settings, steps=None, frames=100).spent(10**9, 5, 25) == 0.25
    assert replace(settings, minutes=1).spent(45, 1, 0) == 0.75


@pytest.mark.parametrize(("recipe", "unroll", "updates"), [("stateful", 1, 96), ("stateless", 8, 1)])
def test_state_lasts_for_a_sequence(recipe, unroll, updates):
    luma = np.arange(100, dtype=np.uint8)[:, None, None].repeat(4, 1).repeat(4, 2)
    recipe = replace(RECIPES[recipe], size=4)
    pool = SequencePool([Clip("ramp", luma)], recipe, Crnn(4, 1), np.random.default_rng(0), CPU)
    for update in range(updates + 2):
        batch = pool.take(unroll)
        assert batch.frames.shape == (4, unroll, 4, 4)
        assert (batch.target - batch.frames[:, -1:] == 1 / 128).all()
        assert (batch.state[0] == update % updates).all()
        pool.keep(batch, [state + 1 for state in batch.state])


def test_still_patches_are_accepted_one_time_in_twenty():
    clips, random = [Clip("still", np.zeros((9, 8, 8), np.uint8)), Clip("moving", panning())], np.random.default_rng(0)
    still = sum(bool(moving_sequence(clips, 8, 9, random).max() == -1) for _ in range(2100))
    assert 75 < still < 125


def test_the_rate_is_halved_after_6000_flat_steps():
    progress, factors = Progress(), []
    for _ in range(12_100):
        progress.record(1.0, 1, 0)
        factors.append(rate_factor(RECIPES["fcnn"], progress, 0, 0.1))
    assert (factors[6098], factors[6099], factors[-1]) == (1, 0.5, 0.25)


def test_losses():
    error = torch.tensor([0, 18**0.5 / 128]).reshape(2, 1, 1, 1)
    assert LOSSES["rate"](error).item() == pytest.approx(0.5)
    assert LOSSES["mse"](error).item() == pytest.approx(9 / 128**2)
    assert LOSSES["l1"](-error).item() == pytest.approx(18**0.5 / 256)


def test_clips_are_cached_split_and_checked(tmp_path):
    data, cache = write_footage(tmp_path / "data"), tmp_path / "cache"
    for name in ("notes.txt", "._clip0.y4m"):
        (data / name).write_text("not a video")
    clips = load_clips(data, cache)
    assert np.abs(clips[1].luma.astype(int) - panning(seed=1)).max() == 0
    assert len(load_clips(data, cache)) == len(list(cache.iterdir())) == 3
    assert [len(side) for side in (*split(clips), *split(clips[:1]))] == [2, 1, 1, 0]
    assert all(map(is_held_out, ["clean/vid4_foliage_a.mkv", "vid4_foliage_b.mkv", "carphone.mkv", "davis_camel.mkv"]))
    (data / "broken.mp4").write_text("not a video")
    with pytest.raises(InputError, match=r"broken\.mp4"):
        load_clips(data, cache)
    with pytest.raises(InputError, match="no videos"):
        load_clips(cache, cache)


@pytest.mark.parametrize("colours", ["mono", "420jpeg", "420jpeg XCOLORRANGE=LIMITED", "420jpeg XCOLORRANGE=FULL"])
def test_networks_train_on_the_levels_that_are_coded(colours, tmp_path):
    luma = np.repeat(np.array([16, 100, 235], np.uint8), 256 * 64).reshape(192, 256)
    frame = b"FRAME\n" + luma.tobytes() + (b"" if colours == "mono" else b"\x80" * (luma.size // 2))
    (tmp_path / "bands.y4m").write_bytes(f"YUV4MPEG2 W256 H192 F25:1 C{colours}\n".encode() + frame)
    (clip,) = load_clips(tmp_path, tmp_path / "cache")
    np.testing.assert_array_equal(clip.luma[0], luma)
    (picture,) = pyav_frames(tmp_path / "bands.y4m")
    assert resize(picture, 128, 96, "yuv420p", "LANCZOS")[[16, 48, 80], 0].tolist() == [16, 100, 235]
