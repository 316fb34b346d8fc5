# make test-api: the C API, the C++ header, the Fortran module, libcogemm_cosma and their examples.

API := $(TESTS)/api
API_SOURCE := capi/tests/api
API_NEEDS := $(HEADERS) $(OBJ)/mpi.txt
API_C := $(MPICC) -std=c99 -pedantic -O2 $(STRICT)
# The MPI libraries' own C++ bindings do not compile without warnings.
API_CXX := $(MPICXX) -std=c++11 -pedantic $(STRICT) -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX
API_FORTRAN := $(MPIFC) -O2 $(STRICT)

.PHONY: test-api
test: test-api
test-api: $(addprefix $(API)/,api-test from_cxx header tall module multiply blocks cholesky_qr regions inverse_root prototypes.h)
	$(CC) -std=c99 -pedantic $(STRICT) -DCOGEMM_NO_MPI -fsyntax-only -x c $(INCLUDE)/cogemm.h
	$(CXX) -std=c++11 -pedantic $(STRICT) -Wconversion -Wshadow -DCOGEMM_NO_MPI -fsyntax-only -x c++ $(INCLUDE)/cogemm.hpp
	python3 $(API_SOURCE)/in_step.py $(API)/prototypes.h
	$(API_SOURCE)/run $(API)

$(API):
	mkdir -p $@

$(API)/api-test: $(wildcard $(API_SOURCE)/*.[ch]) $(API_NEEDS) | shared test-tools $(API)
	$(API_C) $(filter %.c,$^) -o $@ $(USE_BUILD) -lcogemm_cosma -lcogemm $(SCALAPACK_LIBS) -lm

$(API)/%: examples/%.c $(API_NEEDS) | shared $(API)
	$(API_C) $< -o $@ $(USE_BUILD) -lcogemm -lm

$(API)/%: $(API_SOURCE)/%.cpp $(API_NEEDS) | shared $(API)
	$(API_CXX) $< -o $@ $(USE_BUILD) -lcogemm_cosma -lcogemm

$(API)/%: examples/%.cpp $(API_NEEDS) | shared $(API)
	$(API_CXX) -std=c++17 $< -o $@ $(USE_BUILD) -lcogemm

$(API)/module: $(API_SOURCE)/module.f90 $(FORTRAN_LIB) | shared test-tools $(API)
	$(API_FORTRAN) -J$(API) $< -o $@ $(USE_BUILD) -lcogemm_fortran -lcogemm $(SCALAPACK_LIBS)

$(API)/%: examples/%.f90 $(FORTRAN_LIB) | shared $(API)
	$(API_FORTRAN) -std=f2008 -J$(API) $< -o $@ $(USE_BUILD) -lcogemm_fortran -lcogemm

# Also shows that the module's source is plain Fortran 2008 and can do without mpi_f08.
$(API)/prototypes.h: $(FORTRAN_SOURCE) $(wildcard fortran/*.inc) | $(API)
	$(API_FORTRAN) -std=f2008 -DCOGEMM_NO_MPI_F08 -fsyntax-only -fc-prototypes -J$(API) $< >$@
