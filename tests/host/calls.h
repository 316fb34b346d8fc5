/* One checked call of each kind of routine, through the drop-ins. */
#ifndef CALLS_H
#define CALLS_H

#include "../../capi/tests/dropin/support.h"

/* Three n x n matrices on a grid of one row, in blocks of 32, with the element type 's', 'd', 'c' or 'z'. */
typedef struct {
    char type;
    int n, col, cols, width, desc[9];
    void *a, *b, *c;
} Operands;

Operands operands(int grid, char type, int n);
void free_operands(Operands x);

/* A plain product, a Gram product, a sum, level 3 and Cholesky. They allocate nothing, and demand exact results. */
void checked_calls(const Operands *x);

/* The threads of this process that cogemm started. */
int workers(void);

#endif
