"""The committed streams decode to their checksums, and between them use the whole format."""

import io
from collections import defaultdict
from itertools import product
from weakref import WeakKeyDictionary

import pytest
from conformance import check

import lfpcodec
from lfpcodec.bitstream.header import HASH_DIGITS
from lfpcodec.bitstream.index import find_index
from lfpcodec.bitstream.reader import PacketReader
from lfpcodec.coding.entropy.quadtree import LEVEL
from lfpcodec.coding.entropy.symbol_model import BATCH, SymbolModel
from lfpcodec.coding.filters.correction import DEFAULT_WEIGHTS
from lfpcodec.coding.frame_header import Habits
from lfpcodec.coding.inter.references import ReferenceBuffer
from lfpcodec.coding.limits import FORMAT_1
from lfpcodec.coding.lossless.syntax import Syntax
from lfpcodec.coding.residual.planes import CODED, KIND
from lfpcodec.coding.residual.transform import KINDS
from lfpcodec.coding.syntax_models import SHAPES
from lfpcodec.decoder import corrections, frame
from lfpcodec.decoder.format1.learner import Learner
from lfpcodec.decoder.format1.planes import MAX_STRANDS, PlaneCoder
from lfpcodec.inference.executor import Executor
from lfpcodec.inference.store import shipped_model, shipped_names
from lfpcodec.video.pixel_formats import CHROMA

EXPECTED = check.expected("format1")
PRESETS = ("fast", "medium", "slow")


@pytest.fixture(scope="module")
def run():
    """Decodes every stream. Returns their summaries, and the sets of values that the decoder met."""
    seen, batches = defaultdict(set), WeakKeyDictionary()
    for name in shipped_names():
        shipped_model(name).check()  # now, so that a known-answer test doesn't count as a use

    with pytest.MonkeyPatch.context() as patch:

        def watch(owner, name, note):
            """`note` takes the function's result and arguments, and gives a set's name and the values to add."""
            function = getattr(owner, name)

            def watched(*arguments):
                result = function(*arguments)
                key, values = note(result, *arguments)
                seen[key].update(values)
                return result

            patch.setattr(owner, name, watched)

        def transforms(_, context, residual):
            return "transforms", map(tuple, residual.tree[[LEVEL, KIND]][:, residual.tree[CODED] > 0].T.tolist())

        def is_stored(samples, band, data):
            return band.peak == 255 and len(data) == samples.size > 32

        def count_batches(_, model, *__):
            batches[model] = batches.get(model, 0) + 1
            return "batches learned from", [batches[model]]

        def bands_and_strands(bands, coder, _):
            return "bands and strands", [(len(bands), coder._strands)]

        watch(SymbolModel, "code", lambda symbols, *_: ("runs of symbols", [len(symbols)]))
        watch(SymbolModel, "code_predicted", lambda symbols, model, *_: (f"{model._name} batches", [len(symbols)]))
        watch(SymbolModel, "code_predicted", count_batches)
        watch(
            ReferenceBuffer, "select", lambda frames, _, index, __: ("lists", [tuple(f.index - index for f in frames)])
        )
        watch(Executor, "_run", lambda _, executor, inputs: ("networks", [executor.network]))
        watch(SymbolModel, "code_predicted", lambda symbols, model, *_: (model._name, symbols.tolist()))
        watch(Habits, "code", lambda value, habits, coder, name, *_: (name, [value]))
        watch(ReferenceBuffer, "history", lambda frames, *_: ("frames of history", [len(frames)]))
        watch(frame, "reconstruct", transforms)
        watch(corrections, "correct", lambda _, terms, weights: ("terms", weights.nonzero()[0].tolist()))
        watch(Syntax, "numbers", lambda numbers, syntax, coder, name, *_: (name, numbers.tolist()))
        watch(PlaneCoder, "_split", bands_and_strands)
        watch(Learner, "decode", lambda result, learner, band, data: ("stored", [is_stored(result[0], band, data)]))
        summaries = {}
        for name in EXPECTED:
            try:
                summaries[name] = check.summarise(check.decode(name))
            except lfpcodec.LfpError as error:
                summaries[name] = str(error)
    return summaries, seen


@pytest.fixture(scope="module")
def streams():
    return [lfpcodec.info(check.FOLDER / f"{name}.lfp") for name in EXPECTED]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stream_decodes_to_its_checksum(name, run):
    assert run[0][name] == EXPECTED[name]


def test_every_stream_has_a_checksum():
    assert {f"{path.parent.name}/{path.stem}" for path in check.FOLDER.rglob("*.lfp")} == set(check.expected())


def test_the_checker_reports_a_difference(monkeypatch, capsys):
    monkeypatch.setattr(check, "expected", lambda: EXPECTED | {"format1/rgb": EXPECTED["format1/alpha"]})
    assert (check.main(check.FOLDER / "format1/one-pixel.lfp"), check.main("format1/rgb")) == (0, 1)
    assert capsys.readouterr().out == "format1/one-pixel: ok\nformat1/rgb: FAILED: its frames differ\n"


