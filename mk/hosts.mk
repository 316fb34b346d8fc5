# make test-host: cogemm as a guest of OpenMP, of each kind of BLAS, of `ulimit -v`, of small stacks and of fork.
# make test-mkl, make test-openmp-openblas: the drop-in tests with that library as the host's. They are not part of
# `make test`, because they download it from conda-forge with micromamba.

HOST_TESTS := $(TESTS)/host
HOST_CALLERS := $(addprefix $(HOST_TESTS)/,cramped fork pool scripts stack)
BLAS_STAND_INS := OPENMP_OPENBLAS SMALL_OPENBLAS LOCKED_OPENBLAS UNLOCKED_OPENBLAS AOCL FLEXIBLAS

.PHONY: test-host test-mkl test-openmp-openblas
test: test-host
test-host: $(addprefix $(HOST_TESTS)/,guest release $(BLAS_STAND_INS:%=%.so)) $(HOST_CALLERS)
	BUILD='$(abspath $(BUILD))' tests/host/run.sh

$(HOST_TESTS)/guest: tests/host/guest.c $(HEADERS) $(OBJ)/mpi.txt | shared test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c11 -O1 -fopenmp $(STRICT) $< -o $@ $(USE_BUILD) -lcogemm -ldl

$(HOST_TESTS)/release: tests/host/release.c capi/tests/dropin/support.c $(HEADERS) $(OBJ)/mpi.txt | shared test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c11 -O1 -pthread $(STRICT) $(filter %.c,$^) -o $@ $(LINK_FIRST)

$(HOST_CALLERS): $(HOST_TESTS)/%: tests/host/%.c $(wildcard tests/host/calls.*) capi/tests/dropin/support.c $(HEADERS) \
		$(OBJ)/mpi.txt | shared test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c11 -O1 -frounding-math -pthread $(STRICT) $(filter %.c,$^) -o $@ $(USE_BUILD) -Wl,--no-as-needed \
		-lcogemm_pblas -lcogemm_cholesky -lcogemm $(SCALAPACK_LIBS) -lm

$(HOST_TESTS)/%.so: tests/host/blas.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -O2 -shared -fPIC -fopenmp $(STRICT) -D$* $< -o $@ -ldl

# as_system_blas LIBRARY: fills a folder of the new environment in which LIBRARY is the system's BLAS and LAPACK.
as_system_blas = mkdir $@/blas && ln -s ../lib/$1 $@/blas/libblas.so.3 && ln -s ../lib/$1 $@/blas/liblapack.so.3

$(ENVIRONMENTS)/host-mkl:
	$(CREATE_ENVIRONMENT) mkl
	$(call as_system_blas,libmkl_rt.so)

$(ENVIRONMENTS)/host-openblas:
	$(CREATE_ENVIRONMENT) 'libopenblas=*=*openmp*'
	$(call as_system_blas,libopenblas.so.0)

# The system's ScaLAPACK and testers then run on that BLAS, with two threads a rank.
ON_HOST = LD_LIBRARY_PATH='$</blas:$</lib' OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive \
	LAUNCH_SECONDS=600 BUILD='$(abspath $(BUILD))'

test-openmp-openblas: $(ENVIRONMENTS)/host-openblas $(HOST_TESTS)/guest
	$(MAKE) $(DROP_IN_PROGRAMS)
	$(ON_HOST) tests/host/real.sh OpenBLAS libblas.so.3
	$(foreach suite,products lifetime netlib,$(ON_HOST) $(RUN_SUITE)/$(suite).sh &&) true

# MKL also has a ScaLAPACK and a BLACS of its own. The test programs are linked to them in a second tree.
MKL_BUILD := $(BUILD)/on-mkl
MKL_BLACS = $(if $(findstring mpich,$(SCALAPACK_LIBS)),intelmpi,openmpi)
MKL_LIBS = -L$(ENVIRONMENTS)/host-mkl/lib -Wl,-rpath,$(ENVIRONMENTS)/host-mkl/lib -Wl,--no-as-needed \
	-lmkl_scalapack_lp64 -lmkl_blacs_$(MKL_BLACS)_lp64 -lmkl_gf_lp64 -lmkl_gnu_thread -lmkl_core -liomp5

test-mkl: $(ENVIRONMENTS)/host-mkl $(HOST_TESTS)/guest
	$(MAKE) $(DROP_IN_PROGRAMS)
	$(ON_HOST) tests/host/real.sh MKL libblas.so.3
	$(foreach suite,products lifetime netlib,$(ON_HOST) MKL_INTERFACE_LAYER=GNU,LP64 $(RUN_SUITE)/$(suite).sh &&) true
	$(MAKE) $(DROP_IN_PROGRAMS:$(BUILD)/%=$(MKL_BUILD)/%) TESTS=$(MKL_BUILD)/tests SCALAPACK_LIBS='$(MKL_LIBS)'
	ln -sfn ../lib $(MKL_BUILD)/lib
	$(foreach suite,products lifetime,$(ON_HOST) $(subst $(abspath $(BUILD)),$(abspath $(MKL_BUILD)),$(RUN_SUITE))/$(suite).sh &&) true
