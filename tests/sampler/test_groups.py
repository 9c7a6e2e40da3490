"""Groups of chains that advance apart, as on a cluster, give the same bits as chains that stay together."""

import numpy as np
import pytest

from popstrata.sampler import groups
from popstrata.sampler.chains import Chains
from popstrata.sampler.known import Known
from popstrata.sampler.sets import SetSpace
from popstrata.settings import Settings
from tests.support.memory import source_of, stream_of

INDIVIDUALS, LOCI = 90, 120
MODELS = {
    "discrete": {"ancestry": "discrete"},
    "more populations than there are": {"ancestry": "discrete", "K": 7, "thin": 2},
    "one population": {"ancestry": "discrete", "K": 1},
    "paper": {"method": "paper"},
    "admixed": {"ancestry": "admixed"},
    "correlated": {"ancestry": "admixed", "frequencies": "correlated", "use_populations": "locations"},
    "reference": {"ancestry": "discrete", "frequencies_from": "reference", "use_populations": "locations"},
    "migrants": {"ancestry": "admixed", "use_populations": "known"},
    "recessive": {"ancestry": "discrete", "frequencies": "independent"},
}


@pytest.mark.parametrize("model", MODELS)
def test_groups_give_the_same_bits(model):
    rng, home = np.random.default_rng(1), np.arange(INDIVIDUALS) % 3
    calls = (rng.random((LOCI, 2, INDIVIDUALS)) < rng.beta(4, 8, (LOCI, 1, 3))[..., home]).astype(np.int16)
    labels = (rng.random(INDIVIDUALS) < 0.1 + 0.8 * calls[7].any(axis=0)).astype(np.int8)
    source, hidden = source_of(calls), np.zeros(LOCI, np.int16) if model == "recessive" else None
    known = Known.of([str(1 + k) for k in home], np.arange(INDIVIDUALS) < 60, hidden)
    options = {"K": 3, "seed": 2, "chains": 4, "sweeps": 50, "burn_in": 34, "start": "random"}
    settings, space = Settings(**options | MODELS[model]), SetSpace(source.chromosome_start, 3, 2)

    def made(group=slice(None)):
        data = stream_of(source, 10, lambda stop: space.horizon(stop, 2))
        return Chains(data, labels, settings, space, known=known, group=group)

    together, apart, parts = made(), made(), [slice(0, 1), slice(1, 4)]
    members = [made(group) for group in parts]
    own = groups.by_chain(apart, groups.shapes_of(members[0]))
    together.start()
    apart.start()
    while not together.schedule.finished:
        together.sweep()
    while not apart.schedule.finished:
        if groups.must_meet(apart.schedule):
            apart.sweep()
            continue
        for group, member in zip(parts, members, strict=True):
            groups.load(member, groups.cut(apart, group, own))
            groups.sweep_apart(member, 7)
        groups.join(apart, parts, [member.snapshot() for member in members], own)
    expected, found = together.snapshot(), apart.snapshot()
    assert list(found) == list(expected)
    assert [name for name in expected if found[name].tobytes() != expected[name].tobytes()] == []
