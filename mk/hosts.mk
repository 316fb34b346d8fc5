# make test-host: cogemm as a guest of OpenMP, of each kind of BLAS, and of `ulimit -v`.
# make test-mkl, make test-openmp-openblas: the drop-in tests with that library as the host's. They are not part of
# `make test`, because they download it from conda-forge with micromamba.

HOST_TESTS := $(TESTS)/host
BLAS_STAND_INS := OPENMP_OPENBLAS LOCKED_OPENBLAS UNLOCKED_OPENBLAS AOCL FLEXIBLAS
# Where the downloaded libraries are kept.
HOSTS ?= $(BUILD)/hosts
MICROMAMBA ?= micromamba

.PHONY: test-host test-mkl test-openmp-openblas
test: test-host
test-host: $(addprefix $(HOST_TESTS)/,guest release $(BLAS_STAND_INS:%=%.so))
	BUILD='$(abspath $(BUILD))' tests/host/run.sh

$(HOST_TESTS)/guest: tests/host/guest.c $(HEADERS) $(OBJ)/mpi.txt | shared test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c11 -O1 -fopenmp $(STRICT) $< -o $@ $(USE_BUILD) -lcogemm -ldl

$(HOST_TESTS)/release: tests/host/release.c capi/tests/dropin/support.c $(HEADERS) $(OBJ)/mpi.txt | shared test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c11 -O1 -pthread $(STRICT) $(filter %.c,$^) -o $@ $(LINK_FIRST)

$(HOST_TESTS)/%.so: tests/host/blas.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -O2 -shared -fPIC -fopenmp $(STRICT) -D$* $< -o $@ -ldl

# as_host PACKAGE, LIBRARY: installs the package, and makes a folder in which LIBRARY is the system's BLAS and LAPACK.
define as_host
	[ -d $(@D)/conda-meta ] || $(MICROMAMBA) create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge '$1'
	mkdir -p $@
	ln -sf ../lib/$2 $@/libblas.so.3
	ln -sf ../lib/$2 $@/liblapack.so.3
endef

$(HOSTS)/mkl/blas:
	$(call as_host,mkl,libmkl_rt.so)

$(HOSTS)/openblas/blas:
	$(call as_host,libopenblas=*=*openmp*,libopenblas.so.0)

# The system's ScaLAPACK and testers then run on that BLAS, with two threads a rank.
ON_HOST = LD_LIBRARY_PATH='$(abspath $<):$(abspath $(<D))/lib' OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive \
	LAUNCH_SECONDS=600 BUILD='$(abspath $(BUILD))'

test-openmp-openblas: $(HOSTS)/openblas/blas $(HOST_TESTS)/guest
	$(MAKE) $(DROP_IN_PROGRAMS)
	$(ON_HOST) tests/host/real.sh OpenBLAS libblas.so.3
	$(foreach suite,products lifetime netlib,$(ON_HOST) $(RUN_SUITE)/$(suite).sh &&) true

# MKL also has a ScaLAPACK and a BLACS of its own. The test programs are linked to them in a second tree.
MKL_BUILD := $(BUILD)/on-mkl
MKL_BLACS = $(if $(findstring mpich,$(SCALAPACK_LIBS)),intelmpi,openmpi)
MKL_LIBS = -L$(abspath $(HOSTS))/mkl/lib -Wl,-rpath,$(abspath $(HOSTS))/mkl/lib -Wl,--no-as-needed \
	-lmkl_scalapack_lp64 -lmkl_blacs_$(MKL_BLACS)_lp64 -lmkl_gf_lp64 -lmkl_gnu_thread -lmkl_core -liomp5

test-mkl: $(HOSTS)/mkl/blas $(HOST_TESTS)/guest
	$(MAKE) $(DROP_IN_PROGRAMS)
	$(ON_HOST) tests/host/real.sh MKL libblas.so.3
	$(foreach suite,products lifetime netlib,$(ON_HOST) MKL_INTERFACE_LAYER=GNU,LP64 $(RUN_SUITE)/$(suite).sh &&) true
	$(MAKE) $(DROP_IN_PROGRAMS:$(BUILD)/%=$(MKL_BUILD)/%) TESTS=$(MKL_BUILD)/tests SCALAPACK_LIBS='$(MKL_LIBS)'
	ln -sfn ../lib $(MKL_BUILD)/lib
	$(foreach suite,products lifetime,$(ON_HOST) $(subst $(abspath $(BUILD)),$(abspath $(MKL_BUILD)),$(RUN_SUITE))/$(suite).sh &&) true
