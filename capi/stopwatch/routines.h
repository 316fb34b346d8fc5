/* The routines that are timed. The including file defines SPELLING(is_replaceable, name, symbol). */

/* The spellings that the drop-ins have. A solver has those of Fortran and of MKL's C header. */
#define REPLACEABLE(name, NAME) \
    SPELLING(true, name, name) SPELLING(true, name, name##_) SPELLING(true, name, NAME) SPELLING(true, name, NAME##_)
#define SOLVER(name, NAME) SPELLING(false, name, name) SPELLING(false, name, name##_)
#define COSMA(name, NAME) REPLACEABLE(cosma_##name, COSMA_##NAME)
#define GEMR2D(name, NAME) REPLACEABLE(name, NAME) SPELLING(true, name, C##name)

#define REAL(kind, stem, STEM) kind(ps##stem, PS##STEM) kind(pd##stem, PD##STEM)
#define COMPLEX(kind, stem, STEM) kind(pc##stem, PC##STEM) kind(pz##stem, PZ##STEM)
#define BOTH(kind, stem, STEM) REAL(kind, stem, STEM) COMPLEX(kind, stem, STEM)

BOTH(REPLACEABLE, gemm, GEMM)
BOTH(REPLACEABLE, symm, SYMM) COMPLEX(REPLACEABLE, hemm, HEMM)
BOTH(REPLACEABLE, syrk, SYRK) COMPLEX(REPLACEABLE, herk, HERK)
BOTH(REPLACEABLE, syr2k, SYR2K) COMPLEX(REPLACEABLE, her2k, HER2K)
BOTH(REPLACEABLE, trmm, TRMM) BOTH(REPLACEABLE, trsm, TRSM)

BOTH(REPLACEABLE, potrf, POTRF) BOTH(REPLACEABLE, potri, POTRI)
BOTH(REPLACEABLE, trtri, TRTRI) BOTH(REPLACEABLE, lauum, LAUUM)
REAL(REPLACEABLE, sygst, SYGST) COMPLEX(REPLACEABLE, hegst, HEGST)
REAL(REPLACEABLE, syngst, SYNGST) COMPLEX(REPLACEABLE, hengst, HENGST)

BOTH(REPLACEABLE, geadd, GEADD)
REAL(REPLACEABLE, tran, TRAN) COMPLEX(REPLACEABLE, tranu, TRANU) COMPLEX(REPLACEABLE, tranc, TRANC)
BOTH(GEMR2D, gemr2d, GEMR2D) GEMR2D(pigemr2d, PIGEMR2D)

BOTH(COSMA, gemm, GEMM)
#define LAYOUT(type) SPELLING(true, type##multiply_using_layout, type##multiply_using_layout)
LAYOUT(s) LAYOUT(d) LAYOUT(c) LAYOUT(z)

/* The eigensolvers, the steps that programs call singly, and the SVD. */
REAL(SOLVER, syev, ) REAL(SOLVER, syevd, ) REAL(SOLVER, syevr, ) REAL(SOLVER, syevx, )
COMPLEX(SOLVER, heev, ) COMPLEX(SOLVER, heevd, ) COMPLEX(SOLVER, heevr, ) COMPLEX(SOLVER, heevx, )
REAL(SOLVER, sygvx, ) COMPLEX(SOLVER, hegvx, )
REAL(SOLVER, sytrd, ) REAL(SOLVER, syntrd, ) REAL(SOLVER, stedc, ) REAL(SOLVER, ormtr, )
COMPLEX(SOLVER, hetrd, ) COMPLEX(SOLVER, hentrd, ) COMPLEX(SOLVER, unmtr, )
BOTH(SOLVER, gehrd, ) BOTH(SOLVER, lahqr, ) REAL(SOLVER, hseqr, ) COMPLEX(SOLVER, trevc, ) BOTH(SOLVER, gesvd, )

/* LU. */
BOTH(SOLVER, getrf, ) BOTH(SOLVER, getrs, ) BOTH(SOLVER, getri, ) BOTH(SOLVER, gesv, ) BOTH(SOLVER, gesvx, )
