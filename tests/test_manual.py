"""The walk-throughs, run as a reader would paste them, and the manual's links."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fiberhil

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
# The installation page needs a clone, and the Python reference has its examples run as doctests.
NOT_RUN = {"installation.md", "api.md"}
PAGES_WITH_AN_EXAMPLE = [
    page
    for page in sorted(PAGES)
    if page.parent.name in ("how-to", "reference", "physics") and page.name not in NOT_RUN
]
# What each page's text says will be seen, and the files that it tells the reader to open.
PROMISES = {
    "field-engineer": (
        [
            r"south.sor: PASS",
            r"east.sor +fail .* 900\d m, cut",
            r"south.sor +fail .* (699|700)\d m.*\+0\.(09|10)",
            "2 fail, 1 pass",
            "6 closures: 19 pass, 5 fail",
            r"(?s)11 pass, 1 fail.*a bend at 6,?(49|50)\d m.*PASS. 12 fibers.*removed 1 failure.*Repair splice",
            r"west_1550.sor: the loss at 82\d\d m grows with wavelength",
        ],
        ["changes.html", "summary.csv", "cable.xlsx", "cable.html", "signed.html", "signed.xlsx"],
    ),
    "firmware-engineer": (
        [
            r"(?s)PASS.*FAIL.*PASS.*FAIL.*FAIL.*the controller on the socket.*PASS",
            r"worst +\+1\.[45]\d .* [89]\d\d +\(",
            r"worst +\+0\.3\d .*\n\n.*\nslow: ",
            r"(?s)never.*\noscillates: .*Wrote unstable.png.*\noscillates: ",
            r"(?s)( worst [^\n]*\n).*the controller on the socket.*\1",
        ],
        ["first.png", "tuned.png", "tuned.h5", "unstable.png"],
    ),
    "lab-engineer": (
        [
            "Points: 74 of 74",
            "the pumps are off",
            "edfa: nothing to restore",
            r"fit_mae_db 0\.0[01]",
            "after.h5: passive2 at the end",
            r"pump2 +1\.0 +(0\.[89]|1\.0)",
            "likeliest cause: the prompt, which is '>'",
            r'reply = "POUT: \{value\}"',
            "pd2_offset_db = -0.5 dB",
            "Wrote 12 simulated telemetry-windows to again.h5",
        ],
        ["night.png", "exchanges.jsonl", "twin.png"],
    ),
    "researcher": (
        [
            r"\nsame +0\.[56]\d +0\.12",
            r"\nbehind-splitter +0\.[12]",
            r"\nboosting +0\.[56]\d*\nmine +0\.[56]",
            r"synthetic-only +0\.[2-5].*\n.*real-only +0\.[6-8].*\n.*mixed +0\.[6-8]",
        ],
        ["windows.png", "report.html", "table.md", "roc.png"],
    ),
}


def shell(script, folder, *arguments, **settings):
    """Return what a script prints. Whatever it leaves running ends with it."""
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    with (folder / "printed").open("w") as printed:
        process = subprocess.Popen(
            ["bash", "-ec", script, "page", *arguments],
            cwd=folder,
            env=os.environ | {"PATH": path} | settings,
            stdout=printed,
            stderr=printed,
            start_new_session=True,
        )
    try:
        assert process.wait(400) == 0, (folder / "printed").read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return (folder / "printed").read_text()


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/walkthroughs/*.md")), ids=lambda page: page.stem)
def test_a_walkthrough_shows_what_it_says(page, tmp_path):
    blocks = re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL)
    script = "".join(code for _, code in blocks)
    if "\ncc " in script and not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    printed = shell(
        f"python <<'END'\n{script}END\n" if blocks[0][0] == "python" else script, tmp_path, MPLBACKEND="agg"
    )
    patterns, files = PROMISES[page.stem]
    assert [pattern for pattern in patterns if not re.search(pattern, printed)] == [], printed
    assert all((tmp_path / name).stat().st_size for name in files)


def first_example(page):
    """Return the page's first code block as a shell script."""
    language, code = re.search(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL).groups()
    if language == "python":
        return f"python <<'END'\n{code}END\n"
    return code


@pytest.mark.parametrize("page", PAGES_WITH_AN_EXAMPLE, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_a_page_opens_with_an_example_that_runs(page, tmp_path):
    printed = shell(first_example(page), tmp_path, MPLBACKEND="agg")
    assert "Traceback" not in printed
    # `|| true` must not hide a mistake. Only the page on safety shows a refusal on purpose.
    assert ("Error:" in printed) == (page.name == "safety.md"), printed


def test_the_readme_s_python_runs(tmp_path):
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    printed = shell(f"python <<'END'\n{code}END\n", tmp_path, MPLBACKEND="agg")
    assert re.search(r"(?s)unseen-instrument +4000 +0\.7.*FAIL", printed), printed


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"]({page})" not in index] == ["README.md"]


def test_the_citation_and_the_changelog_name_this_version():
    assert f"\nversion: {fiberhil.__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {fiberhil.__version__}" in (ROOT / "CHANGELOG.md").read_text()


def test_the_slurm_script_runs_a_command_over_tls(tmp_path):
    (srun := tmp_path / "srun").write_text('#!/bin/sh\nshift\nexec "$@"\n')  # one task, on this machine
    srun.chmod(0o755)
    command = ["generate", "otdr-windows", "--count", "16", "-o", "shards"]
    printed = shell((ROOT / "docs/cluster.sbatch").read_text(), tmp_path, *command, INTERFACE="lo")
    assert "Wrote 16 simulated samples to shards" in printed
    assert not list(tmp_path.glob(".dask-*"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
