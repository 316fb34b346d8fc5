# Tests with an MPI and a ScaLAPACK that Debian lacks. They download from conda-forge, so `make test` leaves them out.

.PHONY: test-openmpi5 test-static-scalapack openmpi5-suites

$(ENVIRONMENTS)/openmpi5:
	$(CREATE_ENVIRONMENT) openmpi=5 scalapack

# The wrappers would call conda's compilers, and its mpi_f08 module is for those alone.
test-openmpi5: | $(ENVIRONMENTS)/openmpi5
	env -u MPICXX -u MPIFC -u MPIEXEC MAKEFLAGS= OMPI_CC='$(CC)' OMPI_FC=gfortran $(MAKE) openmpi5-suites \
		MPICC=$|/bin/mpicc BUILD=$(BUILD)/openmpi5 PROFILE=$(PROFILE) SCALAPACK_LIBS=-lscalapack \
		CARGO_FLAGS='$(call UNOPTIMISED,cogemm) $(call UNOPTIMISED,cogemm-capi)'
	$(RESTORE)

openmpi5-suites: $(DROP_IN_PROGRAMS) | shared
	$(RUN_SUITE)/openmpi5.sh
	$(RUN_SUITE)/products.sh
	$(RUN_SUITE)/lifetime.sh

$(ENVIRONMENTS)/mkl-static:
	$(CREATE_ENVIRONMENT) --no-deps mkl-static

MKL_PARTS := scalapack_lp64 blacs_openmpi_lp64 gf_lp64 sequential core
STATIC_MKL = -L$(ENVIRONMENTS)/mkl-static/lib -Wl,--start-group $(MKL_PARTS:%=-l:libmkl_%.a) -Wl,--end-group -lpthread -ldl -lm

# STATIC_SCALAPACK=... gives the link flags of another one.
test-static-scalapack: SCALAPACK_LIBS = $(or $(STATIC_SCALAPACK),$(STATIC_MKL))
test-static-scalapack: all | test-tools $(if $(STATIC_SCALAPACK),,$(ENVIRONMENTS)/mkl-static)
	$(RUN_SUITE)/static.sh
