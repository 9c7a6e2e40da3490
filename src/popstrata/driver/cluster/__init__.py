"""Computing on the workers of a Dask cluster.

Tasks are pure: they read the store, take all else as arguments, and write nothing. So one that is lost or
done twice, or whose client has gone, does no harm. Only the client writes the run's folder.
"""

import contextlib
import importlib.util
from typing import TYPE_CHECKING

from popstrata.driver.interrupts import Interrupts
from popstrata.errors import InputError
from popstrata.settings import Resources

if TYPE_CHECKING:
    from popstrata.driver.cluster.connection import Cluster


def connected(
    resources: Resources, interrupts: Interrupts
) -> contextlib.AbstractContextManager[Cluster | None]:
    """Without a scheduler or a client there is no cluster, and Dask is not imported."""
    if resources.scheduler is None and resources.client is None:
        return contextlib.nullcontext()
    if importlib.util.find_spec("distributed") is None:
        raise InputError(
            "Computing on a cluster needs Dask, which is not installed. Run `pip install 'popstrata[dask]'`."
        )
    from popstrata.driver.cluster.connection import connect

    return connect(resources, interrupts)