@pytest.mark.parametrize(
    "name", [name for name in shipped_names() if name not in ("crnn", "lossless", "lossless-fast")]
)
def test_every_shipped_model_and_network_is_used(name, run, streams):
    model, headers = shipped_model(name), [stream.header for stream in streams]
    assert any(model.digest[:HASH_DIGITS] in (header.predictor_model, *header.shared_models) for header in headers)
    assert [key for key, network in model.networks.items() if network not in run[1]["networks"]] == []


@pytest.mark.parametrize("name", SHAPES)
def test_every_lossy_symbol_occurs(name, run):
    assert run[1][name] == set(range(SHAPES[name][1]))


def test_every_lossy_tool_is_used(run):
    seen = run[1]
    assert seen["transforms"] == set(product(range(4), range(len(KINDS))))
    assert seen["layer"] == set(range(FORMAT_1.layers))
    assert seen["history"] == set(range(FORMAT_1.history + 1)) and FORMAT_1.history in seen["frames of history"]
    assert seen["varying qp"] == seen["tool"] == {0, 1} and seen["weights"] == {0, 1, 2}
    assert seen["terms"] == set(range(len(DEFAULT_WEIGHTS)))


def test_every_lossless_tool_is_used(run):
    seen = run[1]
    assert seen["level mode"] == {0, 1, 2} and seen["changed"] == {0, 1}
    assert max(seen["margins"]) > 0 and max(seen["level gaps"]) > 0
    assert True in seen["stored"]


def test_bands_are_shared_among_strands(run):
    assert run[1]["bands and strands"] >= {(1, 1), (2, 2), (6, 6), (2 * MAX_STRANDS, MAX_STRANDS)}


def test_runs_of_symbols_are_cut_into_batches(run):
    assert max(run[1]["runs of symbols"]) > 4 * BATCH and BATCH in run[1]["coefficient batches"]


def test_reference_lists_are_full_and_reach_far(run):
    full = [offsets for offsets in run[1]["lists"] if len(offsets) == FORMAT_1.references]
    assert {max(offsets) > 0 for offsets in full} == {False, True}
    assert min(map(min, full)) == -16 * FORMAT_1.references


def test_models_adapt_over_long_segments(run, streams):
    long = [stream for stream in streams if stream.frames >= 100 and len(stream.key_frames) == 1]
    assert {stream.header.parameters.max_error for stream in long} == {None, 0}
    assert max(run[1]["batches learned from"]) > 2000


@pytest.mark.parametrize("size", [(352, 288), (1280, 720)], ids=str)
def test_every_preset_and_frame_order_occurs_in_large_frames(size, streams):
    found = set()
    for name, stream in zip(EXPECTED, streams, strict=True):
        geometry, parameters = stream.header.video.geometry, stream.header.parameters
        if (geometry.width, geometry.height) == size and parameters.max_error is None:
            with (check.FOLDER / f"{name}.lfp").open("rb") as file:
                order = [packet.index for packet in PacketReader(file, name).packets()]
            found.add((parameters.preset, order == sorted(order)))
    assert found == set(product(PRESETS, (False, True)))


def test_an_index_has_a_copy_of_the_header():
    data = (check.FOLDER / "format1/720p-lossless-fast.lfp").read_bytes()
    copy = find_index(io.BytesIO(data)).header_copy
    assert copy and data.startswith(copy)


@pytest.mark.parametrize("name", ["own-model", "own-tools", "own-tools-lossless"])
def test_a_stream_needs_the_models_beside_it(name):
    with pytest.raises(lfpcodec.ModelError, match="needs the model"):
        list(lfpcodec.StreamReader(check.FOLDER / f"format1/{name}.lfp"))


@pytest.mark.parametrize("lossy", [True, False])
def test_every_setting_and_pixel_format_occurs(lossy, streams):
    streams = [stream for stream in streams if (stream.header.parameters.max_error is None) == lossy]
    parameters, shapes = [s.header.parameters for s in streams], [s.header.video.geometry for s in streams]
    assert {each.preset for each in parameters} == set(PRESETS)
    assert {each.predictor_only for each in parameters} == {False, True}
    assert lossy or {each.max_error > 0 for each in parameters} == {False, True}
    assert any(len(stream.key_frames) > 1 for stream in streams)
    assert {shape.bit_depth for shape in shapes} >= {8, 9, 10, 12, 14, 16}
    assert {shape.subsampling[1] for shape in shapes if len(shape.subsampling) > 2} == set(CHROMA.values())
    assert {len(shape.subsampling) for shape in shapes} >= {1, 3, 4} and any(shape.rgb for shape in shapes)
    assert any(shape.width % 2 and shape.height % 2 for shape in shapes)


def test_every_optional_field_occurs(streams):
    assert any(stream.header.embedded_size for stream in streams)
    assert any(stream.header.predictor_model is None for stream in streams)
    for field in ("time_base", "aspect_ratio", "display_matrix", "raw_format", "y4m_header"):
        assert any(getattr(stream.header.video, field) for stream in streams), field
