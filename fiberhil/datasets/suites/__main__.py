"""Store the statistics of a new suite, or of a suite's new version: python -m fiberhil.datasets.suites

The statistics of a name that has some already are never changed. So rows that have changed need a new name.
"""

import tomllib

import tomli_w

from fiberhil.datasets.suites.catalog import SUITES
from fiberhil.datasets.suites.definition import SuiteDefinition
from fiberhil.datasets.suites.statistics import PROBE_SHARE, STORED_PATH, statistics_of

_HEADING = (
    "# Written by python -m fiberhil.datasets.suites. A suite whose rows change gets a new version.\n\n"
)


def measured_statistics(suite: SuiteDefinition) -> dict[str, object]:
    tables: dict[str, object] = {}
    for set_name in suite.sets:
        tables[set_name] = {
            "whole": statistics_of(suite.make(set_name))._asdict(),
            "probe": statistics_of(suite.make(set_name, PROBE_SHARE))._asdict(),
        }
    return tables


def main() -> None:
    stored = tomllib.loads(STORED_PATH.read_text("utf-8"))
    tables = {}
    for name, suite in SUITES.items():
        tables[name] = stored.get(name) or measured_statistics(suite)
    text = tomli_w.dumps(tables, indent=0)
    one_list_a_line = text.replace("[\n", "[").replace(",\n]", "]").replace(",\n", ", ")
    STORED_PATH.write_text(_HEADING + one_list_a_line, "utf-8")


if __name__ == "__main__":
    main()
