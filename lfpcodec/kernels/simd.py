"""Short vectors for numba kernels, whose own vectoriser gives up on loops as short as a block's row.

A vector is a fixed number of lanes of one element type. `+ - * / >> << & |` work lane by lane, wrap like the element
type, and take a scalar on the right. LLVM maps them to whatever the processor has, with the same results on all.
Loads and stores take a flat offset into a C-contiguous array, and obey NUMBA_BOUNDSCHECK.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

Vector = Any
Operation = Callable[..., Any]

_INDEX = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        self.is_float = isinstance(element, types.Float)
        super().__init__(f"Vector({element}, {lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.lanes))


register_model(_VectorType)(_VectorModel)


def _operation(definition: Operation) -> Operation:
    return intrinsic(prefer_literal=True)(definition)  # type: ignore[no-any-return]


def _shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(order)), list(order)))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: _VectorType) -> Any:
    if given == vector:
        return value
    empty = ir.Constant(context.get_value_type(vector), None)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.element), _INDEX(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    pairs = zip(values, signature.args, strict=True)
    return [_broadcast(context, builder, value, given, signature.return_type) for value, given in pairs]


def _address(context: Any, builder: Any, kind: Any, place: Sequence[Any], vector: _VectorType) -> Any:
    given, offset = place
    array = context.make_array(kind)(context, builder, given)
    if context.enable_boundscheck:
        for index in (offset, builder.add(offset, offset.type(vector.lanes - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset]), context.get_value_type(vector).as_pointer())


def _less(builder: Any, vector: _VectorType, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if vector.is_float else builder.icmp_signed)("<", left, right)


def _define_operator(function: Operation, for_integers: str, for_floats: str = "") -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, _: Any) -> Any:
            if isinstance(args[0], _VectorType) and (args[1] == args[0] or isinstance(args[1], types.Number)):
                return args[0](args[0], types.unliteral(args[1]))
            return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        instruction = getattr(builder, for_floats if signature.return_type.is_float else for_integers)
        return instruction(*_operands(context, builder, signature, values))

    infer_global(function)(Typing)
    lower_builtin(function, _VectorType, types.Any)(generate)


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.iadd, "add", "fadd")
_define_operator(operator.sub, "sub", "fsub")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, "sdiv", "fdiv")
_define_operator(operator.rshift, "ashr")
_define_operator(operator.lshift, "shl")
_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")


def loader(lanes: int, element: Any = None) -> Operation:
    """Makes `load(array, offset)`, which reads `lanes` values and converts them to `element` if that is given."""

    def load(_: Any, array: Any, offset: Any) -> Any:
        stored, result = _VectorType(array.dtype, lanes), _VectorType(element or array.dtype, lanes)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = builder.load(_address(context, builder, signature.args[0], values[:2], stored), align=1)
            return _convert(context, builder, value, stored, result)

        return (result(array, types.intp), generate) if array.layout == "C" else None

    return _operation(load)


load8, load16, load32 = (loader(lanes, types.int32) for lanes in (8, 16, 32))
"""Load integers as int32 lanes."""
floats8 = loader(8, types.float32)


@_operation
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Writes a vector, converted to the array's type."""
    stored = _VectorType(array.dtype, vector.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = _convert(context, builder, values[2], vector, stored)
        builder.store(value, _address(context, builder, signature.args[0], values[:2], stored), align=1)

    return (types.none(array, types.intp, vector), generate) if array.layout == "C" else None


def pair_multiplier(lanes: int) -> Operation:
    """Makes `multiply(weights, offset, values, index)` for two int16 arrays, the quickest multiply-add there is.

    Its int32 lane i is `weights[offset + 2 * i] * values[index] + weights[offset + 2 * i + 1] * values[index + 1]`.
    """
    narrow, wide = _VectorType(types.int16, 2 * lanes), _VectorType(types.int32, 2 * lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        weights = builder.load(_address(context, builder, signature.args[0], values[:2], narrow), align=1)
        address = _address(context, builder, signature.args[2], values[2:], _VectorType(types.int16, 2))
        pair = builder.load(builder.bitcast(address, _INDEX.as_pointer()), align=1)
        pairs = builder.bitcast(_broadcast(context, builder, pair, types.int32, signature.return_type), weights.type)
        products = builder.mul(*(_convert(context, builder, factor, narrow, wide) for factor in (weights, pairs)))
        return builder.add(*(_shuffle(builder, products, products, range(odd, 2 * lanes, 2)) for odd in (0, 1)))

    def multiply(_: Any, weights: Any, offset: Any, values: Any, index: Any) -> Any:
        fits = all(array.dtype == types.int16 and array.layout == "C" for array in (weights, values))
        return (_VectorType(types.int32, lanes)(weights, types.intp, values, types.intp), generate) if fits else None

    return _operation(multiply)


def _convert(context: Any, builder: Any, value: Any, given: _VectorType, wanted: _VectorType) -> Any:
    if given == wanted:
        return value
    if given.is_float:
        instruction = builder.fptosi
    elif wanted.is_float:
        instruction = builder.sitofp if given.element.signed else builder.uitofp
    elif wanted.element.bitwidth <= given.element.bitwidth:
        instruction = builder.trunc
    else:
        instruction = builder.sext if given.element.signed else builder.zext
    return instruction(value, context.get_value_type(wanted))


@_operation
def convert(_: Any, vector: Any, element: Any) -> Any:
    """Converts each lane to a numpy type, such as `np.int32`."""
    result = _VectorType(element.instance_type, vector.lanes)
    return result(vector, element), lambda context, builder, _, values: _convert(
        context, builder, values[0], vector, result
    )


@_operation
def float_bits(_: Any, vector: Any) -> Any:
    """The bit patterns of float32 lanes, as int32."""
    result = _VectorType(types.int32, vector.lanes)
    return result(vector), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


def filler(lanes: int, element: Any) -> Operation:
    """Makes `fill(scalar)`, which gives a vector with that value in every lane."""
    result = _VectorType(element, lanes)
    return _operation(lambda _, value: (result(types.unliteral(value)), lambda *call: _operands(*call)[0]))


fill8, fill16, fill32 = (filler(lanes, types.int32) for lanes in (8, 16, 32))
fill_floats8 = filler(8, types.float32)


def shuffler(order: Sequence[int]) -> Operation:
    """Makes `shuffle(first, second)`, which picks lanes by their index in the two vectors joined."""
    return _operation(
        lambda _, first, second: (
            _VectorType(first.element, len(order))(first, second),
            lambda _, builder, __, values: _shuffle(builder, values[0], values[1], order),
        )
    )


def _lanewise(build: Operation, *given: Any) -> Any:
    """The signature and code of an operation whose scalar arguments are broadcast to the first one's type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def choose(left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
            return builder.select(_less(builder, given[0], left, right), if_less, otherwise)

        return build(choose, builder, *_operands(context, builder, signature, values))

    return given[0](*map(types.unliteral, given)), generate


minimum = _operation(lambda _, left, right: _lanewise(lambda choose, _, a, b: choose(a, b, a, b), left, right))
maximum = _operation(lambda _, left, right: _lanewise(lambda choose, _, a, b: choose(b, a, a, b), left, right))


@_operation
def where_less(_: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    """Picks `if_less` in the lanes where `left < right`, and `otherwise` in the rest."""
    return _lanewise(lambda choose, _, *values: choose(*values), left, right, if_less, otherwise)


@_operation
def clip(_: Any, vector: Any, low: Any, high: Any) -> Any:
    """Limits each lane to the range from `low` to `high`."""

    def build(choose: Operation, _: Any, value: Any, least: Any, most: Any) -> Any:
        raised = choose(least, value, value, least)
        return choose(raised, most, raised, most)

    return _lanewise(build, vector, low, high)


@_operation
def absolute(_: Any, vector: Any) -> Any:
    """Each lane's magnitude."""

    def build(choose: Operation, builder: Any, value: Any) -> Any:
        zero = ir.Constant(value.type, None)
        return choose(value, zero, (builder.fsub if vector.is_float else builder.sub)(zero, value), value)

    return _lanewise(build, vector)


def _reduction(combine: Operation) -> Operation:
    def reduce(_: Any, vector: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            value, lanes = values[0], vector.lanes
            while lanes := lanes // 2:
                halves = (_shuffle(builder, value, value, range(start, start + lanes)) for start in (0, lanes))
                value = combine(builder, vector, *halves)
            return builder.extract_element(value, _INDEX(0))

        return vector.element(vector), generate

    return _operation(reduce)


total = _reduction(lambda builder, vector, a, b: (builder.fadd if vector.is_float else builder.add)(a, b))
"""The sum of the lanes, in the element type and in a fixed order."""
largest = _reduction(lambda builder, vector, a, b: builder.select(_less(builder, vector, a, b), b, a))


@_operation
def scratch(_: Any, size: Any, element: Any) -> Any:
    """An uninitialised one-dimensional array on the stack. Its size is a constant, and it can't be returned."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    result = types.Array(element.instance_type, 1, "C")

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        item = context.get_data_type(result.dtype)
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(item, size.literal_value))
        memory.align = 64
        data = builder.bitcast(memory, item.as_pointer())
        return _flat_array(context, builder, result, data, context.get_constant(types.intp, size.literal_value))

    return result(size, element), generate


@_operation
def flatten(_: Any, array: Any) -> Any:
    """A one-dimensional view of a C-contiguous array."""
    result = types.Array(array.dtype, 1, "C")

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        given = context.make_array(array)(context, builder, values[0])
        return _flat_array(context, builder, result, given.data, given.nitems)

    return (result(array), generate) if array.layout == "C" else None


def _flat_array(context: Any, builder: Any, kind: Any, data: Any, length: Any) -> Any:
    stride = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
    array = context.make_array(kind)(context, builder)
    populate_array(array, data, [length], [stride], stride, None)
    return array._getvalue()


@_operation
def bit_length(_: Any, value: Any) -> Any:
    """As `int.bit_length`, for a scalar that is not negative."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.sub(values[0].type(64), builder.ctlz(values[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@_operation
def square_root(_: Any, vector: Any) -> Any:
    """The correctly rounded root of each float32 lane."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{vector.lanes}f32")
        return builder.call(root, values)

    return vector(vector), generate


@_operation
def from_float_bits(_: Any, vector: Any) -> Any:
    """The float32 lanes that have these int32 bit patterns."""
    result = _VectorType(types.float32, vector.lanes)
    return result(vector), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )
