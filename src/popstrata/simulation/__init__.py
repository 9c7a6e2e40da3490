"""Simulated case/control studies with hidden populations, and scores against their truth."""

from popstrata.simulation.scenario import Scenario
from popstrata.simulation.scoring import accuracy, best_relabelling
from popstrata.simulation.study import Study, simulate_study
from popstrata.simulation.writing import write_study

__all__ = ["Scenario", "Study", "accuracy", "best_relabelling", "simulate_study", "write_study"]
