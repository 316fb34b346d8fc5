# make real-programs [PROGRAMS='cp2k cp2k-rpa espresso gpaw'] [RUN_FLAGS=--all] [REPEAT=1] [CP2K=COMMAND]
# make cosma-cp2k
#
# Unmodified programs, as they are and under `cogemm run`. `make test` leaves them out. See docs/programs.md.

PROGRAMS ?= cp2k espresso gpaw
RUN_FLAGS ?= --all
REPEAT ?= 1
RUNS := $(BUILD)/programs

.PHONY: real-programs cosma-cp2k

real-programs: shared
	@PROGRAMS='$(PROGRAMS)' scripts/setup programs
	@$(PYTHON) benches/programs/run.py --cogemm $(BIN)/cogemm --flags='$(RUN_FLAGS)' --stopwatch $(STOPWATCH) \
		--folder $(RUNS) --repeat $(REPEAT) $(PROGRAMS)

# This CP2K needs a newer glibc than Debian 12 has, so it is started by the loader of conda-forge's.
COSMA_CP2K := $(ENVIRONMENTS)/cp2k
NEW_GLIBC := $(COSMA_CP2K)/x86_64-conda-linux-gnu/sysroot/lib64

# conda-forge's build of 2026.2 needs AVX-512, and that of 2026.1 aborts with libxc 7.1.
$(COSMA_CP2K):
	$(CREATE_ENVIRONMENT) 'cp2k=2026.1=mpi_mpich*' libxc=7.0 sysroot_linux-64=2.39

# conda's wrapper leaves the compiler and the run path to conda's own compilers.
cosma-cp2k: | $(COSMA_CP2K)
	env -u MPICXX -u MPIFC -u MPIEXEC MAKEFLAGS= MPICH_CC='$(CC)' CP2K_DATA_DIR=$|/share/cp2k/data $(MAKE) real-programs \
		MPICC=$|/bin/mpicc LDFLAGS=-Wl,-rpath,$|/lib BUILD=$(BUILD)/cosma-cp2k PROFILE=$(PROFILE) \
		CP2K='$(NEW_GLIBC)/ld-linux-x86-64.so.2 --library-path $(NEW_GLIBC) $|/bin/cp2k.psmp' \
		PROGRAMS=cp2k-rpa RUN_FLAGS= REPEAT=$(REPEAT)
	$(RESTORE)
