// Makes the columns of a tall matrix orthonormal. Each rank keeps its own rows in a row-major std::vector.
#include <cmath>
#include <cogemm.hpp>
#include <iostream>
#include <vector>

using cogemm::Op;

static double orthonormalise(int rank, int ranks) {
    cogemm::Context context(MPI_COMM_WORLD);
    const std::int64_t rows = 100 * (rank + 1), cols = 4; // any count on each rank
    std::vector<double> mine(rows * cols), small(cols * cols);
    const auto q = cogemm::view(context.row_slabs({rows, cols}), mine, cols, cogemm::Order::RowMajor);
    const auto g = cogemm::view(cogemm::Layout::replicated({cols, cols}, ranks), small, cols);
    context.fill(q, [](std::int64_t i, std::int64_t j) { return std::cos(0.1 * i * j); });

    // G := chol(Q' Q), and Q := Q / G
    context.gemm(Op::Transpose, Op::Plain, 1, q, q, 0, g);
    context.potrf(cogemm::Uplo::Upper, g);
    context.trsm(cogemm::Side::Right, cogemm::Uplo::Upper, Op::Plain, cogemm::Diag::NonUnit, 1, g, q);

    context.gemm(Op::Transpose, Op::Plain, 1, q, q, 0, g);
    context.add_identity(-1, g);
    return context.norm(g);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    double error = 0;
    try {
        error = orthonormalise(rank, ranks);
    } catch (const std::exception &failure) {
        std::cerr << failure.what() << '\n';
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0) std::cout << "|Q'Q - I| = " << error << '\n';
    MPI_Finalize();
    return error < 1e-12 ? 0 : 1;
}
