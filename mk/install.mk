# make install, and the tests of the drop-in libraries and of the installed tree.

BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

.PHONY: install test-drop-in test-install test-mpich test-packaging

# Under sudo there is often no cargo; what `make` has just built is then installed as it is.
install: $(if $(and $(wildcard $(LIB)/libcogemm.a),$(shell command -v $(CARGO) >/dev/null || echo none)),,all)
	BUILD='$(BUILD)' VERSION=$(VERSION) DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' BINDIR='$(BINDIR)' \
		LIBDIR='$(LIBDIR)' INCLUDEDIR='$(INCLUDEDIR)' scripts/install

DROP_IN_TESTS := $(TESTS)/dropin
DROP_IN_PROGRAMS := $(addprefix $(DROP_IN_TESTS)/,compare lifetime misuse pdgemm)
LINK_FIRST = $(USE_BUILD) -Wl,--push-state,--no-as-needed -lcogemm_pxgemm -lcogemm_redist -Wl,--pop-state \
	-lcogemm $(SCALAPACK_LIBS)
RUN_SUITE = BUILD='$(abspath $(BUILD))' SCALAPACK_LIBS='$(SCALAPACK_LIBS)' capi/tests/dropin

$(DROP_IN_TESTS)/%: capi/tests/dropin/%.c $(wildcard capi/tests/dropin/support.*) $(OBJ)/mpi.txt | shared test-tools
	@mkdir -p $(@D)
	$(MPICC) -std=c99 $(STRICT) -O1 -g -rdynamic $(filter %.c,$^) -o $@ $(LINK_FIRST) -ldl -lm

$(DROP_IN_TESTS)/pdgemm: examples/pdgemm.f90 $(OBJ)/mpi.txt | shared test-tools
	@mkdir -p $(@D)
	$(MPIFC) -std=f2008 $(STRICT) $< -o $@ $(filter-out -I%,$(LINK_FIRST))

test: test-drop-in test-install test-mpich test-packaging

test-drop-in: $(DROP_IN_PROGRAMS) $(DROP_IN_TESTS)/handed_back | shared test-tools
	$(RUN_SUITE)/products.sh
	$(RUN_SUITE)/handed_back.sh
	$(RUN_SUITE)/lifetime.sh
	$(RUN_SUITE)/netlib.sh

test-install: all | test-tools
	$(RUN_SUITE)/install.sh

# These build cogemm again. They reuse the dependencies that `make` compiled, and do not optimise.
# Cargo leaves its latest build under the plain file names, so the usual one is put back after them.
UNOPTIMISED = --config profile.$(PROFILE).package.$1.opt-level=0
RESTORE := scripts/cargo-mpi build --quiet --workspace --profile $(PROFILE) $(if $(FEATURES),--features '$(FEATURES)')

# The variables that name another MPI must lose against MPICC.
MPICH_MPICC ?= mpicc.mpich
test-mpich: | shared test-tools
	env -u MPICXX -u MPIFC -u MPIEXEC MAKEFLAGS= MPI_PKG_CONFIG=absent CRAY_MPICH_DIR=/absent $(MAKE) MPICC=$(MPICH_MPICC) BUILD=$(BUILD)/mpich PROFILE=$(PROFILE) \
		CARGO_FLAGS='$(call UNOPTIMISED,cogemm) $(call UNOPTIMISED,cogemm-capi)' \
		$(addprefix $(BUILD)/mpich/tests/dropin/,compare lifetime pdgemm)
	$(RESTORE)
	MPICH_MPICC=$(MPICH_MPICC) $(RUN_SUITE)/mpich.sh

test-packaging: | shared test-tools
	$(RUN_SUITE)/crate.sh --profile $(PROFILE) $(call UNOPTIMISED,cogemm)
	$(RESTORE)
