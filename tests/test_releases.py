"""Streams and the models of other releases."""

import shutil

import pytest
from support import assert_same, make_stream, read_stream, shown

from lfpcodec import ModelError
from lfpcodec.inference import store
from lfpcodec.inference.model import Model


@pytest.fixture
def models(tmp_path, monkeypatch):
    """A copy of the shipped models, in their place."""
    folder = shutil.copytree(store.MODELS, tmp_path / "models", ignore=shutil.ignore_patterns("*.safetensors"))
    monkeypatch.setattr(store, "MODELS", folder)
    yield folder
    store.shipped_model.cache_clear()


@pytest.mark.parametrize("name", ["flow", "lossless"])
def test_a_replaced_model_is_kept_as_a_file_and_found_by_its_hash(name, models):
    old_stream, packets = make_stream(3, lossless=True, predictor="flow")
    old = store.shipped_model(name)
    kept = (models / f"{name}.lfpm").rename(models / f"{name}-0.1.lfpm")
    new = Model.build(networks=old.networks, tables=old.tables, metadata=old.metadata | {"release": 2})
    new.save(models / f"{name}.lfpm")
    store.shipped_model.cache_clear()

    new_stream, _ = make_stream(3, lossless=True, predictor="flow")
    assert bytes.fromhex(new.digest[:8]) in new_stream[:40]
    for stream in (old_stream, new_stream):
        assert_same(read_stream(stream), shown(packets))

    kept.replace(models / f"{name}.lfpm")  # the earlier release again
    store.shipped_model.cache_clear()
    with pytest.raises(ModelError, match=f"{new.digest[:8]}.* upgrade lfpcodec"):
        read_stream(new_stream)
