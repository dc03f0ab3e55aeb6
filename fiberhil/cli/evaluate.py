"""`fiberhil evaluate`"""

from pathlib import Path
from typing import Any

import click

from fiberhil.cli import options
from fiberhil.cli.output import print_json, print_line, print_table, say


@click.command()
@click.argument("folder", type=options.PATH)
@click.argument("data", nargs=-1, required=True, type=options.PATH)
@click.option(
    "--split",
    type=click.Choice(["test", "validation", "train", "all"], False),
    default="test",
    help="[default: test]",
)
@click.option("--report", type=options.PATH, metavar="FILE.html", help="Write a report with plots.")
@options.as_json
@options.force
def evaluate(
    folder: Path, data: tuple[Path, ...], split: str, report: Path | None, as_json: bool, force: bool
) -> None:
    """Score a saved model on a dataset's test split."""
    from fiberhil.cli import learning
    from fiberhil.diagnosis.learning import evaluation
    from fiberhil.diagnosis.learning.storage import load_model
    from fiberhil.diagnosis.models.samples import Samples

    options.check_target(report, (".html", ".htm"), force)
    model = load_model(folder)
    with learning.opened(data) as datasets:
        samples = Samples(datasets, model.signature, split, model=model.name)
        result = evaluation.evaluate(model, samples)
        title = f"{model.name} on {', '.join(path.name for path in data)}, {split} split"
        if unknown := sorted(
            {name for one in datasets for name in one.description.class_names} - set(model.signature.classes)
        ):
            say(f"Left out, since the model does not know them: the samples of {', '.join(unknown)}")
        if as_json:
            print_json(result.figures | {"split": split, "classes_left_out": unknown})
        else:
            _print(title, result.figures)
        if report:
            from fiberhil.reports.evaluation import write_report

            write_report(report, model, samples, result, title, force)
            say(f"Wrote {report}")


def _print(title: str, figures: dict[str, Any]) -> None:
    def shown(value: Any) -> str:
        if value is None or value != value:
            return ""
        return f"{value:.4f}" if isinstance(value, float) and value < 100 else f"{value:,.0f}"

    print_line(f"{title}: {figures['samples']:,} samples, origin {figures['origin']}")
    singles = {
        name: value for name, value in figures.items() if isinstance(value, int | float) and name != "samples"
    }
    tables = {
        "figure": {name: {"value": value} for name, value in singles.items()},
        "class": figures["per_class"],
    }
    if "detection" in figures:
        tables["stage 1" if figures["model"].startswith("two-stage") else "detection"] = {
            "alarm if P(normal) < 0.5": figures["detection"]
        }
    for heading, rows in (
        tables | {"look-alike group, summed": figures["per_group"]} | figures["by"]
    ).items():
        columns = list(next(iter(rows.values())))
        print_line()
        print_table(
            [heading, *columns],
            [[name, *map(shown, row.values())] for name, row in rows.items()],
            "<" + ">" * len(columns),
        )
