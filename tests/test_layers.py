"""What import-linter cannot say."""

import graphlib
import subprocess
import sys

import grimp


def test_no_two_files_import_each_other():
    """Imports inside functions, and for type checking alone, count too."""
    graph = grimp.build_graph("fiberhil", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 200


def test_importing_and_asking_for_help_load_nothing_slow():
    code = "import sys, fiberhil, fiberhil.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "click" in loaded
    assert not {"torch", "numba", "matplotlib", "numpy", "pandas", "h5py", "pydantic"} & set(loaded)
