# The source archive and the packages. `make test` leaves out the checks that compile every crate again.

DIST := $(abspath $(BUILD))/cogemm-$(VERSION).tar.gz
CONDA_MPI ?= mpich
PARTS ?= crates git clone archive

.PHONY: dist test-release test-spack conda

test: test-spack
test-spack:
	python3 packaging/spack/check.py

dist:
	scripts/dist $(DIST)

test-release: | test-tools
	BUILD='$(abspath $(BUILD))' VERSION=$(VERSION) SCALAPACK_LIBS='$(SCALAPACK_LIBS)' packaging/check-release $(PARTS)

$(ENVIRONMENTS)/rattler-build:
	$(CREATE_ENVIRONMENT) rattler-build

conda: dist | $(ENVIRONMENTS)/rattler-build
	PATH=$(ENVIRONMENTS)/rattler-build/bin:$$PATH ARCHIVE=$(DIST) CARGO_FLAGS='$(CARGO_FLAGS)' rattler-build build \
		--recipe packaging/conda --variant mpi=$(CONDA_MPI) --channel conda-forge --output-dir $(BUILD)/conda
