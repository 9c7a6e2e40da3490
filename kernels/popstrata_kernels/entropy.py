"""The cost n·H of a cell (eq. 22), as whole numbers so that equal tables tie exactly.

A cell's cases and controls are packed into one number, cases · stride + controls. Packed tallies add and
subtract like the counts in them, and index a table directly.
"""

from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels.arrays import I32, I64, Array
from popstrata_kernels.bits import index
from popstrata_kernels.jit import inlined

UNITS_PER_NAT = 2**20
_LARGEST_TABLE = 2**19  # its cells cost at most about 1,000 nats, which fits in 31 bits


class Costs(NamedTuple):
    n_log_n: I64  # [count]
    by_tally: I32  # [tally] for cells with few enough cases
    stride: int
    increment: Array  # [individual] what each adds to a tally; its type is the type of all tallies


def tabulate_costs(is_case: Array, is_control: Array) -> Costs:
    n_cases, n_controls = int(is_case.sum()), int(is_control.sum())
    stride = n_controls + 1 | 1  # odd, so that the table's rows spread over the cache
    count = np.arange(n_cases + stride + 1)
    n_log_n = np.rint(count * np.log(np.maximum(count, 1)) * UNITS_PER_NAT).astype(np.int64)
    n_tallies = (n_cases + 1) * stride
    cases, controls = np.divmod(np.arange(min(n_tallies, _LARGEST_TABLE)), stride)
    by_tally = n_log_n[cases + controls] - n_log_n[cases] - n_log_n[controls]
    increment = (is_case * stride + is_control).astype(np.int32 if n_tallies < 2**31 else np.int64)
    return Costs(n_log_n, by_tally.astype(np.int32), stride, increment)


@inlined
def cost(costs: Costs, tally: Any) -> Any:
    if tally < costs.by_tally.size:
        return np.int64(costs.by_tally[index(tally)])
    cases = index(tally) // index(costs.stride)
    controls = index(tally) - cases * index(costs.stride)
    return costs.n_log_n[cases + controls] - costs.n_log_n[cases] - costs.n_log_n[controls]
