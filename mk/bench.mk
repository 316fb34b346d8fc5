# make bench [GROUPS='shapes sweep'] [PEERS='NAME=/path/lib.so ...'] [RANKS=2] [BENCH_FLAGS=--help]
#
# Races the drop-ins against ScaLAPACK and the peers, prints Markdown tables, and leaves
# results.json and results.svg in $(BENCH). The groups on several hosts need root.
#
# make bench-docs        writes those results into the tables and the picture of docs/performance.md
# make bench-mkl         gets MKL from conda-forge, as the peer MKL=$(BENCH)/libmkl.so
# make test-bench-hosts  tests the pretend hosts and the count of their bytes; it needs root

BENCH := $(BUILD)/bench
PYTHON ?= python3
RANKS ?= 2

.PHONY: bench bench-docs bench-mkl test-bench test-bench-hosts

RUN_BENCH = $(PYTHON) benches/run.py --program $(BENCH)/race --mpirun '$(MPIEXEC)' \
	--cogemm $(LIB)/libcogemm_pxgemm.so:$(LIB)/libcogemm_redist.so:$(LIB)/libcogemm_pblas.so:$(LIB)/libcogemm_cholesky.so

bench: shared $(BENCH)/race $(BENCH)/libslow.so
	@$(RUN_BENCH) --ranks $(RANKS) --results $(BENCH)/results.json $(PEERS:%=--peer %) $(BENCH_FLAGS) $(GROUPS)
	@[ ! -e $(BENCH)/results.json ] || $(PYTHON) benches/plot.py $(BENCH)/results.json $(BENCH)/results.svg

bench-docs:
	$(PYTHON) benches/publish.py $(BENCH)/results.json docs/performance.md

$(ENVIRONMENTS)/bench-mkl:
	$(CREATE_ENVIRONMENT) mkl

# MKL comes in many files, so the peer is an empty library that is linked to them all.
bench-mkl: | $(ENVIRONMENTS)/bench-mkl
	@mkdir -p $(BENCH)
	$(MPICC) -shared -x c /dev/null -o $(BENCH)/libmkl.so -L$|/lib -Wl,-rpath,$|/lib -Wl,--no-as-needed \
		-lmkl_scalapack_lp64 -lmkl_blacs_$(MKL_BLACS)_lp64 -lmkl_gf_lp64 -lmkl_gnu_thread -lmkl_core -fopenmp -lgomp

# -fPIC: without it the program would hold copies of MPI's handles, which a deeply bound peer does not see.
# -fopenmp: it has no parallel region, but the runtime binds its thread as it would a real host's.
$(BENCH)/race: $(wildcard benches/race/*) benches/slow/slow.h $(OBJ)/mpi.txt | test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c11 -O2 -fPIC -fopenmp -fcx-limited-range $(STRICT) -rdynamic $(filter %.c,$^) -o $@ \
		-Wl,--no-as-needed $(SCALAPACK_LIBS) -ldl -lm

# It is linked to the BLAS, through ScaLAPACK, so that cogemm recognises the BLAS behind its dgemm.
$(BENCH)/libslow.so: $(wildcard benches/slow/*) $(OBJ)/mpi.txt | test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c11 -O2 -shared -fPIC $(STRICT) $(filter %.c,$^) -o $@ -Wl,--no-as-needed $(SCALAPACK_LIBS) -ldl -lm

$(BENCH)/slow-test: benches/tests/slow.c $(BENCH)/libslow.so
	$(MPICC) -std=c11 -O2 $(STRICT) $< -o $@ -L$(@D) -Wl,-rpath,$(abspath $(@D)) -lslow -lm

$(BENCH)/libfaulty.so: benches/tests/faulty.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -shared -fPIC $(STRICT) $< -o $@

test: test-bench
test-bench: shared $(BENCH)/race $(BENCH)/libfaulty.so $(BENCH)/slow-test
	$(LAUNCH) 2 $(BENCH)/slow-test
	$(PYTHON) benches/tests/check.py $(BENCH)/libfaulty.so $(RUN_BENCH)

test-bench-hosts: shared $(BENCH)/race
	$(PYTHON) benches/tests/hosts.py $(RUN_BENCH)
