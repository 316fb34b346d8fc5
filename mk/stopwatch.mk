# The library that times ScaLAPACK's routines for `cogemm compare` and `cogemm run --summary`.
# It is only ever preloaded, so it has no soname, no archive and no MPI.

STOPWATCH := $(LIB)/libcogemm-stopwatch.so

shared: $(STOPWATCH)

$(STOPWATCH): $(wildcard capi/stopwatch/*)
	@mkdir -p $(@D)
	$(CC) -std=c11 -Wall -Wextra -shared -fPIC $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $(filter %.c,$^) -o $@ -ldl
