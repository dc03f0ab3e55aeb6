"""The built wheel, in an environment of its own outside the checkout."""

import ast
import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

COMMANDS = (
    "simulate --fault pump1 -o pump1.csv",
    "simulate --fault bend -o bend.sor",
    "generate otdr-windows --count 16 -o windows.h5",
    "example pi_controller.c",
    "example pi_controller.py",
    "bench run probe-campaign",
    "diagnose pump1.csv bend.sor --report report.html",
)


def test_the_wheel_works_from_a_folder_that_it_never_writes_to(pytestconfig, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        pytestconfig.rootpath / "fiberhil", source / "fiberhil", ignore=shutil.ignore_patterns("__pycache__")
    )
    wanted = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(pytestconfig.rootpath / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, source], check=True
    )
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == wanted

    venv.create(home := tmp_path / "environment", symlinks=True)
    subprocess.run([*pip, "--python", home, "install", "--no-deps", "--no-index", wheel], check=True)
    (installed,) = home.glob("lib/*/site-packages")
    # Our dependencies are borrowed. The hook that finds the checkout is not, since .pth files do not nest.
    (installed / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    before = {path: path.stat().st_mtime_ns for path in installed.rglob("*")}
    (work := tmp_path / "work").mkdir()
    settings = os.environ | {"PYTHONPATH": "", "XDG_CACHE_HOME": str(work), "NUMBA_OPT": "0"}

    def run(program, *words):
        done = subprocess.run(
            [home / "bin" / program, *words], cwd=work, env=settings, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("python", "-c", "import fiberhil; print(fiberhil.__file__)").startswith(str(installed))
    printed = [run("fiberhil", *command.split()) for command in COMMANDS]
    assert "pump1 at the end" in printed[-1]
    assert "bend" in (work / "report.html").read_text()
    # Permissions would not stop root, so the folder is watched instead.
    assert {path: path.stat().st_mtime_ns for path in installed.rglob("*")} == before


def test_every_imported_library_is_declared(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = list(project["dependencies"])
    for extra in extras.keys() - {"dev", "peers"}:
        requirements += extras[extra]
    declared = {canonicalize_name(Requirement(line).name) for line in requirements}
    imported = {
        name.partition(".")[0]
        for path in pytestconfig.rootpath.glob("fiberhil/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in (
            [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
        )
    }
    providers = importlib.metadata.packages_distributions()
    needed = {
        canonicalize_name(providers[name][0]) for name in imported - {"fiberhil", *sys.stdlib_module_names}
    }
    assert needed <= declared
