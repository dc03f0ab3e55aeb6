"""The cover of a report that a customer signs: the job's details and logo, the instruments, and the limits in words."""

import datetime
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fiberhil.core.errors import InputError
from fiberhil.core.files import read_bytes
from fiberhil.core.protection import protect
from fiberhil.core.trace import Trace
from fiberhil.core.units import worded_distance
from fiberhil.diagnosis.job import Job
from fiberhil.diagnosis.limits import Limits
from fiberhil.diagnosis.traces.review import ReviewedEdit
from fiberhil.reports.pages import png_url
from fiberhil.reports.text import Table

MAX_LOGO_MB = 20
MAX_LOGO_PIXELS = 25_000_000
_LOGO_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP")
_LOGO_BOX_PIXELS = (900, 300)  # enough to print sharply at the size that a report gives the logo
_MAX_LISTED = 4  # operators or instruments; any more are only counted
_INSTRUMENT_KEYS = ("supplier", "mainframe", "mainframe_serial", "module", "module_serial")

Facts = list[tuple[str, str]]  # the rows of a table: a name, and its text


class Logo(NamedTuple):
    """An image that has been decoded and encoded again, so that nothing else from its file enters a report."""

    png: bytes
    width: int
    height: int

    @property
    def url(self) -> str:
        return png_url(self.png)


def logo_of(job: Job) -> Logo | None:
    """Read the job's logo, if it names one."""
    if not job.logo:
        return None
    from PIL import Image

    path = job.path_of(job.logo)
    protect(path)
    try:
        with Image.open(io.BytesIO(read_bytes(path, MAX_LOGO_MB)), formats=_LOGO_FORMATS) as image:
            if image.width * image.height > MAX_LOGO_PIXELS:
                raise Image.DecompressionBombError
            logo = image.convert("RGBA")
    except InputError as error:
        raise InputError(f"the job's logo, {error}") from None
    except Image.DecompressionBombError:
        raise InputError(f"the job's logo, {path}, is over the limit of {MAX_LOGO_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(f"the job's logo, {path}, is not an image in {', '.join(_LOGO_FORMATS)}") from None
    logo.thumbnail(_LOGO_BOX_PIXELS)
    content = io.BytesIO()
    logo.save(content, "PNG")
    return Logo(content.getvalue(), logo.width, logo.height)


def details(job: Job, traces: Sequence[Trace]) -> Facts:
    """Return who measured what, when, and with which instruments. What the job says overrides what the traces say."""
    facts = {
        "Customer": job.customer,
        "Contractor": job.contractor,
        "Technician": job.technician or _from_files(traces, "operator"),
        "Cable": _from_files(traces, "cable_id"),
        "End A": job.end_a or _from_files(traces, "location_a"),
        "End B": job.end_b or _from_files(traces, "location_b"),
        "Measured": _days(traces),
        "Instruments": _from_files(traces, *_INSTRUMENT_KEYS),
        "Origin of the traces": ", ".join(sorted({trace.origin for trace in traces})),
        "Wavelengths": _different_values((trace.wavelength_nm for trace in traces), "{:.0f} nm"),
        "Pulses": _different_values((trace.pulse_width_ns for trace in traces), "{:.0f} ns"),
        "Group index": _different_values((trace.group_index for trace in traces), "{:.4f}"),
    }
    if job.helix_percent is not None:
        facts["Helix factor"] = f"{job.helix_percent:g} %"
    return _filled(facts)


def _filled(facts: dict[str, str]) -> Facts:
    return [(name, text) for name, text in facts.items() if text]


def _from_files(traces: Sequence[Trace], *keys: str) -> str:
    """List the most common texts that the traces have under these keys of their `info`."""
    texts: Counter[str] = Counter()
    for trace in traces:
        text = " ".join(trace.info[key] for key in keys if key in trace.info)
        if text:
            texts[text] += 1
    common = [text for text, _ in texts.most_common(_MAX_LISTED)]
    if len(texts) > _MAX_LISTED:
        common.append(f"and {len(texts) - _MAX_LISTED} more")
    return "; ".join(common)


def _different_values(values: Iterable[float | None], template: str) -> str:
    """List the known values in ascending order. Values that are formatted alike appear once."""
    known = sorted({value for value in values if value})
    texts = [template.format(value) for value in known]
    return ", ".join(dict.fromkeys(texts))


def _days(traces: Sequence[Trace]) -> str:
    times_s = [trace.unix_time_s for trace in traces if trace.unix_time_s]
    if not times_s:
        return ""
    first = datetime.datetime.fromtimestamp(min(times_s), datetime.UTC).date()
    last = datetime.datetime.fromtimestamp(max(times_s), datetime.UTC).date()
    return str(first) if first == last else f"{first} to {last}"


def limits_in_words(limits: Limits, distance_unit: str, is_cable: bool) -> Facts:
    """Describe each limit that applies.

    Parameters
    ----------
    limits : Limits
        From `Limits.for_trace`, so that the defaults for the fiber and the wavelength are filled in.
    distance_unit : str
        "m" or "ft".
    is_cable : bool
        Some limits apply only to a cable, and others only to a single link.
    """
    facts = {
        "Splice loss": _at_most(limits.splice_db),
        "Connector loss": _at_most(limits.connector_db),
        "Loss in either direction alone": _at_most(limits.one_way_db),
        "Loss away from the closures": _at_most(limits.mid_span_db if is_cable else None),
        "Mean splice loss of a fiber": _at_most(limits.mean_splice_db),
        "Reflectance": _at_most(limits.reflectance_db),
        "Attenuation": _at_most(limits.attenuation_db_per_km, "dB/km"),
        "Total loss": _at_most(limits.total_loss_db),
    }
    budget = limits.budget
    if budget:
        facts["Loss budget"] = (
            f"{budget.db_per_km:g} dB/km, and {budget.splice_db:g} dB for each splice, "
            f"and {budget.connector_db:g} dB for each connector"
        )
    if limits.return_loss_db:
        facts["Return loss"] = f"at least {limits.return_loss_db:g} dB"
    if limits.expected_length_m:
        length = worded_distance(limits.expected_length_m, distance_unit)
        facts["Length"] = f"{length}, within {limits.length_tolerance_percent:g} % and one and a half pulses"
    if limits.change_db and not is_cable:
        facts["Added loss since the reference"] = _at_most(limits.change_db)
    if limits.splitters is not None and not is_cable:
        facts["Splitters"] = "the link has some" if limits.splitters else "the link has none"
    return _filled(facts)


def table_of_edits(edits: Iterable[ReviewedEdit]) -> Table:
    """Return a row for each of the engineer's edits, with its reason and its effect on the verdict."""
    rows = []
    for reviewed in edits:
        effects = ". ".join(reviewed.effects) or "It removed no failure"
        rows.append([reviewed.edit.file, reviewed.change, reviewed.edit.why, effects])
    return Table(["file", "edit", "reason", "effect"], rows, "<<<<")


def _at_most(limit: float | None, unit: str = "dB") -> str:
    if limit is None:
        return ""
    return f"at most {limit:g} {unit}".replace("-", "−")
