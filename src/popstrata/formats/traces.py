"""Traces as netCDF-4, in the layout that ArviZ opens."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np

from popstrata import hdf5
from popstrata.files import written_whole
from popstrata_kernels.arrays import I64, Array

if TYPE_CHECKING:
    import pandas as pd

VERSION = 1
_DIMENSIONS = ("chain", "draw", "population")
_SAMPLE_STATS = ("moved", "mode", "acceptance")


def write_traces(path: Path, traces: dict[str, Array], sweeps: I64) -> None:
    """traces are [draw, chain] or [draw, chain, population]. Each draw is labelled by its sweep, from 1."""
    with written_whole(path) as partial, hdf5.writing(partial, track_order=True) as file:
        file.attrs.update(inference_library="popstrata", version=VERSION)
        for name, trace in sorted(traces.items()):
            group = file.require_group("sample_stats" if name in _SAMPLE_STATS else "posterior")
            dataset = group.create_dataset(name, data=trace.swapaxes(0, 1))
            labels = (np.arange(trace.shape[1]), sweeps, np.arange(trace.shape[-1]) + 1)
            for axis, dimension, values in zip(dataset.dims, _DIMENSIONS, labels, strict=False):
                if dimension not in group:
                    group.create_dataset(dimension, data=values).make_scale(dimension)
                axis.attach_scale(group[dimension])


def parse_traces(content: bytes) -> pd.DataFrame:
    """One row for each kept sweep of each chain."""
    import pandas as pd

    with h5py.File(io.BytesIO(content)) as file:
        chains, sweeps = file["posterior/chain"][:], file["posterior/draw"][:]
        columns = {"chain": np.repeat(chains, len(sweeps)), "sweep": np.tile(sweeps, len(chains))}
        for name, dataset in (item for group in file.values() for item in group.items()):
            if dataset.ndim == 2:
                columns[name] = dataset[:].ravel()
            elif dataset.ndim == 3:
                columns |= {f"{name}_pop{k + 1}": dataset[:, :, k].ravel() for k in range(dataset.shape[2])}
    return pd.DataFrame(columns)
