# The source archive and the packages. `make test` leaves out the checks that compile every crate again.

DIST := $(abspath $(BUILD))/cogemm-$(VERSION).tar.gz
CONDA_MPI ?= mpich

.PHONY: dist test-dist test-spack conda

test: test-spack
test-spack:
	python3 packaging/spack/check.py

dist:
	scripts/dist $(DIST)

# An empty CARGO_HOME has no crate, and --frozen forbids the network.
test-dist: dist
	rm -rf $(BUILD)/unpacked && mkdir -p $(BUILD)/unpacked/cargo-home
	tar -xzf $(DIST) -C $(BUILD)/unpacked
	env -u CARGO_TARGET_DIR CARGO_HOME=$(abspath $(BUILD))/unpacked/cargo-home $(MAKE) -C $(BUILD)/unpacked/cogemm-$(VERSION) \
		demo BUILD=build DEMO_SIZE=300 CARGO_FLAGS='--frozen $(CARGO_FLAGS)'
	rm -rf $(BUILD)/unpacked

$(ENVIRONMENTS)/rattler-build:
	$(CREATE_ENVIRONMENT) rattler-build

conda: dist | $(ENVIRONMENTS)/rattler-build
	PATH=$(ENVIRONMENTS)/rattler-build/bin:$$PATH ARCHIVE=$(DIST) CARGO_FLAGS='$(CARGO_FLAGS)' rattler-build build \
		--recipe packaging/conda --variant mpi=$(CONDA_MPI) --channel conda-forge --output-dir $(BUILD)/conda
