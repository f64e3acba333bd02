PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test test-metrics test-editors test-engines vscode orchestrators lint reference

example: .venv/installed
	cd examples/library && ../../$(BIN)/sqlmill build

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal -rs --ignore tests/metrics --ignore tests/editors $(PYTEST_FLAGS)

test-metrics: .venv/installed-dev
	$(BIN)/pytest -q -n auto -rs tests/metrics $(PYTEST_FLAGS)

test-editors: .venv/installed-dev
	tests/editors/install
	$(BIN)/pytest -q -n auto -rs tests/editors $(PYTEST_FLAGS)

test-engines:
	tests/engines/run

vscode:
	mkdir -p dist
	cd editors/vscode && npm install --silent && \
		node_modules/.bin/vsce package --allow-missing-repository --skip-license --out ../../dist/sqlmill.vsix

orchestrators: .venv/installed-dev
	.ci/orchestrators

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/installed-dev
	$(BIN)/python tests/docs/configs_page.py
	$(BIN)/python tests/docs/macros_page.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
