PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null \
	&& echo $$name && break; done)
BIN := .venv/bin
CONSTRAINTS := cli/omnispool_cli/constraints.txt
READY := .venv/.ready
INSTALL := $(if $(PIP_INDEX_URL),UV_DEFAULT_INDEX="$$PIP_INDEX_URL") $(BIN)/uv pip install --quiet \
	--compile-bytecode --python $(BIN)/python --constraint $(CONSTRAINTS)
CLIPS ?= ../shared/media/speech/test-other
OTHER_CLIPS ?= ../shared/media/speech/train-clean-100
CONVERSATIONS ?= ../shared/media/conversations

.PHONY: demo setup lint test test-fast test-all chaos chaos-production bench bench-accuracy \
	bench-path bench-datasets bench-features bench-media bench-scale bench-search bench-sharing \
	bench-steps bench-vectors bench-video client-options constraints

demo: $(READY)
	$(BIN)/omnispool demo

setup: $(READY)

$(READY): pyproject.toml $(CONSTRAINTS)
	@test -n "$(PYTHON)" || { echo "omnispool needs Python 3.11 to 3.14 on PATH."; exit 1; }
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv \
		|| { echo "Python's venv module is missing. On Debian: apt install python3-venv"; exit 1; }
	$(BIN)/pip install --quiet --constraint $(CONSTRAINTS) uv
	$(INSTALL) --editable '.[dev]'
	$(BIN)/omnispool install-engine
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: $(READY)
	$(BIN)/pytest -m 'not slow'

test-fast: $(READY)
	$(BIN)/pytest -m 'not engine and not lengthy and not slow'

test-all: $(READY)
	$(BIN)/pytest --reverse

chaos: $(READY)
	$(BIN)/python -m tests.chaos.run $(ARGS)

chaos-production: $(READY)
	$(BIN)/python -m tests.chaos.production $(ARGS)

bench: $(READY)
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed $(CLIPS) $(ARGS)

# Only the part `speakers` needs Senko. It is built here, with a C++ compiler, since its wheel
# crashes on a CPU without AVX-512.
bench-accuracy: $(READY)
	$(INSTALL) --editable '.[bench]'
	$(if $(filter speakers --only=speakers,$(ARGS)),$(INSTALL) --no-binary senko --editable '.[bench-accuracy]')
	$(if $(filter redaction --only=redaction,$(ARGS)),$(INSTALL) piper-tts)
	$(BIN)/python -m benchmarks.accuracy $(CONVERSATIONS) $(ARGS)

bench-features: $(READY)
	$(BIN)/python -m benchmarks.features $(OTHER_CLIPS) $(ARGS)

bench-path bench-steps: bench-%: $(READY)
	$(BIN)/python -m benchmarks.$* --clips $(CLIPS) $(ARGS)

# PySceneDetect asks for the OpenCV with windows, which would replace the one that is installed.
bench-video: $(READY)
	$(INSTALL) --no-deps scenedetect
	$(BIN)/python -m benchmarks.video $(ARGS)

bench-datasets bench-media bench-scale bench-search bench-sharing bench-vectors: bench-%: $(READY)
	$(BIN)/python -m benchmarks.$* $(ARGS)

# Writes the client's typed options. Run it after changing a request's fields.
client-options: $(READY)
	$(BIN)/python client/write_options.py

# Pins what is installed in .venv. Run it after an upgrade has passed `make test-all`.
constraints:
	{ echo '# The versions that omnispool is tested with. Written by `make constraints`.'; \
		$(BIN)/uv pip freeze --python $(BIN)/python --exclude-editable | grep -v '^pip=='; } > $(CONSTRAINTS)
