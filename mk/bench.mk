# make bench [GROUPS='shapes sweep'] [PEERS='NAME=/path/lib.so ...'] [RANKS=2] [BENCH_FLAGS=--help]
#
# Races the drop-ins against ScaLAPACK and the peers, prints Markdown tables, and leaves
# results.json and results.svg in $(BENCH).

BENCH := $(BUILD)/bench
PYTHON ?= python3
RANKS ?= 2

.PHONY: bench test-bench

RUN_BENCH = $(PYTHON) benches/run.py --program $(BENCH)/race --mpirun '$(MPIEXEC)' \
	--cogemm $(LIB)/libcogemm_pxgemm.so:$(LIB)/libcogemm_redist.so

bench: shared $(BENCH)/race
	@$(RUN_BENCH) --ranks $(RANKS) --results $(BENCH)/results.json $(PEERS:%=--peer %) $(BENCH_FLAGS) $(GROUPS)
	@[ ! -e $(BENCH)/results.json ] || $(PYTHON) benches/plot.py $(BENCH)/results.json $(BENCH)/results.svg

# -fPIC: without it the program would hold copies of MPI's handles, which a deeply bound peer does not see.
# -fopenmp: it has no parallel region, but the runtime binds its thread as it would a real host's.
$(BENCH)/race: $(wildcard benches/race/*) $(OBJ)/mpi.txt | test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c11 -O2 -fPIC -fopenmp -fcx-limited-range $(STRICT) -rdynamic $(filter %.c,$^) -o $@ \
		-Wl,--no-as-needed $(SCALAPACK_LIBS) -ldl -lm

$(BENCH)/libfaulty.so: benches/tests/faulty.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -shared -fPIC $(STRICT) $< -o $@

test: test-bench
test-bench: shared $(BENCH)/race $(BENCH)/libfaulty.so
	$(PYTHON) benches/tests/check.py $(BENCH)/libfaulty.so $(RUN_BENCH)
