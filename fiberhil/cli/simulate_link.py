"""`fiberhil simulate` for a link."""

from pathlib import Path
from typing import Any

from fiberhil.cli import options
from fiberhil.cli.output import number, print_json, print_line, print_table, say
from fiberhil.cli.simulate import Request
from fiberhil.core.faults import FIBER_CLASSES
from fiberhil.core.trace import TrueEvent
from fiberhil.simulator.otdr import FiberFault, LinkScenario

_MAX_BRANCH_ENDS = 16


def run(request: Request, data: dict[str, Any]) -> None:
    request.refuse("a link", "gain_db", "input_dbm")
    options.check_target(request.output, (".sor", ".csv", ".h5", ".hdf5"), request.force)
    scenario = LinkScenario.from_file_data(data, request.scenario or Path())
    kept, varied = request.faults_to_vary(scenario.fault, FiberFault)
    place = {"position_m": request.position_m, "branch": request.branch}
    changed = (fault.updated(loss_db=severity_db, **place) for fault, severity_db in varied)
    scenario = scenario.updated(fault=(*kept, *changed))
    shot = scenario.shoot(request.seed, request.ideal)

    trace = shot.trace
    title = (
        f"{'Ideal' if request.ideal else 'Simulated'} OTDR trace: {trace.wavelength_nm:g} nm, {trace.pulse_width_ns:g} ns, "
        f"{len(trace.level_db):,} points every {trace.spacing_m:g} m, profile {scenario.otdr.profile}"
    )
    if request.as_json:
        settings = {
            name: getattr(trace, name) for name in ("wavelength_nm", "pulse_width_ns", "spacing_m", "start_m")
        }
        print_json(
            settings | {"points": len(trace.level_db), "events": [event._asdict() for event in shot.events]}
        )
    else:
        print_line(title)
        _print_events(shot.events)
    if request.output:
        from fiberhil.formats.records import write_record

        resolved = scenario.model_dump(mode="json") | {
            "receiver": scenario.instrument().model_dump(mode="json")
        }
        write_record(request.output, trace, request.force, request.provenance(resolved), shot.events)
        say(f"Wrote {request.output}")
    if request.plot:
        from fiberhil.reports.figures import saved_figure
        from fiberhil.reports.trace import close_ups, draw_trace, true_marks

        marks = true_marks(shot.events)
        with saved_figure(
            request.plot, title, (12, 7.5 if close_ups(marks) else 5.5), request.force
        ) as figure:
            draw_trace(figure, trace, marks)
        say(f"Wrote {request.plot}")


def _print_events(events: tuple[TrueEvent, ...]) -> None:
    ends = sum(event.kind == "branch-end" for event in events)
    shown = [event for event in events if event.kind != "branch-end" or ends <= _MAX_BRANCH_ENDS]
    rows = [
        [
            number(event.position_m, 1),
            event.kind + " *" * (event.kind in FIBER_CLASSES),
            event.branch,
            number(event.true_loss_db, 3),
            number(event.apparent_loss_db, 3),
            number(event.reflectance_db, 1),
            number(event.snr_db, 1),
            "yes" if event.visible else "no",
        ]
        for event in shown
    ]
    header = [
        "position_m",
        "kind",
        "branch",
        "true_loss_db",
        "apparent_loss_db",
        "reflectance_db",
        "snr_db",
        "visible",
    ]
    print_line()
    print_table(header, rows, "><<>>>><")
    if any(event.kind in FIBER_CLASSES for event in shown):
        print_line("* a fault")
    if len(shown) < len(events):
        print_line(f"Not listed: {ends} branch ends, which --json gives")
