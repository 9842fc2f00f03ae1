# `make demo`, `make up` and `make test` set up all that they need: Python packages in .venv,
# and missing programs from the system's package manager.

BIN := .venv/bin
PIP := -m pip install --disable-pip-version-check --quiet
PIP_INSTALL := $(BIN)/python $(PIP)
NODE_BIN := node_modules/.bin
NPM := npm --no-audit --no-fund --no-update-notifier --ignore-scripts

# One more than CI has cores, because the browser tests mostly wait for audio.
TEST_WORKERS ?= 3

# Without cached bytecode, every process that a test starts would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

VERSION := $(shell cat .python-version)
CHECK := scripts/check_python.py

# $(call first_python,COMMANDS) is the first command that is a supported Python.
first_python = $(shell for python in $(1); do $$python $(CHECK) $(VERSION) >/dev/null 2>&1 && echo $$python && break; done)
VENV_PYTHON := $(call first_python,$(BIN)/python)
PYTHON ?= $(or $(call first_python,python3 python$(VERSION) python),python3)

CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
# $(call conda_install,DIRECTORY,PACKAGE)
conda_install = "$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/$(1)" --override-channels --channel conda-forge $(2)
# $(call skip_outside_ci,MESSAGE)
skip_outside_ci = echo "$(1)" >&2; test -z "$$CI" && echo "Until then they are skipped." >&2

AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

