"""What the OTDR recipes share: a scenario can stand in for their random links and instruments."""

import functools
from typing import Any

from fiberhil.core.config import FilePath
from fiberhil.datasets.recipes.base import Recipe
from fiberhil.datasets.recipes.fault_laws import FaultLaws
from fiberhil.formats.toml import read_config
from fiberhil.simulator.otdr import LinkScenario


class OtdrRecipe(Recipe):
    faults: FaultLaws = FaultLaws()
    # Its link, less its faults, and its OTDR. Groups then differ only in their ripple.
    scenario: FilePath | None = None

    @functools.cached_property
    def own(self) -> LinkScenario | None:
        if self.scenario is None:
            return None
        return read_config(self.scenario, LinkScenario).updated(fault=())

    def resolved(self) -> dict[str, Any]:
        return super().resolved() | (
            {"scenario_content": self.own.model_dump(mode="json")} if self.own else {}
        )
