"""Quick paths through the commonest forms of text. Each declines anything else, which a general reader gets.

The text is bytes, and ends with a line end, at which every loop stops.
"""

import numpy as np

from popstrata_kernels.arrays import I8, I32, I64, Array, Bool
from popstrata_kernels.bits import index
from popstrata_kernels.jit import inlined, kernel
from popstrata_kernels.planes import ABSENT, MISSING

DECLINED = -1
_TAB, _END, _COMMA, _MINUS, _DOT, _SLASH, _ZERO, _COLON, _G, _T, _BAR = b"\t\n,-./0:GT|"
_MAX_DIGITS, _MAX_POSITION_DIGITS, _MAX_ALLELES = 9, 15, 100


@inlined
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inlined
def _cell_end(text: Array, at: int) -> int:
    while text[index(at)] != _TAB and text[index(at)] != _END:
        at += 1
    return at


@inlined
def _number(text: Array, at: int) -> tuple[int, int]:
    """The value of the digits from `at` on, and where they end."""
    value = 0
    while _is_digit(text[index(at)]):
        value = 10 * value + (text[index(at)] - _ZERO)
        at += 1
    return value, at


@kernel
def scan_integers(text: Array, separates: Bool, values: I32, lengths: I8) -> int:
    """How many integers a line has between the bytes that `separates` marks. Lengths include the sign."""
    at = count = 0
    while text[index(at)] != _END:
        if separates[text[index(at)]]:
            at += 1
            continue
        negative = text[index(at)] == _MINUS
        value, end = _number(text, at + negative)
        closed = text[index(end)] == _END or separates[text[index(end)]]
        if not closed or not 0 < end - at - negative <= _MAX_DIGITS:
            return DECLINED
        values[index(count)], lengths[index(count)] = -value if negative else value, end - at
        at, count = end, count + 1
    return count


@inlined
def _scan_calls(text: Array, at: int, n_alleles: int, calls: I8) -> int:
    """Fill calls[copy, individual] from a VCF's cells of one or two copies. Returns the next line's start."""
    n = calls.shape[1]
    for individual in range(n):
        calls[1, individual], mark = ABSENT, _END
        for copy in range(2):
            allele, end = (MISSING, at + 1) if text[index(at)] == _DOT else _number(text, at)
            if not 0 < end - at <= 2 or allele >= n_alleles:
                return DECLINED
            calls[copy, individual], mark, at = allele, text[index(end)], end + 1
            if mark != _SLASH and mark != _BAR:
                break
        if mark == _COLON:
            end = _cell_end(text, at)
            mark, at = text[index(end)], end + 1
        if mark != (_TAB if individual < n - 1 else _END):
            return DECLINED
    return at


@inlined
def _append(words: Array, used: int, text: Array, start: int, stop: int) -> int:
    for i in range(stop - start):
        words[index(used + i)] = text[index(start + i)]
    return used + stop - start


@kernel
def scan_sites(text: Array, calls: I8, positions: I64, counts: I64, words: Array) -> tuple[int, int]:
    """Read a line of a VCF for each of calls[locus], with its position and its count of alleles.

    words[0] gets each CHROM and ID, and words[1] the alleles, each with a tab after it. Returns their sizes.
    """
    names, alleles, starts = words[0], words[1], np.empty(10, np.int64)
    at = names_used = alleles_used = 0
    for locus in range(calls.shape[0]):
        starts[0] = at
        for column in range(9):
            end = _cell_end(text, at)
            if end == at or text[end] == _END:
                return DECLINED, DECLINED
            starts[column + 1] = at = end + 1
        positions[locus], end = _number(text, starts[1])
        key = starts[8]
        has_calls = text[key] == _G and text[key + 1] == _T and (text[key + 2] == _COLON or key + 3 == at)
        if not has_calls or end + 1 != starts[2] or end - starts[1] > _MAX_POSITION_DIGITS:
            return DECLINED, DECLINED
        names_used = _append(names, names_used, text, starts[0], starts[1])
        names_used = _append(names, names_used, text, starts[2], starts[3])
        alleles_used, counts[locus] = _append(alleles, alleles_used, text, starts[3], starts[4]), 1
        if text[starts[4]] != _DOT or starts[5] - starts[4] > 2:
            first = alleles_used
            alleles_used = _append(alleles, alleles_used, text, starts[4], starts[5])
            for i in range(first, alleles_used):
                alleles[i] = _TAB if alleles[i] == _COMMA else alleles[i]
                counts[locus] += alleles[i] == _TAB
        at = _scan_calls(text, at, counts[locus], calls[locus])
        if at == DECLINED or counts[locus] > _MAX_ALLELES:
            return DECLINED, DECLINED
    return names_used, alleles_used
