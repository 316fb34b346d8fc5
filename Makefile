# make                        the command and the libraries, in build/
# make demo                   runs a distributed product, checks it and prints GFLOP/s
# make test                   runs every test
# make install PREFIX=DIR     fills DIR/bin, DIR/lib and DIR/include (DESTDIR is honoured)
# make dist                   packs the source and its crates into an archive that builds offline
#
# MPICC=... chooses the MPI. docs/install.md lists the other variables.

PREFIX ?= /usr/local
BUILD ?= build
PROFILE ?= release
CARGO ?= cargo
MPICC ?= mpicc
# The other wrappers lie beside MPICC: mpicc.mpich gives mpif90.mpich and mpiexec.mpich.
beside_mpicc = $(if $(filter mpicc%,$(notdir $(MPICC))),$(patsubst %$(notdir $(MPICC)),%,$(MPICC))$(patsubst mpicc%,$1%,$(notdir $(MPICC))),$1)
MPICXX ?= $(call beside_mpicc,mpicxx)
MPIFC ?= $(call beside_mpicc,mpif90)
MPIEXEC ?= $(call beside_mpicc,mpiexec)
CFLAGS ?= -O2
FFLAGS ?= -O2
export CARGO MPICC MPICXX MPIFC MPIEXEC

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# Raised only when a released symbol or struct changes.
SOVERSION := 0

BIN := $(BUILD)/bin
LIB := $(BUILD)/lib
INCLUDE := $(BUILD)/include
OBJ := $(BUILD)/obj
TESTS := $(BUILD)/tests

comma := ,

# For test programs and examples.
STRICT := -Wall -Wextra -Werror
USE_BUILD := -I$(INCLUDE) -L$(LIB) -Wl,-rpath,$(abspath $(LIB))
SCALAPACK_LIBS ?= $(shell MPICC='$(MPICC)' scripts/find-scalapack libs)
LAUNCH := scripts/launch

# Environments of conda-forge's packages, for the targets that need some.
MICROMAMBA ?= micromamba
ENVIRONMENTS ?= $(abspath $(BUILD))/environments
CREATE_ENVIRONMENT = $(MICROMAMBA) create --quiet --yes --override-channels --channel conda-forge --prefix $@

DEMO_RANKS ?= 2
DEMO_SIZE ?= 3000

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
# Cargo is parallel itself, its builds for two MPIs share file names, and ranks need the cores.
.NOTPARALLEL:
.PHONY: all demo test test-rust clean build-tools launch-tools test-tools FORCE

include mk/build.mk
include $(filter-out mk/build.mk,$(sort $(wildcard mk/*.mk)))

demo: all | launch-tools
	LAUNCH_SECONDS=600 $(LAUNCH) $(DEMO_RANKS) $(BIN)/cogemm bench -m $(DEMO_SIZE) -n $(DEMO_SIZE) -k $(DEMO_SIZE)

test: test-tools test-rust
	@echo "All tests passed."

test-rust: all | test-tools
	TEST_LIB_DIR=$(abspath $(LIB)) scripts/cargo-mpi test --workspace -- --include-ignored

build-tools:
	@scripts/setup build

launch-tools:
	@scripts/setup launch

test-tools: build-tools
	@scripts/setup test

clean:
	rm -rf $(BUILD)
