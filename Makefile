PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

# Python compiles what is imported, which is far less than pip would.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint kernels bench browser prometheus

demo: .venv/installed
	$(BIN)/fiberhil simulate --fault pump1 --plot demo/pump1.png -o demo/pump1.csv --force
	$(BIN)/fiberhil generate edfa-itst --count 1200 -o demo/edfa.h5 --force
	$(BIN)/fiberhil inspect demo/edfa.h5 --plot demo/edfa.png --force

test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 lint kernels .venv/gnpy/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiled beside the lint, so that the test processes do not each do it.
kernels: .venv/installed
	$(BIN)/fiberhil simulate --fault pump1 > /dev/null
	$(BIN)/fiberhil simulate --fault tap > /dev/null

# For the viewer's tests, which are skipped without it. So a failure to install it fails nothing.
APT = $(if $(filter 0,$(shell id -u)),,sudo --non-interactive) env DEBIAN_FRONTEND=noninteractive timeout 300 apt-get -qq
browser:
	command -v chromium || { $(APT) update; $(APT) install --no-install-recommends chromium > /dev/null; } \
		|| echo "Chromium could not be installed, so the browser tests will be skipped"

# For the monitor's test against a real server. The package is only unpacked, since installing it
# would start a service that listens on every interface.
prometheus: .venv/installed browser
	command -v prometheus || test -x $(BIN)/prometheus || { \
		$(APT) update && cd .venv && apt-get -qq download prometheus && dpkg --extract prometheus_*.deb prometheus \
		&& ln -s ../prometheus/usr/bin/prometheus ../prometheus/usr/bin/promtool bin/; } \
		|| echo "Prometheus could not be fetched, so its test will be skipped"

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

# A test peer whose pins clash with ours.
.venv/gnpy/installed:
	$(PYTHON) -m venv .venv/gnpy
	.venv/gnpy/bin/python -m pip install --quiet --no-compile gnpy==3.0.1
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) ".[dev,peers]"
	touch $@
