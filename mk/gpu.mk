# The GPU tests under MPI. See docs/gpu.md.

# Set here, since make reads stand-in.mk later.
STAND_IN := $(abspath $(or $(CARGO_TARGET_DIR),target))/cuda-stand-in

.PHONY: test-gpu

GPU_TESTS := $(TESTS)/cuda

test: test-gpu

test-gpu: $(addprefix $(GPU_TESTS)/,on_device at_exit release pdgemm libraries grids sub_grids messages hasty) \
		$(GPU_TESTS)/libaware_mpi.so \
		$(STAND_IN)/older/libcublas.so.12 $(STAND_IN)/stubs/libcuda.so
	tests/cuda-mpi/run $(GPU_TESTS) $(STAND_IN)

$(GPU_TESTS)/%: tests/cuda-mpi/%.c tests/cuda-stand-in/calls.h $(HEADERS) $(OBJ)/mpi.txt | shared cuda-stand-in
	@mkdir -p $(@D)
	$(MPICC) -std=c99 $(STRICT) -Itests/cuda-stand-in $< -o $@ $(USE_BUILD) -lcogemm -L$(STAND_IN) -lcuda

$(GPU_TESTS)/libaware_mpi.so: $(addprefix tests/cuda-stand-in/,mpi.c stand_in.h) $(OBJ)/mpi.txt | cuda-stand-in
	@mkdir -p $(@D)
	$(MPICC) -std=gnu11 -O2 $(STRICT) -shared -fPIC $< -o $@ -L$(STAND_IN) -lcuda

# It links no CUDA library, so that the search for them is cogemm's.
$(GPU_TESTS)/libraries: tests/cuda-mpi/libraries.c $(HEADERS) $(OBJ)/mpi.txt | shared
	@mkdir -p $(@D)
	$(MPICC) -std=c99 $(STRICT) $< -o $@ $(USE_BUILD) -lcogemm -ldl

$(GPU_TESTS)/grids: tests/cuda-mpi/grids.c capi/tests/dropin/support.c $(HEADERS) $(OBJ)/mpi.txt \
		| shared cuda-stand-in test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c99 $(STRICT) $(filter %.c,$^) -o $@ $(LINK_FIRST) -lm -L$(STAND_IN) -lcuda

$(GPU_TESTS)/release: tests/cuda-mpi/release.f90 $(FORTRAN_LIB) | shared cuda-stand-in
	@mkdir -p $(@D)
	$(MPIFC) -std=f2008 $(STRICT) $< -o $@ $(USE_BUILD) -lcogemm_fortran -lcogemm -L$(STAND_IN) -lcuda

$(GPU_TESTS)/pdgemm: examples/pdgemm.f90 $(OBJ)/mpi.txt | shared test-tools
	@mkdir -p $(@D)
	$(MPIFC) -std=f2008 $(STRICT) $< -o $@ $(USE_BUILD) -lcogemm_pxgemm $(SCALAPACK_LIBS)
