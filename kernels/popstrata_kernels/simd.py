"""Short vectors held in registers. LLVM maps them to AVX2, AVX-512 or NEON, whichever is there.

Loads and stores take flat, unchecked offsets into a contiguous array, which must be padded to suit.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types

from popstrata_kernels.jit import intrinsic


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype} x {lanes})")


class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


extending.register_model(VectorType)(_VectorModel)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    index = ir.IntType(32)
    single = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, index(0))
    return builder.shuffle_vector(single, single, ir.VectorType(index, lanes)(None))


@intrinsic
def zeros(_: Any, array: Any, lanes: Any) -> Any:
    """A vector of zeros with the array's element type. `lanes` is a constant."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(array.dtype, lanes.literal_value)
    return vector(array, lanes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """Read as many elements as `like` has."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[1], values[2], values[0].type), align=1)

    return like(like, array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[0], values[1], values[2].type)
        builder.store(values[2], address, align=1)

    return types.void(array, types.intp, vector), generate


@intrinsic
def add_where(_: Any, vector: Any, bits: Any, amount: Any) -> Any:
    """Add `amount` to lane i of an integer vector wherever bit i is set."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        own_bit = values[0].type([1 << lane for lane in range(vector.lanes)])
        masked = builder.and_(_broadcast(builder, values[1], vector.lanes), own_bit)
        chosen = builder.icmp_unsigned("==", masked, own_bit)
        amounts = _broadcast(builder, values[2], vector.lanes)
        return builder.add(values[0], builder.select(chosen, amounts, values[0].type(None)))

    return vector(vector, vector.dtype, vector.dtype), generate


@intrinsic
def to_float(_: Any, vector: Any) -> Any:
    """Whole numbers below 2³¹ as float32."""
    real = VectorType(types.float32, vector.lanes)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(real))

    return real(vector), generate


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Of two vectors of real numbers."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), *values)

    return left(left, left), generate


@intrinsic
def at_least(_: Any, vector: Any, floor: Any) -> Any:
    """Real numbers, raised to a floor."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        floors = _broadcast(builder, values[1], vector.lanes)
        return builder.select(builder.fcmp_ordered(">", values[0], floors), values[0], floors)

    return vector(vector, vector.dtype), generate


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    """Of float32 numbers."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        words = ir.VectorType(ir.IntType(32), vector.lanes)
        return builder.bitcast(
            builder.and_(builder.bitcast(values[0], words), words(2**31 - 1)), values[0].type
        )

    return vector(vector), generate


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """One number in every lane."""
    return like(like, like.dtype), lambda _, builder, __, values: _broadcast(builder, values[1], like.lanes)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes, added in halves."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        rest, lanes = values[0], vector.lanes
        add = builder.fadd if isinstance(vector.dtype, types.Float) else builder.add
        while lanes := lanes // 2:
            halves = (ir.VectorType(ir.IntType(32), lanes)([*range(i, i + lanes)]) for i in (0, lanes))
            rest = add(*(builder.shuffle_vector(rest, rest, half) for half in halves))
        return builder.extract_element(rest, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def reinterpret(_: Any, vector: Any, like: Any) -> Any:
    """The same bits, as a vector of another type."""
    return like(vector, like), lambda _, builder, __, values: builder.bitcast(values[0], values[1].type)


@intrinsic
def not_below(_: Any, left: Any, right: Any) -> Any:
    """A word whose bit i is set unless lane i is less in `left`. So a NaN sets it."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        flags = builder.bitcast(builder.fcmp_unordered(">=", *values), ir.IntType(left.lanes))
        return builder.zext(flags, ir.IntType(64))

    return types.uint64(left, left), generate


def _define_operator(function: Any, whole: str | None, real: str | None) -> None:
    """Name the instruction for each kind of element. A plain number on either side stands for every lane."""

    def result_type(left: Any, right: Any) -> Any:
        vector, other = (left, right) if isinstance(left, VectorType) else (right, left)
        fits = isinstance(vector, VectorType) and (other == vector or isinstance(other, types.Number))
        return vector if fits else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type
        operands = [
            value
            if kind == vector
            else _broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        if not isinstance(vector.dtype, types.Float):
            return getattr(builder, str(whole))(*operands)
        # Only a product and a sum that are both written with vectors can fuse.
        return getattr(builder, str(real))(*operands, flags=("contract",))

    extending.type_callable(function)(lambda _: result_type)
    for kinds in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        extending.lower_builtin(function, *kinds)(generate)


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.sub, "sub", "fsub")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, None, "fdiv")
_define_operator(operator.and_, "and_", None)
_define_operator(operator.or_, "or_", None)
_define_operator(operator.xor, "xor", None)
_define_operator(operator.lshift, "shl", None)
_define_operator(operator.rshift, "lshr", None)
