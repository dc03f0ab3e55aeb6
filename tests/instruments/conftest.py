from pathlib import Path

import pytest


@pytest.fixture
def run(fiberhil):
    """Run the campaign that `text` describes on bench.toml, into a.h5."""

    def call(text, *options):
        Path("c.toml").write_text(text)
        return fiberhil("bench run c.toml --bench bench.toml -o a.h5", *options)

    return call
