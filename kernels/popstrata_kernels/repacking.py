"""Between bit planes and the other layouts that genotypes arrive in.

Two-bit codes are those of a PLINK bed, four individuals a byte from the low end: 00 is two copies of the
first allele, 01 a missing call, 10 one copy of each allele and 11 two copies of the second.
"""

import numpy as np

from popstrata_kernels.arrays import F32, I8, I16, I32, I64, U64, Array, Bool
from popstrata_kernels.bits import count_common, index, list_common
from popstrata_kernels.jit import inlined, kernel
from popstrata_kernels.planes import ABSENT, MISSING, Planes

_UNSEEN = ABSENT - 1


@inlined
def _even_bits(word: np.uint64) -> np.uint32:
    word &= np.uint64(0x5555555555555555)
    word = (word | word >> np.uint64(1)) & np.uint64(0x3333333333333333)
    word = (word | word >> np.uint64(2)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    word = (word | word >> np.uint64(4)) & np.uint64(0x00FF00FF00FF00FF)
    word = (word | word >> np.uint64(8)) & np.uint64(0x0000FFFF0000FFFF)
    return np.uint32(word | word >> np.uint64(16))


@kernel
def pack_codes(codes: Array, n: int, second_wins_tie: Bool, bits: U64, used: Bool, copies: I64) -> None:
    """Turn codes[locus, byte] into consecutive planes of `bits`, leaving out the empty ones.

    used[locus] says which are there: missing calls, one minor copy, two minor copies. copies[locus] gets the
    count of each allele.
    """
    n_words = bits.shape[1]
    pairs, halves = np.zeros(2 * n_words, np.uint64), np.empty((2, 2 * n_words), np.uint32)
    row, low, high = pairs.view(np.uint8), halves[0].view(np.uint64), halves[1].view(np.uint64)
    everyone = np.full(n_words, ~np.uint64(0))
    everyone[-1] >>= np.uint64(64 * n_words - n)
    plane = 0
    for locus in range(codes.shape[0]):
        for byte in range(codes.shape[1]):
            row[byte] = codes[locus, byte]
        for half in range(2 * n_words):
            halves[0, half] = _even_bits(pairs[half])
            halves[1, half] = _even_bits(pairs[half] >> np.uint64(1))
        low[-1] &= everyone[-1]
        high[-1] &= everyone[-1]
        two_second = count_common(low, high)
        missing, mixed = count_common(low, low) - two_second, count_common(high, high) - two_second
        two_first = n - missing - mixed - two_second
        copies[locus, 0], copies[locus, 1] = 2 * two_first + mixed, 2 * two_second + mixed
        second_major = two_second > two_first or (two_second == two_first and second_wins_tie[locus])
        counts = missing, mixed, two_first if second_major else two_second
        for kind in range(3):
            used[locus, kind] = counts[kind] > 0
            if counts[kind]:
                code = kind + 1 if kind < 2 or not second_major else 0
                flip_low, flip_high = np.uint64((code & 1) - 1), np.uint64((code >> 1) - 1)
                out = bits[plane]
                for word in range(n_words):
                    out[word] = (low[word] ^ flip_low) & (high[word] ^ flip_high) & everyone[word]
                plane += 1


@kernel
def dosage_codes(dosages: I8, codes: Array) -> None:
    """Fill codes[locus, byte] from copies of the second allele, which are negative where missing."""
    single = np.zeros(4 * codes.shape[1], np.uint8)
    fours = single.view(np.uint32)
    for locus in range(dosages.shape[0]):
        for n in range(dosages.shape[1]):
            dosage = dosages[locus, n]
            single[n] = 1 if dosage < 0 else dosage + (dosage > 0)
        for byte in range(codes.shape[1]):
            four = fours[byte]
            codes[locus, byte] = four | four >> np.uint32(6) | four >> np.uint32(12) | four >> np.uint32(18)


@kernel
def take_bits(rows: U64, places: I64) -> U64:
    """[row, word] in which bit i is bit places[i] of the same row. Neighbours are moved together."""
    pieces, n_pieces = np.empty((places.size, 3), np.int64), 0
    for i in range(places.size):
        if i % 64 and places[i] % 64 and places[i] == places[i - 1] + 1:
            pieces[n_pieces - 1, 2] += 1
        else:
            pieces[n_pieces, 0], pieces[n_pieces, 1], pieces[n_pieces, 2] = places[i], i, 1
            n_pieces += 1
    result = np.zeros((rows.shape[0], (places.size + 63) // 64), np.uint64)
    for row in range(rows.shape[0]):
        word = np.uint64(0)
        for piece in range(n_pieces):
            source, target, length = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
            run = rows[row, index(source >> 6)] >> np.uint64(source & 63)
            run &= ~np.uint64(0) >> np.uint64(64 - length)
            word = (word if target & 63 else np.uint64(0)) | run << np.uint64(target & 63)
            result[row, index(target >> 6)] = word
    return result


@kernel
def fill_calls(planes: Planes, calls: I16) -> None:
    """Write each locus's copies, missing and absent ones too, to the first rows of calls[locus]."""
    members, filled = np.empty(64 * planes.bits.shape[1] + 2, np.uint32), np.empty(calls.shape[2], np.uint8)
    for locus in range(calls.shape[0]):
        own = calls[locus]
        own[: planes.ploidy[locus]] = 0
        filled[:] = 0
        for plane in range(planes.plane_start[locus], planes.plane_start[locus + 1]):
            for i in range(list_common(planes.bits[plane], planes.bits[plane], members)):
                for _ in range(min(planes.copies[plane], planes.ploidy[locus] - filled[members[i]])):
                    own[index(filled[members[i]]), members[i]] = planes.allele[plane]
                    filled[members[i]] += 1


@kernel
def add_uncalled(planes: Planes, missing: I64, absent: I64) -> None:
    """Add each individual's missing and absent copies at these loci."""
    members = np.empty(64 * planes.bits.shape[1] + 2, np.uint32)
    for plane in range(planes.allele.size):
        if planes.allele[plane] < 0:
            totals = missing if planes.allele[plane] == MISSING else absent
            for i in range(list_common(planes.bits[plane], planes.bits[plane], members)):
                totals[members[i]] += planes.copies[plane]


@kernel
def number_codes(codes: I32, n_values: int, calls: I16) -> tuple[I32, I64]:
    """Number the codes in each row from 0 as they appear, into `calls`. MISSING and ABSENT stay as they are.

    Returns the codes that got numbers, one row after another, and how many each row has.
    """
    number = np.full(n_values, _UNSEEN, np.int32)
    number[0], number[1] = ABSENT, MISSING
    seen, counts = (
        np.empty(codes.shape[0] * min(codes.shape[1], n_values), np.int32),
        np.zeros(len(codes), np.int64),
    )
    first = 0
    for row in range(codes.shape[0]):
        count = 0
        for i in range(codes.shape[1]):
            slot = index(codes[row, i] - ABSENT)
            if number[slot] == _UNSEEN:
                number[slot], seen[first + count] = count, codes[row, i]
                count += 1
            calls[row, i] = number[slot]
        for i in range(first, first + count):
            number[seen[i] - ABSENT] = _UNSEEN
        counts[row], first = count, first + count
    return seen[:first], counts


@kernel
def round_dosages(dosages: F32, threshold: float, rounded: I8) -> tuple[int, int, int]:
    """Returns how many dosages there are, how many are not whole, and how many were set to MISSING."""
    seen = fractional = dropped = 0
    for i in range(dosages.size):
        known, whole = dosages[i] >= 0, np.rint(dosages[i])
        distance = abs(dosages[i] - whole)
        rounded[i] = np.int32(min(whole, np.float32(127))) if known and distance <= threshold else MISSING
        seen += known
        fractional += known & (distance > 0)
        dropped += known & (distance > threshold)
    return seen, fractional, dropped


@kernel
def dosage_calls(dosages: F32, rounded: I8, calls: I16) -> bool:
    """Rewrite calls[individual, copy], at their ploidy, from the rounded dosages[individual, allele - 1].

    The last column of `calls` is not a copy. Returns False if a dosage is above the ploidy.
    """
    width = calls.shape[1] - 1
    for n in range(calls.shape[0]):
        ploidy, total, least, largest = 0, 0, 0, np.float32(-1)
        for copy in range(width):
            ploidy += calls[n, copy] != ABSENT
        for allele in range(dosages.shape[1]):
            total, least = total + rounded[n, allele], min(least, rounded[n, allele])
            largest = dosages[n, allele] if dosages[n, allele] > largest else largest
        if ploidy == 1 and calls[n, 0] == MISSING and largest >= 0:  # a lone dot has no ploidy of its own
            ploidy = width
        if largest > ploidy + 0.5:
            return False
        for copy in range(ploidy):
            allele, below = 0, ploidy - total
            while below <= copy and allele < dosages.shape[1]:
                below += rounded[n, allele]
                allele += 1
            calls[n, copy] = MISSING if least < 0 or total > ploidy else allele
    return True


@kernel
def turn_calls(by_individual: I16, calls: Array) -> tuple[np.int16, np.int16]:
    """Copy all columns but the last to the first rows of calls[copy, individual]. Returns their range."""
    least, most = np.int16(0), np.int16(0)
    flat, width = by_individual.ravel(), by_individual.shape[1]
    for i in range(flat.size):
        least = min(least, flat[i])
    for copy in range(width - 1):
        row = calls[copy]
        if width == 3:  # a constant stride is vectorised
            for n in range(row.size):
                row[n] = flat[index(3 * n + copy)]
                most = max(most, flat[index(3 * n + copy)])
        else:
            for n in range(row.size):
                row[n] = by_individual[n, copy]
                most = max(most, by_individual[n, copy])
    return least, most
