/* A drop-in library holds only names: each routine hands its pointers on to libcogemm. */
#ifndef COGEMM_FORWARD_H
#define COGEMM_FORWARD_H

/* Defines a Fortran routine in the four spellings that compilers use, and as local_NAME. */
#define FORWARD(name, NAME, parameters, arguments)                     \
    void cogemm_##name parameters;                                     \
    static void local_##name parameters { cogemm_##name arguments; }   \
    void name parameters __attribute__((alias("local_" #name)));       \
    void name##_ parameters __attribute__((alias("local_" #name)));    \
    void NAME parameters __attribute__((alias("local_" #name)));       \
    void NAME##_ parameters __attribute__((alias("local_" #name)));

#define SUBMATRIX(x) void *x, const int *i##x, const int *j##x, const int *desc##x
#define PASS(x) x, i##x, j##x, desc##x

#ifdef COGEMM_STATIC
/* libcogemm refers to BLACS weakly, which takes nothing out of a static ScaLAPACK. This does. */
void Cblacs_gridinfo(void), blacs_get_(void);
__attribute__((used)) static void (*const needed[])(void) = {Cblacs_gridinfo, blacs_get_};
#endif

#endif
