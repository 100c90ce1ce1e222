"""The symbol models, and the features that they see."""

import numpy as np

from references.basics import OFFSETS, cat, leaves, spacing, square_sums, wrap
from references.residual import NEXT_STATE, scan, transform


class SymbolModel:
    def __init__(self, name, tables):
        self.embeddings, self.dense, self.output, rates = (
            tables[f"{name}.{part}"].astype(np.int64) for part in ("embeddings", "dense", "output", "rate")
        )
        self.inertia, self.damping = rates.clip(1, 65536)
        self.dense[:, 31], self.dense[32, 31] = 0, 1 << 19

    def code(self, features, symbols):
        """One batch's frequencies. It then learns from the batch."""
        count = self.output.shape[1]
        first = np.maximum(wrap(self.embeddings[np.arange(features.shape[1]), features].sum(axis=1), 16), 0)
        second = (wrap(self.dense[32] + 4096 + first @ wrap(self.dense[:32], 16), 32) >> 13).clip(0, 255)
        logits = second @ wrap(self.output >> 4, 16) >> 9
        whole, part = np.divmod(np.minimum(logits.max(axis=1, keepdims=True) - logits, 4096), 256)
        weights = (2**22 - part * (11008 - 11 * part)) >> whole >> 7
        shares = weights * (((2**24 - count) << 7) // weights.sum(axis=1, keepdims=True)) >> 7

        rate = 2**30 // ((self.inertia << 10) + (self.damping * (second**2).sum() >> 4))
        gradient = second.T @ ((shares >> 9) - 32768 * (symbols[:, None] == np.arange(count)))
        change = wrap(((gradient + 128) >> 8) * rate + 32768, 32) >> 16
        self.output = wrap(self.output - change, 32).clip(-(2**19), 2**19 - 1)

        frequencies = shares + 1
        frequencies[:, 0] += 2**24 - frequencies.sum(axis=1)
        return frequencies


def activity(planes, size, qp):
    first, *others = (plane.astype(np.int64) for plane in planes)
    y, x = np.indices(first.shape)
    sums = np.stack([square_sums(np.abs(plane), size) for plane in (first - first[y ^ 1, x - (x >= 4)], *others)])
    return np.minimum(sums * (2**22 // (spacing(qp) * size * size)) >> 16, 2**20)


class _Block:
    """A coded block, and its tokens so far."""

    def __init__(self, leaf, tree, levels, guides, expected, qp):
        self.row, self.column, self.level = leaf
        _, _, self.mode, self.kind, offset = tree[:, self.row, self.column].tolist()
        self.qp, cells = min(max(qp + OFFSETS[offset], -12), 75), 1 << self.level
        self.cells = np.s_[self.row : self.row + cells, self.column : self.column + cells]
        samples = tuple(slice(4 * side.start, 4 * side.stop) for side in self.cells)
        self.expected, self.scan = cat(expected[self.cells].sum() >> 2 * self.level), scan(4 * cells)
        magnitudes = [abs(int(levels[samples][place])) for place in self.scan]
        self.wanted = np.trim_zeros([min(magnitude, 10 + magnitude % 2) for magnitude in magnitudes], "b")
        spectra = np.minimum(np.abs([transform(guide[samples], self.kind) for guide in guides]), 2**18)
        spectra = np.minimum(spectra * (2**14 // spacing(self.qp) + 1) >> 12, 255)
        self.spectra = np.pad(spectra, ((0, 0), (1, 1), (2, 2)))
        self.tokens, self.state, self.neighbours = {}, 0, []

    @property
    def ended(self):
        return len(self.tokens) == len(self.wanted)

    def features(self):
        """All but those of the frame."""
        read, intra, level = list(self.tokens.values()), self.mode > 0, self.level
        y, x = self.scan[len(read)]

        def t(*offsets):
            return sum(self.tokens.get((y + down, x + across), 0) for down, across in offsets)

        small = [2 * level + intra + 8 * (self.state & 1), self.state, self.mode]
        small += [self.kind + 6 * min(level, 2) + 18 * intra, (self.qp + 12) // 3, 8 * y >> level, 8 * x >> level]
        small += [t((0, -1)) + 12 * (x == 0), t((-1, 0)) + 12 * (y == 0), t((-1, -1)), t((1, -1)), t((0, -2), (-2, 0))]
        small += [sum(6 - other.ended for other in self.neighbours), self.expected]
        large = [
            len(read),
            4 * t((0, -1), (-1, 0)) + 2 * t((0, -2), (-2, 0), (-1, -1)) + t((-1, -2), (-2, -1), (-2, 1)),
            t(*((down, across) for down in range(-3, 1) for across in range(-3, -down))),
            sum(sum(other.tokens.values()) for other in self.neighbours),
            len(read) - len(np.trim_zeros(read, "b")),
            np.count_nonzero(read),
            sum(read),
            t((1, -3), (2, -3), (3, -3)) + 2 * t((1, -2), (1, -1), (2, -2)),
        ]
        for around in self.spectra[:, y : y + 3, x : x + 5]:
            large += [around[1, 2], (around @ (1, 2, 3, 2, 1)).sum() >> 1]
        return [*small, *map(cat, large)]

    def advance(self):
        """Returns the next symbol."""
        token = self.wanted[len(self.tokens)]
        self.tokens[self.scan[len(self.tokens)]], self.state = token, NEXT_STATE[token % 2][self.state]
        return token and 2 * token - (not self.ended)


def coefficient_symbols(tree, levels, guides, expected, qp, kind, number, preset):
    """The features and symbols of the `coefficient` model, in the order coded."""
    blocks = [_Block(leaf, tree, levels, guides, expected, qp) for leaf in leaves(tree[0]) if tree[1][leaf[:2]]]
    owners = np.full(np.add(tree.shape[1:], 1), None)  # the spare row and column stand for all that is outside
    for block in blocks:
        owners[block.cells] = block
    for block in blocks:
        n = 1 << block.level
        places = (n // 2, -1), (-1, n // 2), (n // 2, n), (n, n // 2)
        block.neighbours = [other for y, x in places if (other := owners[block.row + y, block.column + x])]
    features, symbols = [], []
    while blocks := [block for block in blocks if not block.ended]:
        for batch in (blocks[start : start + 256] for start in range(0, len(blocks), 256)):
            features += [[kind, number, *block.features(), preset] for block in batch]
            symbols += [block.advance() for block in batch]
    return features, symbols
