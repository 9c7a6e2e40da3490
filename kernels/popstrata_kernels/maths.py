"""Elementary functions without branches or library calls, so that loops over them are vectorised.

Each is a plain series after range reduction, good to a few units in the last place of its argument's type.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from popstrata_kernels.arrays import F32, Array
from popstrata_kernels.jit import by_type, inlined, intrinsic, reduction

_INTEGER_LIKE: dict[int, Any] = {32: np.int32, 64: np.int64}
_REAL: dict[int, Any] = {32: np.float32, 64: np.float64}


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule in the type of x, with a tuple of coefficients that starts at the constant term."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        real = values[0].type
        multiply_add = builder.module.declare_intrinsic(
            "llvm.fmuladd", [real], ir.FunctionType(real, [real] * 3)
        )
        terms = [
            context.cast(builder, builder.extract_value(values[1], i), coefficients.dtype, x)
            for i in range(len(coefficients))
        ]
        total = terms.pop()
        while terms:
            total = builder.call(multiply_add, [total, values[0], terms.pop()])
        return total

    return x(x, coefficients), generate


@by_type
def log(x: Any) -> Any:
    """The logarithm of a positive, normal number."""
    real, integer = _REAL[x.bitwidth], _INTEGER_LIKE[x.bitwidth]
    mantissa_bits = int(np.finfo(real).nmant)
    root_half = real(math.sqrt(0.5)).view(integer)
    series = tuple(2 / (2 * i + 1) for i in range(5 if x.bitwidth == 32 else 10))

    def implementation(x: Any) -> Any:
        bits = real(x).view(integer)
        exponent = integer(integer(bits - root_half) >> mantissa_bits)
        mantissa = integer(bits - (exponent << mantissa_bits)).view(real)
        ratio = (mantissa - real(1)) / (mantissa + real(1))
        return ratio * polynomial(ratio * ratio, series) + real(np.int32(exponent)) * real(math.log(2))

    return implementation


_EXP_SERIES = tuple(1 / math.factorial(i) for i in range(7))
_SINE_SERIES = tuple((-1) ** i / math.factorial(2 * i + 1) for i in range(7))
_STIRLING_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)


@inlined
def exp(x: Any) -> Any:
    """The exponential of a float32, held between exp(-80) and exp(80)."""
    x = np.float32(-80) if x < np.float32(-80) else x
    x = np.float32(80) if x > np.float32(80) else x
    # Adding 1.5 · 2^23 rounds to a whole number, which lands in the low bits.
    shifted = x * np.float32(1 / math.log(2)) + np.float32(12582912)
    whole = shifted - np.float32(12582912)
    rest = x - whole * np.float32(355 / 512) - whole * np.float32(math.log(2) - 355 / 512)
    power = np.int32((np.float32(shifted).view(np.int32) + 127) << 23).view(np.float32)
    return polynomial(rest, _EXP_SERIES) * power


@inlined
def sine(angle: Any) -> Any:
    """The sine of a float32 between -π/2 and π/2."""
    return angle * polynomial(angle * angle, _SINE_SERIES)


@inlined
def log_gamma(x: Any) -> Any:
    """ln Γ(x) of a positive float64, to 1e-11: Stirling's series at x + 6, stepped back down."""
    rising = x * (x + 5.0)
    rising = rising * (rising + 4.0) * (rising + 6.0)
    shifted = x + 6.0
    inverse = 1.0 / shifted
    stirling = (shifted - 0.5) * log(shifted) - shifted + 0.5 * math.log(2 * math.pi)
    return stirling + inverse * polynomial(inverse * inverse, _STIRLING_SERIES) - log(rising)


@reduction
def dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(left.size):
        total += np.float64(left[i] * right[i])
    return total


@reduction
def total(values: F32) -> float:
    result = 0.0
    for i in range(values.size):
        result += np.float64(values[i])
    return result
