# More of the drop-ins' tests than mk/install.mk has: the parts of `compare`, `make test-processors`
# and `make test-ilp64`.

COMPARE_PARTS := $(wildcard capi/tests/dropin/compare[._]*)
$(TESTS)/dropin/compare: $(COMPARE_PARTS)
test-drop-in: $(TESTS)/dropin/accepted $(TESTS)/dropin/flush.so

$(TESTS)/dropin/flush.so: capi/tests/dropin/flush.c
	@mkdir -p $(@D)
	$(CC) -std=c99 $(STRICT) -shared -fPIC $< -o $@

# This needs qemu-x86_64 (Debian's qemu-user) and takes minutes, so `make test` leaves it out.
.PHONY: test-processors
test-processors: $(TESTS)/dropin/compare
	$(RUN_SUITE)/processors.sh

# MKL is a large download, so `make test` leaves this out. MKL_ILP64 may name a folder whose lib holds it already.
MKL_ILP64 ?= $(abspath $(BUILD))/mkl-ilp64
MKL_BLACS = $(if $(findstring mpich,$(shell $(MPICC) -show)),intelmpi,openmpi)
ILP64_TESTS := $(TESTS)/ilp64

$(abspath $(BUILD))/mkl-ilp64/lib:
	python3 -m pip install --quiet --no-deps --ignore-installed --prefix $(@D) mkl

$(ILP64_TESTS)/compare: $(COMPARE_PARTS)
$(ILP64_TESTS)/%: capi/tests/dropin/%.c $(wildcard capi/tests/dropin/support.*) $(OBJ)/mpi.txt | shared $(MKL_ILP64)/lib
	@mkdir -p $(@D)
	$(MPICC) -std=c99 $(STRICT) -O1 -g -rdynamic -DILP64 $(filter %.c,$^) -o $@ $(USE_BUILD) -Wl,-rpath,$(MKL_ILP64)/lib \
		-Wl,--no-as-needed $(foreach part,scalapack_ilp64 intel_ilp64 sequential core blacs_$(MKL_BLACS)_ilp64, \
			$(MKL_ILP64)/lib/libmkl_$(part).so.?) -lpthread -ldl -lm

.PHONY: test-ilp64
test-ilp64: $(ILP64_TESTS)/compare $(ILP64_TESTS)/misuse
	BUILD='$(abspath $(BUILD))' capi/tests/dropin/ilp64.sh
