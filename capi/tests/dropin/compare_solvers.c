/* The Cholesky family against ScaLAPACK's: results, INFO, the code for PXERBLA, SCALE and the workspace query. */
#include <stdlib.h>
#include <string.h>

#include "compare.h"

enum { POTRF, POTRI, TRTRI, LAUUM, GST, NGST, KINDS };

typedef struct {
    int kind;
    char uplo, diag;
    Int ibtype, n, lwork;
    Matrix a, b;
} Call;

typedef struct {
    Int info, refusal;
    double scale, work;
} Answer;

/* Most of these make the call illegal. None lets a call that is still legal leave its arrays. */
static void spoil(Call *call, const Grid *grid)
{
    const int last_rank = grid->place[0] == grid->shape[0] - 1 && grid->place[1] == grid->shape[1] - 1;
    Matrix *x = call->kind >= GST && draw(2) ? &call->b : &call->a;
    const Int axis = draw(2), entry = 2 + draw(7);
    switch (draw(16)) {
    case 0: x->start[axis] = 0; break;
    case 1: x->start[axis] += 1; break;
    case 2: x->start[axis] += 1000; break;
    case 3: x->desc[0] = 2; break;
    case 4: x->desc[1] = 900; break;
    case 5: x->desc[entry] = -1; break;
    case 6: x->desc[6 + axis] = world_ranks; break;
    case 7: x->desc[5] += 1000 + draw(1000); break;
    case 8: call->uplo = 'X'; break;
    case 9: call->diag = 'X', call->ibtype = 4 * axis; break;
    case 10: call->n = axis ? -1 : call->n + 2; break;
    case 11: call->lwork = last_rank ? 2 : call->lwork; break;
    case 12: x->desc[8] = last_rank ? 1 : x->desc[8]; break;
    case 13: call->n -= last_rank; break;
    case 14: call->uplo = last_rank ? 'U' : 'L'; break;
    default: x->desc[2 + axis] -= last_rank;
    }
}

static Answer ask(Routine routine, Call *call, int side)
{
    const char type = call->a.type;
    double scale[1] = {0}, *work = calloc(call->lwork > 0 ? call->lwork : 1, 2 * sizeof(double));
    Int info = call->kind == LAUUM ? 0 : 77;
    const size_t one = 1; /* the length of a Fortran string */
    refusal = 0;
    switch (call->kind) {
    case TRTRI: routine(&call->uplo, &call->diag, &call->n, PASS(call->a, side), &info, one, one); break;
    case LAUUM: routine(&call->uplo, &call->n, PASS(call->a, side), one); break;
    case GST: routine(&call->ibtype, &call->uplo, &call->n, PASS(call->a, side), PASS(call->b, side), scale, &info, one); break;
    case NGST:
        routine(&call->ibtype, &call->uplo, &call->n, PASS(call->a, side), PASS(call->b, side), scale, work, &call->lwork,
                &info, one);
        break;
    default: routine(&call->uplo, &call->n, PASS(call->a, side), &info, one);
    }
    const Answer answer = {info, refusal, get(type, scale, 0), get(type, work, 0)};
    free(work);
    return answer;
}

void compare_solver(const Grid *grid)
{
    const char type = draw_letter("sdcz");
    Call call = {(int)draw(KINDS), draw_letter("UuLl"), 'N', 1 + draw(3), draw_len(), 0, {0}, {0}};
    const char *stems[KINDS] = {"potrf", "potri", "trtri", "lauum", is_complex(type) ? "hegst" : "sygst",
                                is_complex(type) ? "hengst" : "syngst"};
    Routine routine[2], potrf[2];
    find(routine, "cholesky", "p", type, stems[call.kind]);
    find(potrf, "cholesky", "p", type, "potrf");
    if (call.kind == TRTRI)
        call.diag = draw_letter("NnUu");
    call.a = draw_matrix(grid, type, call.n, call.n, 0, WHOLE_SQUARE_BLOCKS);
    call.b = draw_alike(grid, &call.a);
    call.lwork = draw(3) ? (3 * call.n + call.a.desc[4] + 3) * call.a.desc[4] : -1;
    for (Matrix *x = &call.a; x; x = x == &call.a ? &call.b : NULL) {
        make_dominant(x);
        keep_triangle(x, call.uplo, call.diag);
    }
    const int fails = call.kind <= TRTRI && call.n > 0 && strchr("Nn", call.diag) && !draw(4);
    const Int failing = fails ? draw(call.n) : -1;
    set_diagonal_entry(&call.a, failing, 0);
    const int spoilt = call.kind != LAUUM && !draw(3);
    for (Int faults = spoilt * (1 + draw(2)); faults--;)
        spoil(&call, grid);
    /* In version 2.2.1, p?potri goes on after some illegal arguments. p?potrf has the checks that it was meant to. */
    const int stand_in = spoilt && call.kind == POTRI;
    if (stand_in)
        routine[THEIRS] = potrf[THEIRS];

    if (grid->handle >= 0) {
        Answer ours = ask(routine[OURS], &call, OURS), theirs = ask(routine[THEIRS], &call, THEIRS);
        /* p?potri blames JA for a first row inside a block. */
        if (stand_in && theirs.info == -4 && ours.info == -5)
            theirs.info = theirs.refusal = -5;
        const int refused = ours.info < 0 || theirs.info < 0, query = call.kind == NGST && call.lwork == -1;
#define SAME(condition, what) DEMAND(condition, "call %d, p%c%s: INFO %ld, ScaLAPACK's %ld: %s", call_number, type, \
                                     stems[call.kind], (long)ours.info, (long)theirs.info, what)
        SAME(ours.refusal == theirs.refusal && ours.scale == theirs.scale, "PXERBLA or SCALE differs");
        SAME(ours.work == theirs.work, "WORK(1) differs");
        SAME(unchanged(&call.b), "B changed");
        if (refused || query) {
            SAME(ours.info == theirs.info && unchanged(&call.a), "a call that should do nothing");
        } else if (!spoilt) {
            SAME(ours.info == failing + 1 && theirs.info == failing + 1, "wrong INFO");
            SAME(fails ? call.kind == POTRF || unchanged(&call.a) : results_agree(&call.a, 1), "wrong result");
        }
        calls_refused += refused;
        calls_made++;
    }
    discard(&call.a), discard(&call.b);
}
