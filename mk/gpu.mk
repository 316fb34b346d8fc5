# The CUDA stand-in, the cublas-link build and the program that checks a real GPU. See docs/gpu.md.

STAND_IN := $(abspath $(or $(CARGO_TARGET_DIR),target))/cuda-stand-in
STAND_IN_SOURCE := tests/cuda-stand-in
STAND_IN_BLAS ?= -lblas
# `nodelete` keeps the state when a program probes for the library by loading and unloading it.
STAND_IN_CC = $(CC) -std=gnu11 -O2 -g -Wall -Wextra -Werror -shared -fPIC -fvisibility=hidden -pthread \
	-Wl,-z,nodelete,-z,defs,-soname,$(@F) -o $@.$$$$

.PHONY: cuda-stand-in

cuda-stand-in: $(STAND_IN)/libcuda.so $(STAND_IN)/libcublas.so
	@echo $(STAND_IN)

$(STAND_IN)/libcuda.so: $(addprefix $(STAND_IN_SOURCE)/,state.c memory.c queue.c stand_in.h)
	mkdir -p $(@D)
	$(STAND_IN_CC) $(filter %.c,$^) -lm && mv $@.$$$$ $@

$(STAND_IN)/libcublas.so: $(STAND_IN_SOURCE)/cublas.c $(STAND_IN)/libcuda.so
	$(STAND_IN_CC) $^ -Wl,-rpath,'$$ORIGIN' $(STAND_IN_BLAS) && mv $@.$$$$ $@
