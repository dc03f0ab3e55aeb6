"""One row of the table of finding codes."""

import string
from typing import Literal, NamedTuple

from fiberhil.core.arguments import argument

# "fail": a limit is broken. "doubt": the thing cannot pass, although no limit is broken. "note": the verdict stays.
Effect = Literal["fail", "doubt", "note"]

# What the list of codes shows in place of a finding's own values.
_PLACEHOLDERS = {"at": "X", "end": "Y", "value": "N", "limit": "LIMIT", "subject": "NAME"}


class Code(NamedTuple):
    """One kind of finding.

    Attributes
    ----------
    effect : {"fail", "doubt", "note"}
        What it does to the verdict. A doubt makes the verdict "unfit".
    scope : str
        What it is about, such as "trace", "cable" or "amplifier". The manual groups the codes by it.
    wording : str
        A format string. `{at}` and `{end}` are the finding's `position_m` and `end_m`, and `{value}`, `{limit}` and
        `{subject}` are its fields of those names. `{give[wavelength_nm]}` names an argument, as `wavelength_nm` in
        Python and as `--wavelength-nm` on the command line. Write " m" after a distance, so that it can be
        shown in feet.
    verdict : str or None
        For a doubt, "missing" or "error" if that is its verdict in place of "unfit".
    is_unchecked : bool
        Whether it reports something that was not checked. Every output lists those under `not_checked`.
    meaning : str
        What the list of codes shows, if the wording would not explain the code there.
    """

    effect: Effect
    scope: str
    wording: str
    verdict: str | None = None
    is_unchecked: bool = False
    meaning: str = ""

    @property
    def description(self) -> str:
        """Its `meaning`, or else its wording with a placeholder for each value."""
        description = self.meaning or self._wording_with_placeholders()
        return description[0].upper() + description[1:]

    def _wording_with_placeholders(self) -> str:
        parts = []
        for text, field, _, _ in string.Formatter().parse(self.wording):
            parts.append(text)
            if not field:
                continue
            if field.startswith("give["):
                name = field.removeprefix("give[").removesuffix("]")
                parts.append(argument(name))
            else:
                parts.append(_PLACEHOLDERS.get(field, field.upper()))
        return "".join(parts)
