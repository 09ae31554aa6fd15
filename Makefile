# make setup   Install everything into .venv, build the ROS packages and compile the kernels.
# make demo    Move a simulated arm around obstacles.
# make test    Run the tests.
# make lint    Check style, types and import directions.
# make bench   Run the benchmarks.
#
# PYTHON=...   The interpreter that .venv is made from. By default, the one in .python-version.
# FRANKY=...   Another franky build, as pip's arguments: a wheel, or a requirement with its index.

SHELL := bash
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check -c requirements/pins.txt
ACTIVATE := source $(BIN)/activate

ifdef ROS_DISTRO
# ROS's compiled modules load only in the Python that they were built for, which its command line names.
PYTHON ?= $(or $(shell sed -n '1s/^.!//p' "$$(command -v ros2)" 2>/dev/null),python3)
VENV_OPTIONS := --system-site-packages
SYSTEM_PACKAGES := true
PROJECT := -e '.[dev,gym,colcon]'
else
PYTHON ?= $(or $(shell command -v python$(file <.python-version)),python3)
SYSTEM_PACKAGES := false
PROJECT := -c requirements/ros-pins.txt -e '.[dev,gym,ros]'
endif

.PHONY: setup demo test lint bench workspace packages matching-venv
.NOTPARALLEL:

# Where PYTHONDONTWRITEBYTECODE is set, as in many containers, each start would otherwise compile every module.
setup: workspace
	@$(BIN)/python -m compileall -q src benchmarks ros2_ws/src/surehand_ros/surehand_ros ros2_ws/install/surehand_msgs
	@$(ACTIVATE) && $(BIN)/surehand warm

demo: setup
	@$(ACTIVATE) && $(BIN)/python -m surehand_ros.demo

test: setup
	$(ACTIVATE) && $(BIN)/python -m pytest -n 2 --dist loadgroup

lint: packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup .venv/.peers
	$(ACTIVATE) && $(BIN)/python -m benchmarks

workspace: packages
	@$(BIN)/python -m surehand.launch.workspace

# A franky build matches one arm's firmware, so only an explicit FRANKY replaces the one that is there.
packages: .venv/.installed
ifdef FRANKY
	$(PIP) --force-reinstall --no-deps $(FRANKY)
	$(PIP) franky-control
else
	@$(BIN)/python -c 'import importlib.util as u; exit(not u.find_spec("franky"))' || $(PIP) -e '.[franky]'
endif

.venv/.installed: pyproject.toml requirements/pins.txt requirements/ros-pins.txt | matching-venv
	$(PIP) $(PROJECT)
	@touch $@

.venv/.peers: requirements/bench.txt requirements/bench-no-deps.txt | .venv/.installed
	$(PIP) -r requirements/bench.txt
	$(PIP) --no-deps -r requirements/bench-no-deps.txt
	@touch $@

matching-venv: | $(BIN)/pip
	@$(BIN)/python -c 'import sys; sys.version_info >= (3, 12) or exit(".venv was made with an older Python. Delete it.")'
	@grep -q 'include-system-site-packages = $(SYSTEM_PACKAGES)' .venv/pyvenv.cfg || { \
	  echo '.venv was made $(if $(ROS_DISTRO),without,with) ROS 2 sourced. Use such a shell, or delete .venv.' >&2; exit 1; }

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; (3, 12) <= sys.version_info < (3, 15) or exit("Install Python 3.14, or set PYTHON to one from 3.12 to 3.14")'
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
