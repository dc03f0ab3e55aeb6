"""The table of finding codes. Each module of this package holds the codes of one subject."""

from fiberhil.diagnosis.codes import amplifiers, cables, controllers, traces
from fiberhil.diagnosis.codes.code import Code

# `fiberhil list findings` and the manual list the codes in this order.
CODES: dict[str, Code] = {
    **traces.FILE_CODES,
    **traces.TRACE_CODES,
    **traces.REFERENCE_CODES,
    **traces.PLAN_CODES,
    **traces.PAIR_CODES,
    **cables.CABLE_CODES,
    **cables.JOB_CODES,
    **amplifiers.AMPLIFIER_CODES,
    **amplifiers.LINE_CODES,
    **controllers.CONTROLLER_CODES,
}
