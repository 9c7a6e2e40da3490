"""What all the fits of a run share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from popstrata.driver.interrupts import Interrupts
from popstrata.settings import Resources
from popstrata.store import Store
from popstrata.survey import Survey
from popstrata_kernels.arrays import F64

if TYPE_CHECKING:
    from popstrata.driver.cluster.connection import Cluster


@dataclass(frozen=True)
class Work:
    """Work that is not `durable` saves no checkpoints."""

    store: Store
    survey: Survey
    covariates: F64
    resources: Resources
    interrupts: Interrupts
    durable: bool
    cluster: Cluster | None
