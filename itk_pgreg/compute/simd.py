"""Sixteen float32 numbers as one value, for the inner loops of kernels.

LLVM's own vectoriser keeps no block of sums in registers, and is slow on short rows. A value of this type
is one AVX-512 register, or several narrower ones. It takes ``+ - * /`` with another or with a number.

Arrays must be contiguous and are indexed flat. Each access covers ``min(count, LANES)`` numbers, and the other
lanes read as zero, so ``count`` is simply what is left of a row.

Like Numba's own indexing, an access checks its bounds only if ``NUMBA_BOUNDSCHECK=1``, and then raises `IndexError`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
CHECKED = bool(config.BOUNDSCHECK)
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_ALIGNMENT = _INT(4)

Lanes = Any


class _LanesType(types.Type):
    pass


_TYPE = _LanesType("lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: types.Type) -> None:
        super().__init__(manager, kind, _FLOATS)


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _repeated(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _operands(context: Any, builder: ir.IRBuilder, signature: Any, values: tuple) -> list[ir.Value]:
    return [
        value if kind == _TYPE else _repeated(builder, context.cast(builder, value, kind, types.float32))
        for value, kind in zip(values, signature.args)
    ]


def _address(
    context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, at: ir.Value, count: ir.Value
) -> ir.Value:
    """Of an access to ``min(count, LANES)`` numbers. One that covers none may lie anywhere."""
    parts = context.make_array(kind)(context, builder, array)
    if CHECKED:
        room = builder.sub(parts.nitems, _at_most_lanes(builder, count))
        outside = builder.or_(builder.icmp_signed("<", at, at.type(0)), builder.icmp_signed(">", at, room))
        with builder.if_then(builder.and_(outside, builder.icmp_signed(">", count, count.type(0))), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("a vector access is out of bounds",))
    return builder.gep(parts.data, [at])


def _at_most_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed("<", count, count.type(LANES)), count, count.type(LANES))


def _is_flat(kind: types.Type, dtype: types.Type = types.float32) -> bool:
    return isinstance(kind, types.Array) and kind.layout == "C" and kind.dtype == dtype


def _mask(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    few = builder.trunc(_at_most_lanes(builder, count), _INT)
    return builder.icmp_signed("<", _INTS(list(range(LANES))), _repeated(builder, few))


def _if_whole(builder: ir.IRBuilder, count: ir.Value) -> Any:
    """Only a row's end is masked, since processors without masks take it number by number."""
    return builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True)


@intrinsic
def load(_: Any, array: Any, at: Any, count: Any) -> Any:
    """``array[at : at + count]``."""

    def build(context: Any, builder: ir.IRBuilder, _: Any, values: tuple) -> ir.Value:
        address = builder.bitcast(_address(context, builder, array, *values[:3]), _FLOATS.as_pointer())
        result = cgutils.alloca_once(builder, _FLOATS)
        with _if_whole(builder, values[2]) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4), result)
            with part:
                arguments = address, _ALIGNMENT, _mask(builder, values[2]), _FLOATS(None)
                builder.store(_call(builder, "masked.load.v16f32.p0v16f32", _FLOATS, *arguments), result)
        return builder.load(result)

    return (_TYPE(array, types.intp, types.intp), build) if _is_flat(array) else None


@intrinsic
def store(_: Any, array: Any, at: Any, count: Any, value: Any) -> Any:
    """``array[at : at + count] = value``."""

    def build(context: Any, builder: ir.IRBuilder, _: Any, values: tuple) -> None:
        address = builder.bitcast(_address(context, builder, array, *values[:3]), _FLOATS.as_pointer())
        with _if_whole(builder, values[2]) as (whole, part):
            with whole:
                builder.store(values[3], address, align=4)
            with part:
                mask = _mask(builder, values[2])
                _call(builder, "masked.store.v16f32.p0v16f32", ir.VoidType(), values[3], address, _ALIGNMENT, mask)

    return (types.void(array, types.intp, types.intp, _TYPE), build) if _is_flat(array) and array.mutable else None


@intrinsic
def load_fours(_: Any, array: Any, first: Any, offsets: Any, at: Any) -> Any:
    """The four runs of four numbers that begin at ``first + offsets[at : at + 4]``.

    A gather instruction would be slower on the many processors whose microcode guards it.
    """

    def build(context: Any, builder: ir.IRBuilder, _: Any, values: tuple) -> ir.Value:
        source, origin, table, place = values
        four = origin.type(4)
        row = _address(context, builder, offsets, table, place, four)
        steps = (builder.sext(builder.load(builder.gep(row, [_INT(k)])), origin.type) for k in range(4))
        starts = (_address(context, builder, array, source, builder.add(origin, step), four) for step in steps)
        runs = [builder.load(builder.bitcast(p, ir.VectorType(_FLOAT, 4).as_pointer()), align=4) for p in starts]
        for width in (8, LANES):
            order = ir.VectorType(_INT, width)(list(range(width)))
            runs = [builder.shuffle_vector(a, b, order) for a, b in zip(runs[::2], runs[1::2])]
        return runs[0]

    signature = _TYPE(array, types.intp, offsets, types.intp)
    return (signature, build) if _is_flat(array) and _is_flat(offsets, types.int32) else None


@intrinsic
def filled(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _TYPE(types.float32), lambda *call: _operands(*call)[0]


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: ir.IRBuilder, _: Any, values: tuple) -> ir.Value:
        result = _call(builder, "vector.reduce.fadd.v16f32", _FLOAT, _FLOAT(0), values[0])
        result.fastmath.add("reassoc")
        return result

    return types.float32(_TYPE), build


def _lanewise(combine: Callable[..., ir.Value]) -> Any:
    def signature(_: Any, a: Any, b: Any) -> Any:
        return _TYPE(a, b), lambda context, builder, *call: combine(builder, *_operands(context, builder, *call))

    return intrinsic(signature)


least = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
most = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define(function: Callable, instruction: str) -> None:
    pairs = (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)

    @type_callable(function)
    def typer(_: Any) -> Callable:
        return lambda a, b: (
            _TYPE if any(isinstance(a, first) and isinstance(b, last) for first, last in pairs) else None
        )

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: tuple) -> ir.Value:
        return getattr(builder, instruction)(*_operands(context, builder, signature, values))

    for pair in pairs:
        lower_builtin(function, *pair)(build)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), _instruction)