# $(call system_install,PACKAGE IN APT,PACKAGE ELSEWHERE)
define system_install
echo "$(1) is missing. Installing it with the system's package manager."; \
if command -v apt-get >/dev/null; then $(AS_ROOT) apt-get update -qq && \
	$(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $(1); \
elif command -v dnf >/dev/null; then $(AS_ROOT) dnf install --assumeyes $(2); \
elif command -v brew >/dev/null; then brew install $(2); \
else echo "Found none of apt-get, dnf and brew. Install $(1), then run make again." >&2; exit 1; fi
endef

.PHONY: help install demo up test kernels system-programs test-programs bench fit lint lint-page format lock
.PHONY: python node compiler redis compose postgres seaweedfs browser firefox firefox-tools caddy synthesizers

# A .venv whose Python is unsupported or missing is recreated.
ifeq ($(VENV_PYTHON),)
.PHONY: $(BIN)/pip .venv/.installed .venv/.installed-dev .venv/.installed-fit
endif

help:
	@echo "make demo     set up, build a small library and find a hummed tune in it"
	@echo "make up       set up, then run the server until Ctrl-C"
	@echo "make test     set up, then run the linters, the type checkers and the tests"
	@echo "make install  only set up; the command is then $(BIN)/humdex"
	@echo "make bench    time humdex beside another engine: MANIFEST=... QUERIES=... PEER='command {}'"
	@echo "make fit      retrain every model: CORPORA=directory, with the layout in docs/fitting.md"
	@echo "make lint     run the linters and the type checkers (make lint-page: only the page's)"
	@echo "make format   format the code"
	@echo "make lock     pin the newest allowed dependencies in constraints.txt and package-lock.json"

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/humdex demo

up: .venv/.installed $(if $(HUMDEX_REDIS_URL),,redis)
	exec $(BIN)/humdex-server up

# The system's package manager runs only once at a time, so no two parallel jobs use it.
test: compiler node | $(BIN)/pip
	$(MAKE) --no-print-directory --jobs 4 kernels lint test-programs
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(TEST_WORKERS) \
		--dist loadgroup --no-loadscope-reorder

# One process compiles first, because concurrent writes to numba's cache can crash.
kernels: .venv/.installed-dev
	$(BIN)/humdex-server compile

system-programs:
	MAKEFLAGS= $(MAKE) --no-print-directory redis compose postgres caddy firefox

# The import writes bytecode, which would otherwise count against the timeout of the first score parser.
test-programs: .venv/.installed-dev system-programs
	MAKEFLAGS= $(MAKE) --no-print-directory browser seaweedfs firefox-tools
	$(BIN)/python -c "import music21"

# hmmlearn, which a test compares with, has no wheel for this Python.
compiler:
	@command -v c++ >/dev/null || { $(call system_install,g++,$$(command -v dnf >/dev/null && echo gcc-c++ || echo gcc)); }

node:
	@command -v npm >/dev/null || { $(call system_install,npm,npm); }

redis:
	@command -v redis-server >/dev/null || { $(call system_install,redis-server,redis); }

compose:
	@command -v docker-compose >/dev/null || docker compose version >/dev/null 2>&1 || \
		{ $(call system_install,docker-compose,docker-compose); }

postgres:
	@command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || \
		{ $(call system_install,postgresql,$$(command -v dnf >/dev/null && echo postgresql-server || echo postgresql)); }

# Ubuntu and Homebrew have no plain package of Chromium, so there Playwright fetches its own.
browser: .venv/.installed-dev
	@if command -v chromium >/dev/null || command -v chromium-browser >/dev/null; then :; \
	elif grep -qsE '^ID=(debian|fedora)' /etc/os-release; then $(call system_install,chromium,chromium); \
	else $(BIN)/playwright install --with-deps chromium; fi

# Ubuntu has Firefox only as a snap, which cannot reach the tests' temporary files.
firefox:
	@if command -v firefox-esr >/dev/null; then :; \
	elif grep -qs '^ID=debian' /etc/os-release; then $(call system_install,firefox-esr libpulse0,firefox); \
	else $(call skip_outside_ci,The tests in Firefox need firefox-esr on Linux.); fi

# Debian has no geckodriver, and its PulseAudio, which is Firefox's microphone, would remove a desktop's PipeWire.
firefox-tools: firefox | $(BIN)/pip
	@if ! command -v firefox-esr >/dev/null || test -x .venv/firefox/bin/geckodriver || \
		{ command -v geckodriver && command -v pulseaudio; } >/dev/null; then :; \
	elif test -n "$(CONDA)"; then $(call conda_install,.venv/firefox,geckodriver=0.37 pulseaudio-daemon=17); \
	else $(call skip_outside_ci,The tests in Firefox need geckodriver and PulseAudio. Install them or micromamba.); fi

# Debian's package starts a web server on port 80, and the tests need only the program.
caddy:
	@command -v caddy >/dev/null || { $(call system_install,caddy,caddy) && \
		{ $(AS_ROOT) systemctl disable --now caddy 2>/dev/null || true; }; }

# An S3 server for the cluster's tests. Debian packages none that is small.
seaweedfs: | $(BIN)/pip
	@if command -v weed >/dev/null || test -x .venv/seaweedfs/bin/weed; then :; \
	elif test -n "$(CONDA)"; then $(call conda_install,.venv/seaweedfs,seaweedfs=4.18); \
	else $(call skip_outside_ci,The cluster's tests need SeaweedFS. Install micromamba or put weed on the path.); fi

# Values given to make reach the shell through the environment, so that they need no quoting here.
bench: .venv/.installed-dev
	$(if $(and $(MANIFEST),$(QUERIES)),,$(error Give MANIFEST=library.csv and QUERIES=hums.csv. See docs/performance.md))
	$(BIN)/python benchmarks/engine_comparison.py "$$MANIFEST" "$$QUERIES" \
		$${PEER:+--peer "$$PEER"} $${TITLES:+--titles "$$TITLES"} $(OPTIONS)

# Where Debian and Fedora put the soundfont.
FIND_FLUID_R3 := ls /usr/share/sounds/sf2/FluidR3_GM.sf2 /usr/share/soundfonts/FluidR3_GM.sf2 2>/dev/null | grep -m 1 .

synthesizers:
	@command -v fluidsynth >/dev/null || { $(call system_install,fluidsynth,fluidsynth); }
	@command -v espeak-ng >/dev/null || { $(call system_install,espeak-ng,espeak-ng); }
	@test -n "$$SOUNDFONT" || $(FIND_FLUID_R3) >/dev/null || \
		{ $(call system_install,fluid-soundfont-gm,fluid-soundfont-gm); }

# A short run gives inaccurate models, so they never replace the shipped ones.
fit: $(if $(CORPORA),synthesizers .venv/.installed-fit)
	$(if $(CORPORA),,$(error Give CORPORA=directory. See docs/fitting.md))
	HUMDEX_FITTED="$${OUT:-$(if $(SHORT),build/fitted)}" $(BIN)/python -m training "$$CORPORA" \
		"$${SOUNDFONT:-$$($(FIND_FLUID_R3))}" $(STEPS) $(if $(SHORT),--short)

lint: .venv/.installed-dev lint-page
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lint-page: .venv/.installed-dev node_modules/.installed
	$(NODE_BIN)/biome check --error-on-warnings
	$(BIN)/python scripts/describe_api.py | \
		$(NODE_BIN)/openapi-typescript --root-types --root-types-no-schema-prefix --output build/api.d.ts
	node node_modules/typescript-7/bin/tsc

format: .venv/.installed-dev node_modules/.installed
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format
	$(NODE_BIN)/biome check --write --linter-enabled=false

# The lock files hold no addresses, so that they serve with any mirror.
lock: | $(BIN)/pip node
	$(PIP_INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version $(VERSION) --upgrade \
		--no-annotate --custom-compile-command "make lock" --quiet --output-file constraints.txt
	$(NPM) update --package-lock-only --omit-lockfile-registry-resolved
	node -p 'JSON.stringify(require("./package-lock.json"), (key, value) => key == "funding" ? undefined : value, 2)' \
		> package-lock.new && mv package-lock.new package-lock.json

python:
	@$(PYTHON) $(CHECK) $(VERSION) || { echo "Install Python $(VERSION) beside any other that you have," \
		"or name one: make PYTHON=/path/to/python" >&2; exit 1; }

# The target is pip, because a failed `venv` leaves a python behind. A PYTHON that is given is always checked.
$(BIN)/pip: | $(if $(and $(VENV_PYTHON),$(filter file,$(origin PYTHON))),,python)
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(call system_install,$(notdir $(PYTHON))-venv,$(notdir $(PYTHON))); }
	$(PYTHON) -m venv --clear .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing humdex into .venv. This takes a minute or two the first time."
	$(PIP_INSTALL) --constraint constraints.txt --editable .
	@touch $@

# uv downloads in parallel and writes no bytecode. hmmlearn builds sooner unoptimized, and one test uses it.
.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip compiler
	$(PIP_INSTALL) uv
	CXXFLAGS=-O0 $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python \
		--constraint constraints.txt --editable ".[dev]"
	@touch .venv/.installed $@

.venv/.installed-fit: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --constraint constraints.txt --editable ".[fit]"
	@touch .venv/.installed $@

node_modules/.installed: package.json package-lock.json | node
	$(NPM) ci
	@touch $@
