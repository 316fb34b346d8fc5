# The Python package. See docs/python.md.
#
# make test-python  its tests, on a package in $(PYTHON_PATH) that shares the compiled crates of `make`
# make test-pip     `pip install` from this folder and from a git URL, each with a checked product; it takes minutes
# make bench-python times it against the Rust API, and against gathering B for NumPy

VENV := $(abspath $(BUILD))/venv
PYTHON_PATH := $(abspath $(BUILD))/python
WITH_PACKAGE := PYTHONPATH=$(PYTHON_PATH) PYTHONDONTWRITEBYTECODE=1
PYTEST := $(VENV)/bin/python -m pytest -q -p no:cacheprovider

.PHONY: python-tools python-package test-python test-pip bench-python

python-tools: $(VENV)/bin/pytest

# The wheel of mpi4py takes the system's usual MPI. For another, it is compiled with MPICC.
$(VENV)/bin/pytest: $(OBJ)/mpi.txt | test-tools
	$(PYTHON) -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check numpy mpi4py pytest \
		$(if $(filter-out mpicc,$(MPICC)),--no-binary mpi4py --no-cache-dir)

python-package: | python-tools
	PYO3_BUILD_EXTENSION_MODULE=1 PYO3_PYTHON=$(VENV)/bin/python scripts/cargo-mpi build --workspace \
		--profile $(PROFILE) $(CARGO_FLAGS) --features 'cogemm-python/extension $(FEATURES)'
	rm -rf $(PYTHON_PATH) && mkdir -p $(PYTHON_PATH) && cp -r python/cogemm $(PYTHON_PATH)
	cp $(CARGO_OUT)/libcogemm_python.so $(PYTHON_PATH)/cogemm/_native.abi3.so

test: test-python
test-python: python-package cuda-stand-in
	for ranks in 1 3; do $(LAUNCH) $$ranks $(WITH_PACKAGE) CUDA_STAND_IN=leaks_fail=1 \
		LD_LIBRARY_PATH=$(STAND_IN)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH} $(PYTEST) python/tests/ranks || exit; done
	$(WITH_PACKAGE) $(PYTEST) python/tests/jobs

test-pip: | test-tools
	BUILD=$(abspath $(BUILD)) PYTHON=$(PYTHON) VERSION=$(VERSION) python/tests/pip.sh

bench-python: $(OBJ)/rust.a python-package
	$(WITH_PACKAGE) $(VENV)/bin/python benches/python/race.py $(BIN)/cogemm $(BENCH_FLAGS)
