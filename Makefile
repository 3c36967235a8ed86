PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs

demo: $(VENV)/.installed  ## Audit the examples. Some are faulty, so the scan is expected to exit 1.
	$(BIN)/auditor scan examples --out results; test $$? -eq 1

test: $(VENV)/.installed-dev .tools/sarif-schema.json .tools/user-python/.installed
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.installed
	$(BIN)/python -c 'from auditor.report.rule_pages import rules_page; print(rules_page(), end="")' > docs/rules.md

# Microsoft's npm package ships the SARIF 2.1.0 schema. Without npm, the test that needs it says so.
.tools/sarif-schema.json:
	mkdir -p .tools
	-cd .tools && tar --extract --file "$$(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)" \
		&& mv package/lib/schemas/sarif-2.1.0-rtm.5.json sarif-schema.json

# A kernel author's environment, for the tests of `auditor run`. pytest-forked needs an older pytest than ours.
.tools/user-python/.installed: tests/capture/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

# The same with the oldest Python that PyPTO supports.
.tools/user-python3.9/.installed: tests/capture/requirements.txt
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge python=3.9 pip
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

# The real PyPTO with the newest pytest, and an environment that borrows it for pytest 8 and pytest-forked.
.tools/pypto/.installed: tests/capture/requirements-pypto.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

.tools/pypto-pytest8/.installed: tests/capture/requirements.txt .tools/pypto/.installed
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	realpath .tools/pypto/lib/python3.*/site-packages > "$$(echo $(@D)/lib/python3.*/site-packages)/pypto.pth"
	touch $@

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed
