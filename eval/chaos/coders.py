"""Entropy coders of bitplanes. The built-in ones have one fixed code for each plane, fitted to a set of images."""

import re
import runpy
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from typing import Any

import constriction
import numpy as np
from numpy.typing import NDArray

from lfpcodec.errors import InputError, SettingsError
from lfpcodec.eval.chaos.bits import Bits, Runs, as_bits, bitplanes
from lfpcodec.kernels.jit import kernel

CoderFunction = Callable[[Bits], Any]
"""Takes a bitplane in raster order, and returns bytes or a sequence of zeros and ones."""

MAX_SYMBOL_BITS = 12


class Coder(ABC):
    @abstractmethod
    def encode(self, planes: Bits, plane: int) -> Runs:
        """Codes each row of [images, pixels] on its own. `plane` counts from the most significant."""


class Plain(Coder):
    def encode(self, planes: Bits, plane: int) -> Runs:
        return Runs.of_rows(planes)


class _SymbolCoder(Coder):
    """Cuts a plane into symbols, the last filled with zeros. Each symbol counts once more than it was seen."""

    def __init__(self, symbol_bits: int, images: NDArray[Any], depth: int) -> None:
        self._symbol_bits, counts = symbol_bits, np.ones((depth, 1 << symbol_bits))
        for _, plane, planes in bitplanes(images, depth):
            counts[plane] += np.bincount(self._symbols(planes).ravel(), minlength=counts.shape[1])
        self._probabilities = counts / counts.sum(axis=1, keepdims=True)

    def _symbols(self, planes: Bits) -> NDArray[np.int32]:
        symbols = np.empty((len(planes), -(-planes.shape[1] // self._symbol_bits)), np.int32)
        _group(planes, self._symbol_bits, symbols)
        return symbols

    def decode(self, code: Bits, plane: int, pixels: int) -> Bits:
        """One image's plane, from its code."""
        symbols = self._decode_symbols(code, plane, -(-pixels // self._symbol_bits))
        return np.asarray(symbols[:, None] >> np.arange(self._symbol_bits)[::-1] & 1, np.uint8).ravel()[:pixels]

    @abstractmethod
    def _decode_symbols(self, code: Bits, plane: int, count: int) -> NDArray[Any]: ...


@kernel
def _group(planes: Bits, size: int, symbols: NDArray[np.int32]) -> None:
    for row in range(len(planes)):
        for number in range(symbols.shape[1]):
            symbol = 0
            for at in range(number * size, (number + 1) * size):
                symbol = symbol << 1 | (planes[row, np.uint64(at)] if at < planes.shape[1] else 0)
            symbols[row, number] = symbol


class Huffman(_SymbolCoder):
    """constriction builds the codes. It takes one symbol a call, so a kernel joins the code words."""

    def __init__(self, symbol_bits: int, images: NDArray[Any], depth: int) -> None:
        super().__init__(symbol_bits, images, depth)
        self._books = [self._code_words(probabilities) for probabilities in self._probabilities]

    @staticmethod
    def _code_words(probabilities: NDArray[np.float64]) -> Runs:
        tree, words = constriction.symbol.huffman.EncoderHuffmanTree(probabilities), []
        for symbol in range(len(probabilities)):
            encoder = constriction.symbol.QueueEncoder()
            encoder.encode_symbol(symbol, tree)
            packed, length = encoder.get_compressed_and_bitrate()
            words.append(np.unpackbits(packed.astype("<u4").view(np.uint8), count=length, bitorder="little"))
        return Runs.joined(words)

    def encode(self, planes: Bits, plane: int) -> Runs:
        symbols, book = self._symbols(planes), self._books[plane]
        ends = np.cumsum(book.lengths.take(symbols).sum(axis=1))
        bits = np.empty(ends[-1], np.uint8)
        _join(symbols.ravel(), book.bits, np.append(0, book.ends), bits)
        return Runs(bits, ends)

    def _decode_symbols(self, code: Bits, plane: int, count: int) -> NDArray[Any]:
        tree = constriction.symbol.huffman.DecoderHuffmanTree(self._probabilities[plane])
        packed = np.packbits(np.pad(code, (0, -len(code) % 32)), bitorder="little").view("<u4")
        decoder = constriction.symbol.QueueDecoder(packed.astype(np.uint32))
        return np.array([decoder.decode_symbol(tree) for _ in range(count)])


@kernel
def _join(symbols: NDArray[np.int32], words: Bits, starts: NDArray[np.int64], bits: Bits) -> None:
    written = 0
    for symbol in symbols:
        at, end = starts[symbol], starts[symbol + 1]
        while at < end:
            bits[np.uint64(written)] = words[np.uint64(at)]
            at, written = at + 1, written + 1


class Arithmetic(_SymbolCoder):
    """constriction's range coder. The code is the binary fraction, in whole words of 32 bits."""

    def _model(self, plane: int) -> Any:
        return constriction.stream.model.Categorical(self._probabilities[plane], perfect=False)

    def encode(self, planes: Bits, plane: int) -> Runs:
        model, codes = self._model(plane), []
        for symbols in self._symbols(planes):
            encoder = constriction.stream.queue.RangeEncoder()
            encoder.encode(symbols, model)
            codes.append(encoder.get_compressed())
        bits = np.unpackbits(np.concatenate(codes).astype(">u4").view(np.uint8))
        return Runs(bits, 32 * np.cumsum([len(code) for code in codes]))

    def _decode_symbols(self, code: Bits, plane: int, count: int) -> NDArray[Any]:
        decoder = constriction.stream.queue.RangeDecoder(np.packbits(code).view(">u4").astype(np.uint32))
        return np.asarray(decoder.decode(self._model(plane), count))


class _Own(Coder):
    def __init__(self, function: CoderFunction) -> None:
        self._function = function

    def encode(self, planes: Bits, plane: int) -> Runs:
        try:
            return Runs.joined([as_bits(self._function(bits.copy())) for bits in planes])
        except Exception as error:
            raise InputError(f"the coder {getattr(self._function, '__name__', '')} failed: {error!r}") from error


def make_coder(coder: str | CoderFunction, images: NDArray[Any], depth: int = 8) -> Coder:
    """Takes none, huffman-N or arithmetic-N, a function, or one's name as FILE.py:NAME or MODULE:NAME."""
    if callable(coder) or ":" in coder:
        return _Own(coder if callable(coder) else _load_function(coder))
    if coder == "none":
        return Plain()
    match = re.fullmatch(r"(huffman|arithmetic)-([0-9]{1,2})", coder)
    if not match or not 1 <= int(match[2]) <= MAX_SYMBOL_BITS:
        raise SettingsError(
            f"there is no coder called {coder!r}; give none, huffman-N or arithmetic-N with N from 1 to "
            f"{MAX_SYMBOL_BITS}, or a function as FILE.py:NAME or MODULE:NAME"
        )
    return (Huffman if match[1] == "huffman" else Arithmetic)(int(match[2]), images, depth)


def _load_function(name: str) -> CoderFunction:
    place, _, attribute = name.rpartition(":")
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(import_module(place))
    except Exception as error:
        raise SettingsError(f"can't load the coder {name}: {error!r}") from error
    function: CoderFunction | None = names.get(attribute)
    if not callable(function):
        raise SettingsError(f"{place} has no function called {attribute!r}")
    return function
