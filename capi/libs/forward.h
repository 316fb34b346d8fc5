/* A drop-in library holds only names: each routine hands its pointers on to libcogemm.
 * With COGEMM_ILP64 the same names take 64-bit integers. */
#ifndef COGEMM_FORWARD_H
#define COGEMM_FORWARD_H

#include <stdint.h>

#ifdef COGEMM_ILP64
typedef int64_t Int;
#define PREFIXED(name) cogemm_##name##_ilp64
#else
typedef int Int;
#define PREFIXED(name) cogemm_##name
#endif

/* Defines a Fortran routine in the four spellings that compilers use, and as local_NAME. */
#define FORWARD(name, NAME, parameters, arguments)                     \
    void PREFIXED(name) parameters;                                    \
    static void local_##name parameters { PREFIXED(name) arguments; }  \
    void name parameters __attribute__((alias("local_" #name)));       \
    void name##_ parameters __attribute__((alias("local_" #name)));    \
    void NAME parameters __attribute__((alias("local_" #name)));       \
    void NAME##_ parameters __attribute__((alias("local_" #name)));

#define SUBMATRIX(x) void *x, const Int *i##x, const Int *j##x, const Int *desc##x
#define PASS(x) x, i##x, j##x, desc##x

/* At exit, lets the summary say that the library was never called, and whether another's routine hid this one.
 * The pointer is volatile, since the compiler takes an alias to be equal; the loader may know better. */
void cogemm_internal_drop_in_unloads(int hidden);
#define REPORT_IF_NEVER_CALLED(name)                                   \
    __attribute__((destructor)) static void unload(void)               \
    {                                                                  \
        __typeof__(local_##name) *volatile chosen = name##_;           \
        cogemm_internal_drop_in_unloads(chosen != local_##name);       \
    }

#ifdef COGEMM_STATIC
/* libcogemm refers to BLACS weakly, which takes nothing out of a static ScaLAPACK. This does. */
void Cblacs_gridinfo(void), blacs_get_(void);
__attribute__((used)) static void (*const needed[])(void) = {Cblacs_gridinfo, blacs_get_};
#endif

#endif
