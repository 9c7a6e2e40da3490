"""A store as the input of another, from which samples or loci are selected."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from popstrata.blocks import PackedBlock
from popstrata.errors import InputError
from popstrata.formats.source import Source, dimensions, loci_per_block
from popstrata.store import Store


def open_store(path: Path) -> Source:
    with Store(path) as store:
        # The new store's digests would vouch for whatever is read.
        if changed := store.changed_parts(store.digests):
            raise InputError(f"The {' and '.join(changed)} in {path} are damaged. Import the data again.")
        samples, n_loci, input_index = replace(store.samples, chosen=None), store.n_loci, store.input_index
        locus_bytes = 10 * int(store.ploidy.max()) * len(samples)

    def blocks(block_bytes: int) -> Iterator[PackedBlock]:
        step = loci_per_block(block_bytes, locus_bytes)
        with Store(path) as store:
            for start in range(0, n_loci, step):
                stop = min(start + step, n_loci)
                yield PackedBlock(store.read_loci(start, stop), store.read_planes(start, stop))

    description = f"{path}: a store of {dimensions(len(samples), n_loci)}"
    return Source(samples, n_loci, description, blocks, input_index=input_index)
