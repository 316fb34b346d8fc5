# The CUDA stand-in. See docs/stand-in.md.

STAND_IN_SOURCE := tests/cuda-stand-in
STAND_IN_BLAS ?= -lblas
# `nodelete` keeps the state when a program probes for the library by loading and unloading it.
STAND_IN_CC = $(CC) -std=gnu11 -O2 -g -Wall -Wextra -Werror -shared -fPIC -fvisibility=hidden -pthread \
	-Wl,-z,nodelete,-z,defs,-soname,$(@F) -o $@.$$$$

.PHONY: cuda-stand-in

# The versioned names hide a real driver and cuBLAS, which cogemm would otherwise prefer.
cuda-stand-in: $(STAND_IN)/libcuda.so $(STAND_IN)/libcublas.so
	@cd $(STAND_IN) && ln -sf libcuda.so libcuda.so.1 && ln -sf libcublas.so libcublas.so.13
	@echo $(STAND_IN)

$(STAND_IN)/libcuda.so: $(addprefix $(STAND_IN_SOURCE)/,state.c memory.c queue.c clock.c loans.c stand_in.h)
	mkdir -p $(@D)
	$(STAND_IN_CC) $(filter %.c,$^) -lm && mv $@.$$$$ $@

STAND_IN_CUBLAS := $(addprefix $(STAND_IN_SOURCE)/,cublas.c arithmetic.c)

$(STAND_IN)/libcublas.so: $(STAND_IN_CUBLAS) $(STAND_IN)/libcuda.so
	$(STAND_IN_CC) $^ -Wl,-rpath,'$$ORIGIN' $(STAND_IN_BLAS) && mv $@.$$$$ $@

$(STAND_IN)/older/libcublas.so.12: $(STAND_IN_CUBLAS) $(STAND_IN)/libcuda.so
	mkdir -p $(@D)
	$(STAND_IN_CC) -DMAJOR_VERSION=12 $^ -Wl,-rpath,'$$ORIGIN/..' $(STAND_IN_BLAS) && mv $@.$$$$ $@

$(STAND_IN)/stubs/libcuda.so: $(STAND_IN_SOURCE)/stub.c
	mkdir -p $(@D)
	$(STAND_IN_CC) $^ && mv $@.$$$$ $@

.PHONY: test-stand-in
test: test-stand-in

# It prints the violations that it provokes, so its output is shown only if it fails.
test-stand-in: $(STAND_IN)/self_test
	$< 2>$<.log || { cat $<.log; false; }

$(STAND_IN)/self_test: $(addprefix $(STAND_IN_SOURCE)/,self_test.c calls.h) $(STAND_IN)/libcublas.so
	$(CC) -std=gnu11 -Wall -Wextra -Werror $< -o $@ -L$(STAND_IN) -lcublas -lcuda -Wl,-rpath,'$$ORIGIN'

.PHONY: gpu-simulate
SIMULATE := LD_LIBRARY_PATH=$(STAND_IN)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH} LAUNCH_SECONDS=600 $(LAUNCH)

# SIZES chooses the squares, and GRAM the rows and columns of A.
gpu-simulate: $(TESTS)/gpu-simulate | launch-tools
	@$(SIMULATE) 1 $< squares $(SIZES)
	@$(SIMULATE) 4 $< gram $(or $(GRAM),400000 8704)

$(TESTS)/gpu-simulate: benches/gpu/simulate.c $(STAND_IN_SOURCE)/calls.h $(HEADERS) $(OBJ)/mpi.txt | shared cuda-stand-in
	@mkdir -p $(@D)
	$(MPICC) -std=c99 -O2 $(STRICT) -I$(STAND_IN_SOURCE) $< -o $@ $(USE_BUILD) -lcogemm -L$(STAND_IN) -lcublas -lcuda

.PHONY: gpu-staging

# THREADS lists the counts of threads. OpenMP's own must not spin while cogemm's copy.
gpu-staging: $(TESTS)/gpu-staging | launch-tools
	@CUDA_STAND_IN=dry=1 OMP_WAIT_POLICY=passive OMPI_MCA_hwloc_base_binding_policy=none $(SIMULATE) 1 $< 8192 $(or $(THREADS),1 2)

$(TESTS)/gpu-staging: benches/gpu/staging.c $(HEADERS) $(OBJ)/mpi.txt | shared cuda-stand-in
	@mkdir -p $(@D)
	$(MPICC) -std=c99 -O2 -fopenmp $(STRICT) $< -o $@ $(USE_BUILD) -lcogemm -lm
