"""Chooses the number of populations, the ancestry model and its prior, before any sampling."""

from popstrata.choice.ancestry import AncestryChoice
from popstrata.choice.chooser import Chooser, KChoice, choose_ancestry, choose_k, working_bytes

__all__ = ["AncestryChoice", "Chooser", "KChoice", "choose_ancestry", "choose_k", "working_bytes"]
