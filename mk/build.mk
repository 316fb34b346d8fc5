# Lays out $(BUILD) like an installed tree.
#
# Cargo builds one archive with all the Rust code. libcogemm is that archive cut down to the
# symbols in capi/exports/cogemm*.txt. Each drop-in library is a few lines of C that forward to it.

CARGO_OUT := $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
# What Rust's standard library needs.
SYSTEM_LIBS := -lpthread -ldl -lm
OBJCOPY ?= objcopy

# These are also built for 64-bit integers, from the same source and with the same exports.
BOTH_WIDTHS := pxgemm pblas cholesky redist
DROP_INS := $(BOTH_WIDTHS) $(BOTH_WIDTHS:%=%_ilp64) cosma
LIBRARIES := cogemm $(DROP_INS:%=cogemm_%)
SHARED := $(LIBRARIES:%=$(LIB)/lib%.so)
STATIC := $(LIBRARIES:%=$(LIB)/lib%.a)
HEADERS := $(patsubst capi/include/%,$(INCLUDE)/%,$(wildcard capi/include/*.h capi/include/*.hpp capi/include/*/*.h))
FORTRAN_SOURCE := fortran/cogemm.F90
FORTRAN_LIB := $(if $(filter no,$(FORTRAN)),,$(LIB)/libcogemm_fortran.a)

.PHONY: shared
all: shared $(STATIC) $(FORTRAN_LIB)
shared: $(SHARED) $(HEADERS)

RUN_PATH = $(shell MPICC='$(MPICC)' scripts/run-path $(LDFLAGS))

# Cargo knows what is stale. The copies change only with their content, so nothing else is relinked.
$(OBJ)/rust.a: FORCE | build-tools
	scripts/cargo-mpi build --workspace --profile $(PROFILE) $(CARGO_FLAGS) $(if $(FEATURES),--features '$(FEATURES)')
	$(if $(RUN_PATH),scripts/cargo-mpi rustc --bin cogemm --profile $(PROFILE) $(CARGO_FLAGS) \
		$(if $(FEATURES),--features '$(FEATURES)') -- -C 'link-arg=-Wl$(comma)-rpath$(comma)$(RUN_PATH)')
	@mkdir -p $(OBJ) $(BIN)
	@install -C $(CARGO_OUT)/cogemm $(BIN)/cogemm
	@install -C -m 644 $(CARGO_OUT)/libcogemm_capi.a $@

# Changes when the MPI does, so that what was compiled against the last one is rebuilt.
$(OBJ)/mpi.txt: FORCE | build-tools
	@mkdir -p $(@D)
	@{ echo $(MPICC); $(MPICC) -show 2>/dev/null || true; } >$@.new
	@cmp -s $@.new $@ || cp $@.new $@

$(HEADERS): $(INCLUDE)/%: capi/include/%
	install -D -m 644 $< $@

C_INPUTS := $(wildcard capi/libs/*) $(HEADERS) $(OBJ)/mpi.txt
COMPILE = $(MPICC) -std=c99 -Wall -Wextra -fPIC $(CPPFLAGS) $(CFLAGS) -I$(INCLUDE) -Icapi/libs -c $< -o $@

$(OBJ)/cogemm.symbols: $(wildcard capi/exports/cogemm*.txt)
$(OBJ)/%.symbols:
	@mkdir -p $(@D)
	@sed 's/#.*//' $^ | tr -s ' \n' '\n' | sed '/^$$/d' | LC_ALL=C sort -u >$@

$(OBJ)/%.map: $(OBJ)/%.symbols
	@{ echo '{'; sed -e 's/$$/;/' -e '1s/^/global: /' $<; echo 'local: *; };'; } >$@

# One object with only the listed symbols global, so that it links beside other Rust libraries.
# The assembly of some versions of the psm crate does not say that it needs no executable stack.
$(OBJ)/cogemm.o: $(OBJ)/rust.a $(OBJ)/cogemm.symbols
	@echo "link $@"
	@$(LD) -r -z noexecstack --gc-sections --force-group-allocation -u rust_eh_personality \
		$$(sed 's/^/--require-defined=/' $(OBJ)/cogemm.symbols) $(filter %.o %.a,$^) -o $@
	@$(OBJCOPY) $$(sed 's/^/--keep-global-symbol=/' $(OBJ)/cogemm.symbols) -R .llvmbc -R .llvmcmd $@

# nodelete: MPI keeps pointers to our callbacks until it ends.
LINK_SHARED = $(MPICC) -shared $(LDFLAGS) -Wl,-soname,$(@F:.$(VERSION)=.$(SOVERSION)) -Wl,-z,nodelete \
	-Wl,--version-script=$(filter %.map,$^) -Wl,--as-needed -o $@ $(filter %.o,$^)

$(LIB)/libcogemm.so.$(VERSION): $(OBJ)/cogemm.o $(OBJ)/cogemm.map
	@mkdir -p $(@D)
	$(LINK_SHARED) $(LDLIBS) $(SYSTEM_LIBS)

$(LIB)/libcogemm.a: $(OBJ)/cogemm.o
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^ && $(OBJCOPY) --strip-debug $@

# drop_in(NAME, SOURCE, LIST, FLAGS)
define drop_in
$(OBJ)/$1.symbols: capi/exports/$3.txt

$(OBJ)/$1.o: $2 $(C_INPUTS)
	$$(COMPILE) $4

$(OBJ)/$1.static.o: $2 $(C_INPUTS)
	$$(COMPILE) $4 -DCOGEMM_STATIC

$(LIB)/libcogemm_$1.so.$(VERSION): $(OBJ)/$1.o $(OBJ)/$1.map $(LIB)/libcogemm.so
	$$(LINK_SHARED) -L$(LIB) -lcogemm -Wl,-rpath,'$$$$ORIGIN'

$(LIB)/libcogemm_$1.a: $(OBJ)/$1.static.o
	@mkdir -p $$(@D)
	rm -f $$@ && $(AR) rcs $$@ $$^
endef
$(foreach name,$(BOTH_WIDTHS),$(eval $(call drop_in,$(name),capi/libs/$(name).c,$(name))))
$(foreach name,$(BOTH_WIDTHS),$(eval $(call drop_in,$(name)_ilp64,capi/libs/$(name).c,$(name),-DCOGEMM_ILP64)))
$(eval $(call drop_in,cosma,capi/src/cosma/forward.c,cosma))

$(SHARED): %.so: %.so.$(VERSION)
	@ln -sf $(<F) $@.$(SOVERSION)
	@ln -sf $(@F).$(SOVERSION) $@

# Static only: a C program takes nothing from it, and so needs no Fortran run-time library.
# The compiler writes cogemm.mod into the folder that it runs in.
$(LIB)/libcogemm_fortran.a: $(FORTRAN_SOURCE) $(wildcard fortran/*.inc) $(OBJ)/mpi.txt
	@mkdir -p $(@D) $(INCLUDE)
	cd $(INCLUDE) && $(MPIFC) -fPIC $(FFLAGS) -c $(abspath $<) -o $(abspath $(OBJ))/cogemm_fortran.o
	cp $(filter fortran/%,$^) $(INCLUDE)
	rm -f $@ && $(AR) rcs $@ $(OBJ)/cogemm_fortran.o
