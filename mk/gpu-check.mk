# The program and the folder that check a real GPU, and the cublas-link build. See docs/gpu-check.md.

.PHONY: gpu-check gpu-check-folder test-gpu-check test-cublas-link

CHECK_FOLDER := $(BUILD)/gpu-check
CHECK_PARTS := $(TESTS)/gpu-check
CHECK_MOST_MIB ?= 60
export OMPI_INFO ?= $(patsubst %.openmpi,%,$(call beside_mpicc,ompi_info))
HAS_OPEN_MPI_4 = $(shell $(MPICC) -dM -E -x c -include mpi.h /dev/null | grep 'define OMPI_MAJOR_VERSION 4$$')

gpu-check: $(BIN)/gpu-check
	@$(if $(and $(HAS_OPEN_MPI_4),$(FORTRAN_LIB)),$(MAKE) --no-print-directory gpu-check-folder, \
		echo '$< is built. The folder $(CHECK_FOLDER) is not, since it needs Open MPI 4 and Fortran.')

gpu-check-folder: $(addprefix $(CHECK_PARTS)/,gpu-check products teardown with_loopback) $(TESTS)/dropin/compare | shared
	@scripts/setup gpu-check
	tests/gpu-check/assemble $(CHECK_FOLDER) $(CHECK_MOST_MIB) $(LIB) $^

# The first links no MPI, so it runs wherever there is a driver and cuBLAS.
$(CHECK_PARTS)/gpu-check: CHECK_FEATURES := mpi
$(BIN)/gpu-check $(CHECK_PARTS)/gpu-check: $(OBJ)/rust.a $(wildcard examples/gpu-check/*)
	tests/gpu-check/compile $@ 'cuda $(CHECK_FEATURES)' --profile $(PROFILE) $(CARGO_FLAGS) $(if $(FEATURES),--features '$(FEATURES)')

$(CHECK_PARTS)/products: tests/gpu-check/products.c $(addprefix capi/tests/dropin/,compare_matrices.c compare.h support.c support.h) \
		$(OBJ)/mpi.txt | shared test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c99 $(STRICT) -O2 $(filter %.c,$^) -o $@ $(LINK_FIRST) -ldl -lm

$(CHECK_PARTS)/with_loopback: tests/gpu-check/with_loopback.c
	@mkdir -p $(@D)
	$(CC) -std=c99 $(STRICT) $< -o $@

# There may be no driver here, so it is linked against empty functions under the driver's soname.
$(CHECK_PARTS)/teardown: tests/gpu-check/teardown.f90 $(FORTRAN_LIB) | shared
	@mkdir -p $(@D)
	sed -n "s/.*bind(C, name='\(cu.*\)')/void \1(void) {}/p" $< | \
		$(CC) -x c - -shared -fPIC -Wl,-soname,libcuda.so.1 -o $(@D)/driver-names.so
	$(MPIFC) -std=f2008 $(STRICT) $< -o $@ $(USE_BUILD) -lcogemm_fortran -lcogemm $(@D)/driver-names.so

# It takes minutes, and needs the right to make namespaces, so `make test` leaves it out.
test-gpu-check: gpu-check cuda-stand-in $(CHECK_PARTS)/faulty/libcublas.so.13
	tests/gpu-check/test $(CHECK_FOLDER) $(BIN)/gpu-check $(STAND_IN) $(CHECK_PARTS)/faulty

$(CHECK_PARTS)/faulty/libcublas.so.13: tests/gpu-check/faulty.c | cuda-stand-in
	@mkdir -p $(@D)
	$(CC) -std=c99 $(STRICT) -shared -fPIC $< -o $@ -Wl,--no-as-needed -L$(STAND_IN) -lcublas -ldl

test: test-cublas-link

# `cargo test` covers cuBLAS loaded at run time. This links it, and covers gpu-check itself.
# The other features stay on, so that the dependencies of `cargo test` are not compiled again.
LINKED_CHECK = $(STAND_IN)/../debug/examples/gpu-check
test-cublas-link: cuda-stand-in | test-tools
	CUBLAS_LIB_DIR=$(STAND_IN) scripts/cargo-mpi build --workspace --example gpu-check --features cogemm/cublas-link \
		--config profile.dev.package.cogemm.opt-level=0
	readelf -d $(LINKED_CHECK) | grep -q 'NEEDED.*libcublas'
	LD_LIBRARY_PATH=$(STAND_IN) CUDA_STAND_IN='order=1 leaks_fail=1 kept=1M' $(LINKED_CHECK) 300
