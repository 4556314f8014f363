# For developers. Each target does its own set-up, through install.py.
PYTHON ?= python3.14
GAN := .envs/gan/bin
DET := .envs/det/bin
OFFICIAL := .envs/conformance/bin
# Two tests run at a time, each on one thread: threads that share a core spend it waiting for each other.
ONE_THREAD := OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 OPENCV_FOR_THREADS_NUM=1
IN_PAIRS := $(ONE_THREAD) PYTEST_ADDOPTS="-n 2 --dist loadfile --no-loadscope-reorder"
GAN_READY := .envs/gan/.ready
DET_READY := .envs/det/.ready

.PHONY: envs demo test lint conformance compiled slow

envs: $(GAN_READY) $(DET_READY)

demo: $(GAN_READY) $(DET_READY)
	$(DET)/riceleaf demo --out runs/demo

test: .envs/gan/.test .envs/det/.test
	$(IN_PAIRS) $(GAN)/pytest tests/gan -m "not slow"
	$(IN_PAIRS) $(DET)/pytest tests/product tests/detect tests/data tests/study tests/test_layout.py -m "not slow"

lint: .envs/gan/.lint .envs/det/.lint
	$(DET)/ruff check .
	$(DET)/ruff format --check .
	$(DET)/mypy -p riceleaf_tools -p detect_tf -p riceleaf
	$(GAN)/mypy -p gan_torch --cache-dir .envs/gan/mypy

# Our formats and box maths, judged by the libraries that people use with the Object Detection API.
conformance: .envs/conformance/.test
	$(OFFICIAL)/pytest tests/conformance

# The GAN's compiled step, which needs a C++ compiler.
compiled: .envs/gan/.test
	$(ONE_THREAD) $(GAN)/pytest tests/gan -m slow

# The longest trainings, the manual's commands, and faults such as kills and full disks. For a part, give it as SLOW.
SLOW ?= tests/study tests/product tests/detect tests/manual tests/faults
slow: $(GAN_READY) .envs/det/.test
	$(ONE_THREAD) $(DET)/pytest $(SLOW) -m slow -n 2 --dist loadgroup --no-loadscope-reorder

$(GAN_READY) $(DET_READY): .envs/%/.ready: pyproject.toml requirements-%.txt
	$(PYTHON) install.py --only $*
	@touch $@

.envs/conformance/.ready: pyproject.toml annotations/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet "pip>=25.1"
	$(@D)/bin/python -m pip install --quiet --editable ".[annotate]" --group conformance
	$(@D)/bin/python -m pip install --quiet --no-deps --group judges
	@touch $@

.envs/gan/.test: ALSO := --no-deps --group timm
.envs/det/.test: ALSO := --group jax --group browser --group statistics
.envs/%/.test: .envs/%/.ready
	$(@D)/bin/python -m pip install --quiet --group test
	$(if $(ALSO),$(@D)/bin/python -m pip install --quiet $(ALSO))
	@touch $@

.envs/%/.lint: .envs/%/.ready
	$(@D)/bin/python -m pip install --quiet --group lint
	@touch $@

.SECONDARY:
