/* Loads the contestants. A library that brings its own BLACS and BLAS, as MKL does, is bound to those; any other
 * uses the ones that this program is linked to. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "race.h"

static routine lookup(void *handle, const char *name) {
    void *address = dlsym(handle, name);
    routine found;
    memcpy(&found, &address, sizeof found);
    return found;
}

routine library_own(const library *lib, const char *name) {
    routine linked = lookup(RTLD_NEXT, name);
    if (lib->handle_count == 0) return linked;
    for (int i = 0; i < lib->handle_count; i++) {
        routine found = lookup(lib->handles[i], name);
        if (found && found != linked) return found;
    }
    return NULL;
}

routine library_any(const library *lib, const char *name) {
    routine found = library_own(lib, name);
    if (!found) found = lookup(RTLD_NEXT, name);
    if (!found) die("neither %s nor ScaLAPACK has %s", lib->name, name);
    return found;
}

library library_open(char *spec, const grid grids[2]) {
    library lib = {.name = strsep(&spec, "="), .panel = STOCK_PANEL};
    if (!spec && strchr(lib.name, '-')) lib.panel = atoi(strchr(lib.name, '-') + 1);
    if (lib.panel < 1) die("%s does not end in the width of a panel", lib.name);
    /* A deeply bound library would call MPI itself, and not the wrappers of slow motion. */
    const int binding = is_slow() ? 0 : RTLD_DEEPBIND;
    for (char *path; (path = strsep(&spec, ":"));) {
        if (lib.handle_count == sizeof lib.handles / sizeof *lib.handles) die("%s has too many files", lib.name);
        void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL | binding);
        if (!handle) die("cannot load %s: %s", lib.name, dlerror());
        lib.handles[lib.handle_count++] = handle;
    }
    for (int i = 0; i < 2; i++) {
        if (i == 1 && grids[1].rows == grids[0].rows) {
            lib.contexts[1] = lib.contexts[0];
            break;
        }
        library_any(&lib, "Cblacs_get")(-1, 0, &lib.contexts[i]);
        library_any(&lib, "Cblacs_gridinit")(&lib.contexts[i], "R", grids[i].rows, grids[i].cols);
    }
    return lib;
}

static int panel = STOCK_PANEL;
static bool panel_was_asked;

bool set_panel(int width) {
    const bool was_asked = panel_was_asked;
    panel = width;
    panel_was_asked = false;
    return was_asked;
}

/* The PBLAS get the width of their panels from this function, which a site may replace to tune them. */
int pilaenv_(void) {
    panel_was_asked = true;
    return panel;
}

static routine routed_to;
static long routed_calls;

long route_pdgemm(routine target) {
    long calls = routed_calls;
    routed_to = target;
    routed_calls = 0;
    return calls;
}

/* Takes the place that a preloaded library would have, so that one process can run ScaLAPACK's solvers on each. */
void pdgemm_(void *transa, void *transb, void *m, void *n, void *k, void *alpha, void *a, void *ia, void *ja,
             void *desca, void *b, void *ib, void *jb, void *descb, void *beta, void *c, void *ic, void *jc,
             void *descc) {
    if (!routed_to) die("a library handed its call on to ScaLAPACK's pdgemm");
    routed_calls++;
    routed_to(transa, transb, m, n, k, alpha, a, ia, ja, desca, b, ib, jb, descb, beta, c, ic, jc, descc);
}
