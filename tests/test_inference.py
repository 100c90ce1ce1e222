"""Integer networks: every executor against the reference, and the model file."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch

from lfpcodec.errors import ModelError, OutputError
from lfpcodec.inference import kernels, winograd
from lfpcodec.inference import model as model_module
from lfpcodec.inference.executor import Executor
from lfpcodec.inference.model import Model
from lfpcodec.inference.network import Addition, CellOutput, CellUpdate, Convolution, Lookup, Network, Value
from lfpcodec.inference.reference import run_reference
from lfpcodec.inference.store import shipped_model, shipped_names
from lfpcodec.inference.twin import Twin


@pytest.fixture(params=[True, False], ids=["winograd", "onnxruntime"])
def route(request, monkeypatch):
    """Both routes, whatever the processor, with small layers split between threads too."""
    monkeypatch.setattr(winograd, "suits_processor", lambda: request.param)
    monkeypatch.setattr(winograd, "_SMALLEST_SHARE", 1)


def convolution(random, sources, inputs, outputs, kernel=3, zero_point=128, **options):
    weight = random.integers(-64, 65, (outputs, inputs, kernel, kernel), dtype=np.int8)
    shift = (np.log2(40 * kernel * inputs**0.5) + random.integers(-1, 2, outputs)).astype(np.int8)
    bias = random.integers(-2000, 2000, outputs, dtype=np.int32)
    return Convolution(sources, weight, bias, shift, zero_point, **options)


def every_layer(seed=0, channels=16):
    random = np.random.default_rng(seed)
    sigmoid = random.integers(0, 257, 256, dtype=np.int16)
    layers = (
        convolution(random, (0,), 3, channels, zero_point=0),
        convolution(random, (2,), channels, channels, 1, zero_point=int(random.integers(256))),
        Addition((2, 3), 100),
        Lookup((4,), random.integers(0, 256, 256, dtype=np.uint8), 128),
        convolution(random, (0, 5), 3 + channels, 8),
        CellUpdate((6, 1), sigmoid, random.integers(-2048, 2049, 256, dtype=np.int16)),
        CellOutput((6, 7), sigmoid, random.integers(-2048, 2049, 1024, dtype=np.int16)),
        convolution(random, (8,), 2, channels, 5, stride=2),
        convolution(random, (9,), 1, channels, depthwise=True),
        convolution(random, (10,), 1, channels, depthwise=True, stride=2),
    )
    return Network((Value(3), Value(2, 0, cell=True)), layers, (11, 7, 4))


def noise(network, size, seed=0):
    random = np.random.default_rng(seed)
    limits = [np.iinfo(value.dtype) for value in network.inputs]
    return [
        random.integers(limit.min, limit.max + 1, (*size, value.channels), dtype=value.dtype)
        for value, limit in zip(network.inputs, limits, strict=True)
    ]


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def single(weight, bias=0, shift=0, zero_point=128):
    weight = np.asarray(weight, np.int8)
    layer = Convolution((0,), weight, np.full(len(weight), bias, np.int32), np.full(len(weight), shift, np.int8), 128)
    return Network((Value(weight.shape[1], zero_point),), (layer,), (1,))


def edited(model, change):
    arrays = safetensors.numpy.load(model.data)
    description = json.loads(arrays["description"].tobytes())
    change(description)
    return safetensors.numpy.save({**arrays, "description": np.frombuffer(json.dumps(description).encode(), np.uint8)})


@pytest.mark.parametrize("size", [(1, 1, 1), (1, 1, 9), (2, 2, 3), (1, 17, 23), (3, 8, 8)])
@pytest.mark.parametrize("channels", [1, 5, 16, 40])
def test_executors_agree_with_the_reference(size, channels, monkeypatch, route):
    monkeypatch.setattr(kernels, "_SMALLEST_SHARE", 16)
    network = every_layer(channels, channels)
    inputs = noise(network, size)
    expected = run_reference(network, *inputs)
    for executor in (Executor(network), Executor(network, threads=2), Twin(network)):
        assert_same(executor(*inputs), expected)


@pytest.mark.parametrize("rows", [24, 25, 49, 70])
def test_strips_change_nothing_even_in_place(rows, route):
    network = every_layer()
    inputs = noise(network, (2, rows, 5))
    expected = run_reference(network, *inputs)
    executor = Executor(network, strip_bytes=1)
    assert_same(executor(*inputs), expected)
    assert_same(executor(*inputs, reuse=[np.empty_like(expected[0]), inputs[1], np.empty_like(expected[2])]), expected)


@pytest.mark.parametrize(
    ("shift", "expected"), [(1, [-2, -1, 0, 0, 0, 1, 2, 2, 2]), (-2, [-12, -8, -4, 0, 4, 8, 12, 16, 20])]
)
def test_ties_round_to_even(shift, expected, route):
    network = single([[[[1]]]], shift=shift)
    codes = np.arange(125, 134, dtype=np.uint8).reshape(1, 1, -1, 1)
    for (result,) in (run_reference(network, codes), Executor(network)(codes), Twin(network)(codes)):
        assert (result.ravel().astype(int) - 128).tolist() == expected


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_sums_are_exact(sign, route):
    network = single(np.full((16, 112, 3, 3), 64 * sign), bias=sign, shift=17, zero_point=0)
    codes = np.full((1, 4, 4, 112), 255, np.uint8)
    expected = run_reference(network, codes)
    assert expected[0][0, 1, 1, 0] == 128 + 126 * sign
    assert_same(Executor(network)(codes), expected)
    assert_same(Twin(network)(codes), expected)


@pytest.mark.parametrize("seed", range(24))
def test_convolutions_of_any_shape_with_a_residual(seed, route):
    random = np.random.default_rng(seed)
    inputs, width = random.choice([1, 15, 16, 17, 24, 33, 48], 2).tolist()
    zero_points = random.choice([0, 255, 128, 77], 4).tolist()
    layers = (
        convolution(random, (0,), inputs, width, 1 + 2 * (seed % 2), zero_points[0]),
        convolution(random, (1,), width, width, 3 - 2 * (seed % 3 == 0), zero_points[1]),
        Addition([(1, 2), (2, 1), (1, 2), (2, 2)][seed // 6], zero_points[2]),
    )
    network = Network((Value(inputs, zero_points[3]),), layers, (3, 2) if seed // 6 == 2 else (3,))
    (codes,) = noise(network, random.integers(1, [4, 30, 30]), seed)
    codes.flags.writeable = seed % 5 != 0
    assert_same(Executor(network, 1 + seed % 3)(codes), run_reference(network, codes))


@pytest.mark.parametrize("kernel", [1, 3])
def test_extreme_weights_codes_biases_and_shifts_are_exact(kernel, route):
    random = np.random.default_rng(kernel)
    shift = np.arange(-8, 31, dtype=np.int8).repeat(2)
    weight = random.choice(np.int8([-64, 64]), (len(shift), 1, kernel, kernel)).repeat(40, axis=1)
    weight[:8] = 64
    room = 2**24 - 1 - 255 * 64 * weight[0].size
    bias = random.choice(np.int32([-room, 0, room]), len(shift))
    codes = random.choice(np.uint8([0, 255]), (1, 32, 32, 1)).repeat(40, axis=3)
    for source_zero, zero in ((0, 255), (255, 0), (0, 128)):
        network = Network((Value(40, source_zero),), (Convolution((0,), weight, bias, shift, zero),), (1,))
        assert_same(Executor(network)(codes), run_reference(network, codes))


@pytest.mark.parametrize(
    ("features", "suits"), [("avx2", True), ("avx2 avxvnni", False), ("avx2 avx512vnni", False), ("neon", False)]
)
def test_winograd_is_for_avx2_without_vnni(features, suits, monkeypatch):
    monkeypatch.setattr(winograd, "get_host_cpu_features", lambda: dict.fromkeys(features.split(), True))
    assert winograd.suits_processor.__wrapped__() is suits


def test_lopsided_layers_are_left_to_onnxruntime():
    shapes = [(1, 64), (64, 1), (16, 2048), (1, 2048), (2048, 1)]
    layers = [convolution(np.random.default_rng(0), (0,), *shape) for shape in shapes]
    assert [winograd.suits_layer(layer) for layer in layers] == [True, True, True, False, False]


def test_the_twin_ignores_autocast():
    network = every_layer()
    inputs = noise(network, (1, 5, 6))
    with torch.autocast("cpu", torch.bfloat16):
        assert_same(Twin(network)(*inputs), run_reference(network, *inputs))


def test_empty_and_wrong_inputs():
    executor = Executor(single([[[[1]]]]))
    assert executor(np.zeros((1, 0, 4, 1), np.uint8))[0].shape == (1, 0, 4, 1)
    with pytest.raises(ValueError, match="takes"):
        executor(np.zeros((1, 4, 4, 2), np.uint8))


@pytest.mark.parametrize(
    "arguments",
    [([[[[65]]]],), ([[[[-128]]]],), (np.full((1, 115, 3, 3), 64),), ([[[[1]]]], 2**24 - 255), ([[[[1]]]], 0, 31)],
)
def test_inexact_networks_are_refused(arguments):
    with pytest.raises(ModelError, match="invalid network"):
        single(*arguments)


def test_a_model_survives_its_file(tmp_path):
    network, tables = every_layer(), {"b": np.arange(6, dtype=np.uint32).reshape(2, 3).T, "a": np.int8([-1])}
    model = Model.build(networks={"net": network}, tables=tables, metadata={"x": 1, "y": "é"})
    model.save(tmp_path / "model.lfpm")
    loaded = Model.load(tmp_path / "model.lfpm")
    assert loaded.metadata == {"x": 1, "y": "é"}
    assert_same([loaded.tables[name] for name in tables], tables.values())
    inputs = noise(network, (1, 5, 6))
    assert_same(loaded.executor("net")(*inputs), run_reference(network, *inputs))
    assert loaded.executor("net") is loaded.executor("net")
    again = Model.build(networks=loaded.networks, tables=loaded.tables, metadata={"y": "é", "x": 1})
    assert again.digest == pickle.loads(pickle.dumps(loaded)).digest == model.digest
    with pytest.raises(ModelError, match="no network"):
        loaded.executor("other")
    with pytest.raises(OutputError):
        model.save(tmp_path / "missing" / "model.lfpm")


def test_a_wrong_known_answer_is_refused():
    model = Model.build(networks={"net": every_layer()})
    wrong = Model.from_bytes(edited(model, lambda description: description["networks"]["net"].update(answer="0" * 64)))
    with pytest.raises(ModelError, match="known-answer"):
        wrong.check()


def test_a_platform_that_computes_differently_is_refused(monkeypatch):
    model = Model.build(networks={"net": every_layer()})
    run = Executor._run

    def one_bit_out(self, inputs):
        results = run(self, inputs)
        results[0][0, 0, 0, 0] ^= 1
        return results

    monkeypatch.setattr(Executor, "_run", one_bit_out)
    with pytest.raises(ModelError, match="known-answer"):
        model.executor("net")


def test_foreign_files_are_refused(tmp_path, monkeypatch):
    data = Model.build(tables={"a": np.arange(300)}).data
    for foreign in (b"", data[:-1], pickle.dumps({}), safetensors.numpy.save({"a": np.zeros(1)})):
        with pytest.raises(ModelError, match="not an lfpcodec model"):
            Model.from_bytes(foreign)
    with pytest.raises(ModelError, match="can't read"):
        Model.load(tmp_path / "missing.lfpm")
    with pytest.raises(ModelError, match="integer"):
        Model.build(tables={"a": np.zeros(1)})
    monkeypatch.setattr(model_module, "MAX_MODEL_BYTES", len(data) - 1)
    with pytest.raises(ModelError, match="larger"):
        Model.from_bytes(data)


@pytest.mark.parametrize("change", [{"kind": "Attention"}, {"dilation": 2}, None])
def test_a_model_from_a_later_release_says_to_upgrade(change):
    def edit(description):
        (description["networks"]["net"]["layers"][0] if change else description).update(change or {"format": 2})

    with pytest.raises(ModelError, match="upgrade lfpcodec"):
        Model.from_bytes(edited(Model.build(networks={"net": every_layer()}), edit))


def test_damaged_descriptions_only_raise_model_errors():
    model = Model.build(networks={"net": every_layer()})
    random = np.random.default_rng(0)
    junk = [None, -1, 0, 1, 2, 3, 2**70, 1.0, True, "x", [], [0], [0, 0, 0], {}, [[0]]]

    def damage(item):
        key = list(item)[random.integers(len(item))] if isinstance(item, dict) else random.integers(len(item))
        if isinstance(item[key], dict | list) and item[key] and random.random() < 0.85:
            damage(item[key])
        else:
            item[key] = junk[random.integers(len(junk))]

    refused = 0
    for _ in range(400):
        try:
            Model.from_bytes(edited(model, lambda description: damage(description["networks"]))).check()
        except ModelError:
            refused += 1
    assert refused > 350


def test_shipped_models_pass_their_tests(route):
    for name in shipped_names():
        Model(shipped_model(name).data).check()
    with pytest.raises(ModelError, match="ships"):
        shipped_model("../crnn")


def test_running_a_model_imports_neither_torch_nor_onnx(tmp_path):
    Model.build(networks={"net": single([[[[1]]]])}).save(tmp_path / "model.lfpm")
    script = (
        "import sys; from lfpcodec.predictors.registry import Model; Model.load('model.lfpm').check();"
        "sys.exit(bool({'torch', 'onnx'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
