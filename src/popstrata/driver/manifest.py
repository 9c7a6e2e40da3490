"""run.json: what a run was asked to do, and a fingerprint of its data."""

import json
import os
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from popstrata.candidates import Candidates
from popstrata.errors import InputError
from popstrata.files import written_whole
from popstrata.formats import ReadOptions
from popstrata.settings import Settings, Sheets

NAME = "run.json"
VERSION = 3
_AS_IN_VERSION_1 = {"ancestry_loci": "all", "correction": "none"}
_AS_IN_VERSION_2 = {"ancestry": "discrete"}


@dataclass
class Manifest:
    settings: Settings  # with the largest K that is listed, until one is chosen
    candidates: Candidates
    read_options: ReadOptions
    sheets: Sheets
    inputs: list[str]  # absolute paths; none for arrays
    files: dict[str, str]  # each source file's digest
    store: str | None  # the user's own store, if that is the input
    given_in_memory: bool
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:15])
    resumed_at: list[int] = field(default_factory=list)
    # These are filled in once the data have been imported.
    digests: dict[str, str] = field(default_factory=dict)
    labels: list[int] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)  # the columns' names
    reference: list[int] = field(default_factory=list)  # see Known
    recessive: list[str] = field(default_factory=list)  # an allele for each locus, in the input's order
    # These are for a run that chooses its K or its model of ancestry.
    choice: dict[str, Any] = field(default_factory=dict)  # the evidence
    in_grid: bool = False
    follows: str = ""  # the folder, beside this one, whose populations' numbers are kept

    def save(self, folder: Path) -> None:
        with written_whole(folder / NAME) as partial:
            # With this, a folder that has moved together with its store can still find it.
            where = {"version": VERSION, "folder": str(folder.resolve())}
            partial.write_text(json.dumps(where | vars(self), default=asdict) + "\n")

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / NAME
        if not path.is_file():
            raise InputError(
                f"{folder} holds no run to resume: it has no {NAME}. Start one with `popstrata run`."
            )
        try:
            saved = json.loads(path.read_bytes())
            version = saved.pop("version")
            if version == 1:
                saved["settings"] |= _AS_IN_VERSION_1
            if version <= 2:
                saved["settings"] |= _AS_IN_VERSION_2
                saved["candidates"] = {"K": saved["settings"]["K"]}
            if version > VERSION:
                raise InputError(f"{path} is from a newer popstrata. Upgrade popstrata to resume it.")
            first_folder = saved.pop("folder")
            if saved["store"] and not Path(saved["store"]).exists():
                moved = (folder / os.path.relpath(saved["store"], first_folder)).resolve()
                saved["store"] = str(moved) if moved.exists() else saved["store"]
            parts = {
                "settings": Settings,
                "candidates": Candidates,
                "read_options": ReadOptions,
                "sheets": Sheets,
            }
            return cls(**saved | {name: kind(**saved[name]) for name, kind in parts.items()})
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged ({error}). Restore it from a copy, or start again with --overwrite."
            ) from error
