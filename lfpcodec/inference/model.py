"""A model: one self-contained `.lfpm` file of integer networks, integer tables and metadata.

The file is safetensors. Its `description` tensor is JSON text that lists the layers, so loading runs no code.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from lfpcodec.errors import ModelError
from lfpcodec.files import create_output
from lfpcodec.inference.device import Device
from lfpcodec.inference.known_answer import answer
from lfpcodec.inference.network import Addition, Array, CellOutput, CellUpdate, Convolution, Lookup, Network, Value
from lfpcodec.inference.reference import run_reference

if TYPE_CHECKING:
    from lfpcodec.inference.executor import Executor

FORMAT = 1
MAX_MODEL_BYTES = 64 << 20
MAX_DESCRIPTION_BYTES = 1 << 20
MAX_NETWORKS = 64

_LAYERS: dict[str, Any] = {kind.__name__: kind for kind in (Convolution, Addition, Lookup, CellUpdate, CellOutput)}
"""Files name each layer by its class, and its settings and arrays by that class's fields."""
_NEWER = "the model is in a newer format, so upgrade lfpcodec (or it is damaged)"


class Model:
    """Make one with `build`, `load` or `from_bytes`. `digest` is the SHA-256 of `data`, in hexadecimal."""

    def __init__(self, data: bytes, device: Device = "cpu") -> None:
        if len(data) > MAX_MODEL_BYTES:
            raise ModelError(f"a model can't be larger than {MAX_MODEL_BYTES >> 20} MiB")
        self.data = data
        self.device: Device = device
        self.digest = hashlib.sha256(data).hexdigest()
        self._executors: dict[tuple[str, int], Executor] = {}
        try:
            arrays = safetensors.numpy.load(data)
            description = _read_description(arrays)
            self.metadata: dict[str, Any] = {**description["metadata"]}
            self.tables: dict[str, Array] = {name: arrays[f"table/{name}"] for name in description["tables"]}
            entries = description["networks"].items()
            self.networks: dict[str, Network] = {name: _read_network(name, entry, arrays) for name, entry in entries}
            self._answers = {name: entry["answer"] for name, entry in entries}
        except (SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ModelError("not an lfpcodec model, or a damaged one") from error

    @classmethod
    def from_bytes(cls, data: bytes) -> Model:
        return cls(bytes(data))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        try:
            with Path(path).open("rb") as file:
                return cls(file.read(MAX_MODEL_BYTES + 1))
        except OSError as error:
            raise ModelError(f"can't read the model {path}: {error.strerror}") from error
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from error

    @classmethod
    def build(
        cls,
        *,
        networks: Mapping[str, Network] | None = None,
        tables: Mapping[str, Array] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Model:
        """Equal contents give equal bytes. Known answers come from the reference executor."""
        arrays = {f"table/{name}": table for name, table in (tables or {}).items()}
        description = {
            "format": FORMAT,
            "metadata": dict(metadata or {}),
            "tables": sorted(tables or {}),
            "networks": {name: _write_network(name, network, arrays) for name, network in (networks or {}).items()},
        }
        text = json.dumps(description, sort_keys=True, separators=(",", ":"), allow_nan=False)
        arrays["description"] = np.frombuffer(text.encode(), np.uint8)
        return cls(safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file whole or not at all, over any that is there."""
        with create_output(path, overwrite=True) as file:
            file.write(self.data)

    def on(self, device: Device) -> Model:
        """The same model, with its networks run on `device`."""
        return self if device == self.device else type(self)(self.data, device)

    def executor(self, name: str, threads: int = 1) -> Executor:
        """A network, ready to call, which has passed its known-answer test on this platform."""
        from lfpcodec.inference.executor import Executor  # numba is slow to import

        if (name, threads) not in self._executors:
            if name not in self.networks:
                raise ModelError(f"model {self.digest[:12]} has no network called {name!r}")
            executor = Executor(self.networks[name], threads, self.device)
            if answer(executor.network, executor) != self._answers[name]:
                raise ModelError(
                    f"network {name!r} of model {self.digest[:12]} fails its known-answer test: "
                    "the model is damaged, or this platform computes it differently"
                )
            self._executors[name, threads] = executor
        return self._executors[name, threads]

    def check(self, threads: int = 1) -> None:
        """Runs every network's known-answer test."""
        for name in self.networks:
            self.executor(name, threads)

    def __reduce__(self) -> tuple[type[Model], tuple[bytes, Device]]:
        """Lets a model go to a worker process without its executors."""
        return Model, (self.data, self.device)


def _read_description(arrays: Mapping[str, Array]) -> Any:
    if arrays["description"].nbytes > MAX_DESCRIPTION_BYTES:
        raise ModelError(f"a model's description can't be larger than {MAX_DESCRIPTION_BYTES >> 20} MiB")
    description = json.loads(arrays["description"].tobytes())
    if description["format"] != FORMAT:
        raise ModelError(_NEWER)
    if len(description["networks"]) > MAX_NETWORKS:
        raise ModelError(f"a model can't hold more than {MAX_NETWORKS} networks")
    if any(array.dtype.kind not in "iu" for array in arrays.values()):
        raise ModelError("a model can hold only integer arrays")
    return description


def _write_network(name: str, network: Network, arrays: dict[str, Array]) -> dict[str, Any]:
    """Returns the network's description, and adds its weights to `arrays`."""
    layers = []
    for index, layer in enumerate(network.layers):
        entry: dict[str, Any] = {"kind": type(layer).__name__}
        for key, item in vars(layer).items():
            if isinstance(item, np.ndarray):
                arrays[f"network/{name}/{index}/{key}"] = item
            else:
                entry[key] = item
        layers.append(entry)
    return {
        "inputs": [{"channels": v.channels, "zero_point": v.zero_point, "cell": v.cell} for v in network.inputs],
        "layers": layers,
        "outputs": network.outputs,
        "answer": answer(network, partial(run_reference, network)),
    }


def _read_network(name: str, description: Any, arrays: Mapping[str, Array]) -> Network:
    layers = []
    for index, entry in enumerate(description["layers"]):
        if (kind := _LAYERS.get(entry["kind"])) is None:
            raise ModelError(_NEWER)
        keys = [field.name for field in fields(kind)]
        if entry.keys() - {"kind", *keys}:
            raise ModelError(_NEWER)
        items = {key: entry[key] if key in entry else arrays[f"network/{name}/{index}/{key}"] for key in keys}
        layers.append(kind(**{**items, "sources": tuple(items["sources"])}))
    inputs = tuple(Value(**value) for value in description["inputs"])
    return Network(inputs, tuple(layers), tuple(description["outputs"]))
