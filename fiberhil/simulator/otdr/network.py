"""A fiber tree at one wavelength, flattened into the table that the compiled code walks."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import EVENT_KINDS, NO_REFLECTION
from fiberhil.core.units import Array

# A row is a point on a branch, with the fiber that follows it. NaN there means the same as before.
BRANCH, POSITION_M, KIND, LOSS_DB, REFLECTANCE_DB, ATTENUATION, BACKSCATTER, FIBER_TYPE = range(8)
CODE = {kind: code for code, kind in enumerate(EVENT_KINDS)}
# Rows that are no events: where a branch starts, and where only the attenuation changes.
PORT, JOINT = -1, -2
SPLITTER, BRANCH_END, END, GHOST = (CODE[kind] for kind in ("splitter", "branch-end", "end", "ghost"))
OPEN_PC_DB, OPEN_APC_DB = -14.7, -50.0
MAX_ROWS = 50_000

Row = Sequence[float]


def point(branch: int, position_m: float, kind: int, loss_db: float, reflectance_db: float) -> list[float]:
    return [branch, position_m, kind, loss_db, reflectance_db, math.nan, math.nan, math.nan]


@dataclass(frozen=True)
class Network:
    """Rows in order of branch and position. Branch 0 is the trunk, and a branch comes after its parent.

    Each branch ends in a splitter or an end. Positions count from the start of the link.
    """

    rows: Array
    parents: Array  # of each branch; −1 for the trunk
    ports: Array  # each branch's number at its splitter, from 1
    far_end_m: float = math.nan  # of a reversed link: where its start lies, counted from the near end

    def with_rows(self, added: Sequence[Row]) -> "Network":
        """Return the network with more points, such as faults."""
        if not added:
            return self
        rows = np.concatenate([self.rows, added])
        order = np.lexsort((rows[:, KIND] >= SPLITTER, rows[:, POSITION_M], rows[:, BRANCH]))
        return replace(self, rows=rows[order])

    @property
    def length_m(self) -> float:
        return float(self.rows[:, POSITION_M].max())

    @property
    def longest_branch(self) -> int:
        return int(self.rows[self.rows[:, KIND] == END, BRANCH][0])

    def path(self, branch: int) -> list[int]:
        """Return the branches from the trunk to this one."""
        path = [branch]
        while path[0]:
            path.insert(0, int(self.parents[path[0]]))
        return path

    @functools.cached_property
    def names(self) -> list[str]:
        """Each branch's name: "2.3" for port 3 of the splitter on branch 2, and "" for the trunk."""
        names = [""]
        for parent, port in zip(self.parents[1:].tolist(), self.ports[1:].tolist(), strict=True):
            names.append(f"{names[parent]}.{port}" if parent else str(port))
        return names

    def find(self, ports: Sequence[int]) -> int:
        """Return the branch that is reached through these ports."""
        branch = 0
        for port in ports:
            children = np.flatnonzero(self.parents == branch)
            if not 1 <= port <= len(children):
                where = f"branch {self.names[branch]}" if branch else "the trunk"
                allowed = (
                    f"leads to branches 1 to {len(children)}" if len(children) else "ends in no splitter"
                )
                raise InputError(f"there is no branch {'.'.join(map(str, ports))}: {where} {allowed}")
            branch = int(children[port - 1])
        return branch

    def rows_of(self, branch: int) -> Array:
        branches = self.rows[:, BRANCH]
        return self.rows[branches.searchsorted(branch) : branches.searchsorted(branch + 1)]

    def span_m(self, branch: int) -> tuple[float, float]:
        rows = self.rows_of(branch)
        return float(rows[0, POSITION_M]), float(rows[-1, POSITION_M])

    def split_ratio(self, branch: int) -> int:
        """Return the product of the numbers of branches at the splitters before this branch."""
        return math.prod(int((self.parents == step).sum()) for step in self.path(branch)[:-1])

    def fiber_type(self, branch: int, position_m: float) -> int:
        """Return the index, in `FIBER_TYPES`, of the fiber at a point."""
        rows = np.concatenate([self.rows_of(step) for step in self.path(branch)])
        return int(rows[(rows[:, POSITION_M] <= position_m) & ~np.isnan(rows[:, FIBER_TYPE])][-1, FIBER_TYPE])

    def reversed(self, branch: int) -> "Network":
        """Return the link as seen from the end of a branch. From there a splitter is only a loss."""
        rows = np.concatenate([self.rows_of(step) for step in self.path(branch)])
        if rows[-1, KIND] == SPLITTER:
            raise InputError(f"branch {self.names[branch]} ends in a splitter; name one of its branches")
        for place in range(1, len(rows)):
            if math.isnan(rows[place, ATTENUATION]):
                rows[place, ATTENUATION:] = rows[place - 1, ATTENUATION:]
        ports = np.flatnonzero(rows[:, KIND] == PORT)[1:]
        rows[ports - 1, LOSS_DB] = rows[ports, LOSS_DB]
        rows[ports - 1, ATTENUATION:] = rows[ports, ATTENUATION:]
        rows = np.delete(rows, ports, axis=0)[::-1].copy()
        rows[:-1, ATTENUATION:] = rows[1:, ATTENUATION:]
        far_end_m = float(rows[0, POSITION_M])
        rows[:, POSITION_M] = far_end_m - rows[:, POSITION_M]
        rows[:, BRANCH] = 0
        rows[0, KIND:ATTENUATION] = PORT, 0, NO_REFLECTION
        rows[-1, KIND:ATTENUATION] = END, math.inf, OPEN_PC_DB
        return Network(rows, np.array([-1]), np.array([0]), far_end_m)

    def connected(self, reflectance_db: float, lead: Row | None = None) -> "Network":
        """Plug the link into an OTDR's connector, directly or through a lead, the row of a launch fiber.

        That row's loss and reflectance are those of the connector at its far end.
        """
        rows = self.rows.copy()
        rows[0, KIND], rows[0, REFLECTANCE_DB] = CODE["connector"], reflectance_db
        if lead is not None:
            rows = np.concatenate([[lead], rows])
            rows[0, KIND:ATTENUATION] = rows[1, KIND:ATTENUATION]
            rows[1, LOSS_DB], rows[1, REFLECTANCE_DB] = lead[LOSS_DB], lead[REFLECTANCE_DB]
        return replace(self, rows=rows)


class Builder:
    """Lay a network branch by branch. `fiber` is attenuation [dB/km], backscatter [dB] and type."""

    def __init__(self, fiber: Row) -> None:
        self._rows = [[*point(0, 0.0, PORT, 0.0, NO_REFLECTION)[:ATTENUATION], *fiber]]
        self._blocks: list[Array] = []
        self._parents, self._ports = [-1], [0]
        self.branch, self.position_m, self._backscatter_db = 0, 0.0, fiber[1]

    def fiber(self, length_m: float, fiber: Row) -> None:
        if self._rows[-1][POSITION_M] < self.position_m:
            # A change of backscatter makes a step, so the joint is an event though it loses nothing.
            self.event(CODE["splice"] if fiber[1] != self._backscatter_db else JOINT, 0.0)
        self._rows[-1][ATTENUATION:] = fiber
        self.position_m += length_m
        self._backscatter_db = fiber[1]

    def event(self, kind: int, loss_db: float, reflectance_db: float = NO_REFLECTION) -> None:
        self._rows.append(point(self.branch, self.position_m, kind, loss_db, reflectance_db))

    def end(self, reflectance_db: float) -> None:
        self.event(BRANCH_END, math.inf, reflectance_db)

    def split(self, loss_db: float, reflectance_db: float = NO_REFLECTION) -> tuple[int, float]:
        """End the branch in a splitter, and return it for `start` and `drops`. The ports carry the loss."""
        self.event(SPLITTER, loss_db, reflectance_db)
        return self.branch, self.position_m

    def start(self, splitter: tuple[int, float], port: int, loss_db: float) -> None:
        """Go on along a new branch."""
        self.branch, self.position_m = len(self._parents), splitter[1]
        self._parents.append(splitter[0])
        self._ports.append(port)
        self.event(PORT, loss_db)

    def drops(
        self, splitter: tuple[int, float], loss_db: Array, length_m: Array, fiber: Row, end_db: Array | float
    ) -> None:
        """Add a plain fiber to each of a splitter's first ports, all at once."""
        count = len(length_m)
        block = np.empty((count, 2, FIBER_TYPE + 1))
        block[:, 0] = [0, splitter[1], PORT, 0, NO_REFLECTION, *fiber]
        block[:, 1] = point(0, 0, BRANCH_END, math.inf, 0)
        block[:, :, BRANCH] = len(self._parents) + np.arange(count)[:, None]
        block[:, 0, LOSS_DB] = loss_db
        block[:, 1, POSITION_M], block[:, 1, REFLECTANCE_DB] = splitter[1] + length_m, end_db
        self._blocks.append(block.reshape(2 * count, -1))
        self._parents += [splitter[0]] * count
        self._ports += range(1, count + 1)

    def finish(self) -> Network:
        rows = np.concatenate([self._rows, *self._blocks])
        if len(rows) > MAX_ROWS:
            raise InputError(f"the link has more than the limit of {MAX_ROWS} parts")
        if self._blocks:
            rows = rows[np.argsort(rows[:, BRANCH], kind="stable")]
        rows[np.argmax(np.where(rows[:, KIND] == BRANCH_END, rows[:, POSITION_M], -1)), KIND] = END
        return Network(rows, np.array(self._parents), np.array(self._ports))
