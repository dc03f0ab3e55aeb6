"""A fiber tree at one wavelength, flattened into the table that the compiled code walks."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fiberhil.core.errors import InputError
from fiberhil.core.faults import EVENT_KINDS, NO_REFLECTION
from fiberhil.core.units import Array

# The columns of a row. A row is a point on a branch, and its last three columns describe the fiber that follows it.
# They are in dB/km, in dB for a pulse of 1 ns, and an index into `FIBER_TYPES`. NaN there means the same fiber goes on.
BRANCH, POSITION_M, KIND, LOSS_DB, REFLECTANCE_DB, ATTENUATION, BACKSCATTER, FIBER_TYPE = range(8)
_EVENT = slice(KIND, ATTENUATION)  # the kind, the loss and the reflectance
_FIBER = slice(ATTENUATION, None)

# The value of `KIND` for each kind of event.
CODE = {kind: code for code, kind in enumerate(EVENT_KINDS)}
SPLITTER = CODE["splitter"]
BRANCH_END = CODE["branch-end"]
END = CODE["end"]  # the farthest of the branches' ends
GHOST = CODE["ghost"]
# Two kinds of row are not events.
PORT = -1  # where a branch starts
JOINT = -2  # where only the fiber changes

OPEN_PC_DB = -14.7  # Fresnel's reflection from a flat end in air
OPEN_APC_DB = -50.0  # assumed for an angled end in air
MAX_ROWS = 50_000

Row = Sequence[float]
# Where a splitter lies: the branch that it ends, and its position [m].
Fork = tuple[int, float]


def point(branch: int, position_m: float, kind: int, loss_db: float, reflectance_db: float) -> list[float]:
    """Return the row of an event after which the same fiber goes on. `kind` is a value of `CODE`."""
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
        ends_branch = (
            rows[:, KIND] >= SPLITTER
        )  # such a row stays last, even if a fault lies at the same place
        order = np.lexsort((ends_branch, rows[:, POSITION_M], rows[:, BRANCH]))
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
                allowed = "ends in no splitter"
                if len(children):
                    allowed = f"leads to branches 1 to {len(children)}"
                raise InputError(f"there is no branch {'.'.join(map(str, ports))}: {where} {allowed}")
            branch = int(children[port - 1])
        return branch

    def rows_of(self, branch: int) -> Array:
        branches = self.rows[:, BRANCH]
        return self.rows[branches.searchsorted(branch) : branches.searchsorted(branch + 1)]

    def span_m(self, branch: int) -> tuple[float, float]:
        """Return where a branch starts and where it ends [m]."""
        rows = self.rows_of(branch)
        return float(rows[0, POSITION_M]), float(rows[-1, POSITION_M])

    def split_ratio(self, branch: int) -> int:
        """Return the product of the numbers of branches at the splitters before this branch."""
        ratio = 1
        for parent in self.path(branch)[:-1]:
            ratio *= int(np.count_nonzero(self.parents == parent))
        return ratio

    def fiber_type(self, branch: int, position_m: float) -> int:
        """Return the index, in `FIBER_TYPES`, of the fiber at a point."""
        rows = self._rows_leading_to(branch)
        is_earlier_fiber = (rows[:, POSITION_M] <= position_m) & ~np.isnan(rows[:, FIBER_TYPE])
        return int(rows[is_earlier_fiber][-1, FIBER_TYPE])

    def _rows_leading_to(self, branch: int) -> Array:
        """Return a copy of the rows from the start of the link to the end of a branch."""
        return np.concatenate([self.rows_of(step) for step in self.path(branch)])

    def reversed(self, branch: int) -> "Network":
        """Return the link as seen from the end of a branch. From there a splitter is only a loss."""
        rows = self._rows_leading_to(branch)
        if rows[-1, KIND] == SPLITTER:
            raise InputError(f"branch {self.names[branch]} ends in a splitter; name one of its branches")
        # Let every row state its fiber.
        for place in range(1, len(rows)):
            if math.isnan(rows[place, ATTENUATION]):
                rows[place, _FIBER] = rows[place - 1, _FIBER]
        # Merge each port into its splitter, which is the row before it.
        ports = np.flatnonzero(rows[:, KIND] == PORT)[1:]
        rows[ports - 1, LOSS_DB] = rows[ports, LOSS_DB]
        rows[ports - 1, _FIBER] = rows[ports, _FIBER]
        rows = np.delete(rows, ports, axis=0)

        # Turn the rows round. The fiber that now follows a row is the one that came before it.
        rows = rows[::-1].copy()
        rows[:-1, _FIBER] = rows[1:, _FIBER]
        far_end_m = float(rows[0, POSITION_M])
        rows[:, POSITION_M] = far_end_m - rows[:, POSITION_M]
        rows[:, BRANCH] = 0
        rows[0, _EVENT] = (PORT, 0, NO_REFLECTION)
        rows[-1, _EVENT] = (END, math.inf, OPEN_PC_DB)
        return Network(rows, parents=np.array([-1]), ports=np.array([0]), far_end_m=far_end_m)

    def connected(self, reflectance_db: float, lead: Row | None = None) -> "Network":
        """Plug the link into an OTDR, directly or through a launch lead.

        Parameters
        ----------
        reflectance_db : float
            [dB] That of the OTDR's own connector.
        lead : row, optional
            The lead's start, at a negative position, and its fiber. The row's loss and reflectance are those of the
            connector at the lead's far end.
        """
        rows = self.rows.copy()
        rows[0, KIND] = CODE["connector"]
        rows[0, REFLECTANCE_DB] = reflectance_db
        if lead is not None:
            # The OTDR's connector moves to the start of the lead, and the lead's connector takes its place.
            rows = np.concatenate([[lead], rows])
            rows[0, _EVENT] = rows[1, _EVENT]
            rows[1, LOSS_DB] = lead[LOSS_DB]
            rows[1, REFLECTANCE_DB] = lead[REFLECTANCE_DB]
        return replace(self, rows=rows)


class Builder:
    """Lays a network from its start, one branch after another.

    A `fiber` argument is a row's last three columns: the attenuation [dB/km], the backscatter [dB] and the type.

    Attributes
    ----------
    branch, position_m : int, float
        Where the next part will be laid.
    """

    def __init__(self, fiber: Row) -> None:
        self.branch = 0
        self.position_m = 0.0
        self._rows = [[self.branch, self.position_m, PORT, 0.0, NO_REFLECTION, *fiber]]
        self._drop_rows: list[Array] = []
        self._parents = [-1]
        self._ports = [0]
        self._backscatter_db = self._rows[0][BACKSCATTER]

    def fiber(self, length_m: float, fiber: Row) -> None:
        """Add a length [m] of fiber."""
        _, backscatter_db, _ = fiber
        if self._rows[-1][POSITION_M] < self.position_m:  # one fiber follows another with no part between
            # A change of backscatter makes a step, so the joint is then an event though it loses nothing.
            kind = JOINT if backscatter_db == self._backscatter_db else CODE["splice"]
            self.event(kind, 0.0)
        self._rows[-1][_FIBER] = fiber
        self.position_m += length_m
        self._backscatter_db = backscatter_db

    def event(self, kind: int, loss_db: float, reflectance_db: float = NO_REFLECTION) -> None:
        """Add an event. `kind` is a value of `CODE`."""
        self._rows.append(point(self.branch, self.position_m, kind, loss_db, reflectance_db))

    def end(self, reflectance_db: float) -> None:
        """End the branch."""
        self.event(BRANCH_END, math.inf, reflectance_db)

    def split(self, loss_db: float, reflectance_db: float = NO_REFLECTION) -> Fork:
        """End the branch in a splitter, and return its place for `start` and `drops`.

        `loss_db` is only the splitter's label. The light loses what each port is given.
        """
        self.event(SPLITTER, loss_db, reflectance_db)
        return self.branch, self.position_m

    def start(self, splitter: Fork, port: int, loss_db: float) -> None:
        """Go on along a new branch, from the port with this number and this loss [dB]."""
        parent, position_m = splitter
        self.branch = len(self._parents)
        self.position_m = position_m
        self._parents.append(parent)
        self._ports.append(port)
        self.event(PORT, loss_db)

    def drops(
        self, splitter: Fork, loss_db: Array, length_m: Array, fiber: Row, end_db: Array | float
    ) -> None:
        """Add a plain fiber to each of a splitter's first ports. For many drops this is quicker than `start`.

        Parameters
        ----------
        loss_db, length_m : array
            [dB, m] Each port's loss, and each drop's length.
        end_db : array or float
            [dB] The reflectance of each drop's end.
        """
        parent, position_m = splitter
        count = len(length_m)
        rows = np.empty((2 * count, FIBER_TYPE + 1))
        ports = rows[0::2]
        ends = rows[1::2]
        ports[:] = [0, position_m, PORT, 0, NO_REFLECTION, *fiber]
        ports[:, BRANCH] = len(self._parents) + np.arange(count)
        ports[:, LOSS_DB] = loss_db
        ends[:] = point(0, 0, BRANCH_END, math.inf, 0)
        ends[:, BRANCH] = ports[:, BRANCH]
        ends[:, POSITION_M] = position_m + length_m
        ends[:, REFLECTANCE_DB] = end_db
        self._drop_rows.append(rows)
        self._parents += [parent] * count
        self._ports += range(1, count + 1)

    def finish(self) -> Network:
        """Return the network. The farthest of the branches' ends becomes its `END`."""
        rows = np.concatenate([self._rows, *self._drop_rows])
        if len(rows) > MAX_ROWS:
            raise InputError(f"the link has more than the limit of {MAX_ROWS} parts")
        if self._drop_rows:
            rows = rows[np.argsort(rows[:, BRANCH], kind="stable")]
        ends_m = np.where(rows[:, KIND] == BRANCH_END, rows[:, POSITION_M], -1)
        rows[ends_m.argmax(), KIND] = END
        return Network(rows, np.array(self._parents), np.array(self._ports))
