"""The symbol models of lossy coding."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from lfpcodec.coding.entropy.quadtree import feature_count
from lfpcodec.coding.entropy.symbol_model import SymbolModel, SymbolRecorder
from lfpcodec.coding.inter.motion import DOUBLE, MOTION_FIELDS, MOTION_MEASURES
from lfpcodec.coding.limits import FORMAT_1, Limits
from lfpcodec.coding.residual.coefficients import ALPHABET, REMAINDER_LENGTHS
from lfpcodec.coding.residual.features import FEATURES
from lfpcodec.coding.residual.intra import MODES
from lfpcodec.coding.residual.planes import QP_OFFSETS, RESIDUAL_FIELDS, RESIDUAL_MEASURES
from lfpcodec.coding.residual.transform import KINDS

_MOTION, _RESIDUAL = feature_count(MOTION_FIELDS, MOTION_MEASURES), feature_count(RESIDUAL_FIELDS, RESIDUAL_MEASURES)


def model_shapes(limits: Limits) -> dict[str, tuple[int, int]]:
    """Each model's number of features and of symbols."""
    return {
        "motion_split": (_MOTION, 2),
        "share": (_MOTION, 3),
        "motion_mode": (_MOTION, DOUBLE + 1),
        "candidate": (_MOTION, limits.candidates),
        "reference": (_MOTION, limits.references),
        "vector_length": (_MOTION, limits.vector_bits),
        "transform_split": (_RESIDUAL, 2),
        "coded": (_RESIDUAL, 2),
        "intra_mode": (_RESIDUAL, MODES),
        "transform_kind": (_RESIDUAL, len(KINDS)),
        "qp_offset": (_RESIDUAL, len(QP_OFFSETS)),
        "coefficient": (FEATURES, ALPHABET),
        "remainder": (FEATURES, REMAINDER_LENGTHS),
    }


SHAPES = model_shapes(FORMAT_1)
"""Those of the shipped models."""


def start_models(
    limits: Limits, tables: Mapping[str, NDArray[Any]], recorder: SymbolRecorder | None
) -> dict[str, SymbolModel]:
    """The models as they are at a key frame."""
    return {name: SymbolModel(name, *shape, tables, recorder) for name, shape in model_shapes(limits).items()}
