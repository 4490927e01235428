PYTHON ?= python3
HOSTS ?= 2
ENGINE ?= llamacpp
# The hosts' system, older or current, for the lab, the demo and the scenarios. Each has its own default.
ifdef SYSTEM
export LAB_SYSTEM := $(SYSTEM)
endif
# Whole-fleet stories and fault matrices, which make test leaves to make test-full.
STORIES := bare_fleet beyond_chat commands day_two drill engines images install maintenance manual measure on_demand pair probation recovery ring rollout site takeover team turns
ALL_SCENARIOS := $(patsubst molecule/%/molecule.yml,%,$(sort $(wildcard molecule/*/molecule.yml)))
SCENARIOS ?= $(if $(LAB_FULL),$(ALL_SCENARIOS),$(filter-out $(STORIES),$(ALL_SCENARIOS)))
export PATH := $(CURDIR)/.venv/bin:$(PATH)
VENV := .venv/bin

.PHONY: setup demo test test-full lint unit scenarios bench lab lab-down picture reference requirements site soak transcripts upstream

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("sparkfleet needs Python 3.11 or later: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	test -x $(VENV)/pip || $(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet --requirement requirements.txt
	$(VENV)/pip install --quiet --no-deps --editable .
	touch $@

demo: setup
	$(VENV)/python -m lab demo --engine $(ENGINE)

lab: setup
	$(VENV)/python -m lab up --hosts $(HOSTS) --engine $(ENGINE) $(if $(filter-out 0,$(GATEWAY)),--gateway)

lab-down: setup
	$(VENV)/python -m lab down

test: lint unit scenarios

test-full:
	LAB_FULL=1 $(MAKE) test
	$(VENV)/python -m lab.planted

lint: setup
	$(VENV)/ruff check .
	$(VENV)/ruff format --check .
	$(VENV)/mypy
	$(VENV)/lint-imports --no-cache --no-logo
	$(VENV)/ansible-lint
	$(VENV)/mkdocs build --strict --quiet

unit: setup
	$(VENV)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile

# MOLECULE_GLOB spares a warning about where collections keep their scenarios.
scenarios: setup
	set -e; for name in $(SCENARIOS); do MOLECULE_GLOB='molecule/*/molecule.yml' $(VENV)/molecule test -s $$name; done

bench: setup
	$(VENV)/python -m lab.bench $(PARTS)

soak: setup
	$(VENV)/python -m lab.soak $(NIGHTLIES)

upstream: setup
	$(VENV)/python -m lab.upstream $(PARTS)

picture: setup
	$(VENV)/python -m lab.picture

site: setup
	$(VENV)/mkdocs serve

transcripts: setup
	$(VENV)/python -m lab.manual
	$(VENV)/python -m lab down

reference: setup
	$(VENV)/python -m lab.reference

# Needs uv.
requirements:
	uv pip compile --quiet --universal --all-extras --no-header --no-annotate pyproject.toml -o requirements.txt
