"""The label-free look at the genotypes that precedes a run: ancestry loci, X copies and relatives."""

from popstrata.survey.chromosomes import Kind
from popstrata.survey.grouping import families
from popstrata.survey.record import Reason, Survey
from popstrata.survey.surveying import survey

__all__ = ["Kind", "Reason", "Survey", "families", "survey"]
