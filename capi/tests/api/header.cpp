// cogemm.hpp on two ranks: each operation on 2 x 2 matrices whose results are exact, errors, and lifetimes.
#include <array>
#include <cogemm.hpp>
#include <cstring>
#include <iostream>

using namespace cogemm;

static int rank;

static void check(bool holds, int line) {
    if (holds) return;
    std::cerr << __FILE__ << ':' << line << ": failed on rank " << rank << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
}
#define CHECK(...) check(__VA_ARGS__, __LINE__)

template <class Call> static Error thrown_by(Call call) {
    try {
        call();
    } catch (const Error &error) {
        return error;
    }
    return Error(COGEMM_SUCCESS, "");
}
#define THROWS(wanted, words, ...)                                             \
    do {                                                                       \
        const Error error = thrown_by([&] { __VA_ARGS__; });                   \
        CHECK(error.status() == (wanted) && std::strstr(error.what(), words)); \
    } while (0)

// A = [2 0; 1 4] by rows, B = I by columns, and C in four blocks. Results are listed column after column.
template <class T> static void every_operation(Context &context) {
    const Op N = Op::Plain;
    const Uplo L = Uplo::Lower;
    const std::vector<T> x = rank == 0 ? std::vector<T>{2, 0} : std::vector<T>{1, 4};
    std::array<T, 4> y = {{1, 0, 0, 1}}, whole;
    T z[2];
    const View<const T> a = view(context.row_slabs({1, 2}), x, 2, Order::RowMajor);
    const View<T> b = view(Layout::replicated({2, 2}, 2), y, 2);
    const View<T> c(Layout::blocks({0, 1, 2}, {0, 1, 2}, {0, 1, 1, 0}), {{z, 1}, {z + 1, 1}});
    const auto is = [&](std::array<T, 4> wanted) {
        context.gather(c, 1, whole.data(), 2);
        return rank == 0 || whole == wanted;
    };

    context.fill(c, [](std::int64_t i, std::int64_t j) { return 1 + i + 2 * j; });
    context.add(Op::Transpose, 2, a, 3, c);
    CHECK(is({{7, 6, 11, 20}}));
    CHECK(context.trace(c) == T(27) && context.dot(a, c) == T(100) && context.norm(a.sub(0, 1, {2, 1})) == 4);
    context.redistribute(Op::Transpose, a, c);
    context.gemm(N, Op::Transpose, 1, a, b, 1, c);
    std::vector<char> workspace(context.workspace_bytes(N, N, a, b, c));
    context.gemm(N, N, 1, a, b, 1, c, workspace.data(), workspace.size());
    CHECK(is({{6, 2, 1, 12}}));
    context.symm(Side::Left, L, 2, a, b, -1, c);
    CHECK(is({{-2, 0, 1, -4}}));
    context.syr2k(L, N, 2, a, b, 1, c);
    context.hemm(Side::Right, L, 3, a, b, 1, c);
    context.her2k(L, N, -1, a, b, 2, c);
    CHECK(is({{20, 9, 4, 40}}));
    context.trmm(Side::Left, L, N, Diag::Unit, 2, a, c);
    CHECK(is({{40, 58, 8, 88}}));
    context.trsm(Side::Left, L, N, Diag::Unit, 0.5, a, c);
    context.syrk(L, N, 3, a, 0, c);
    context.herk(L, N, -2, a, 1, c);
    context.potrf(L, c);
    CHECK(is({{2, 1, 4, 4}}));
    context.trtri(L, Diag::NonUnit, c);
    context.potri(L, c);
    CHECK(is({{5, 4, 4, 16}}));
    context.scatter(0, std::vector<T>{2, 1, 0, 4}.data(), 2, c);
    context.lauum(L, c);
    CHECK(is({{5, 4, 0, 16}}));

    context.hegst(Form::Product, L, b, a);
    context.mirror(Symmetry::Hermitian, L, b);
    context.add_identity(-2, b);
    CHECK(context.column_norms(N, b.sub(0, 0, {2, 1})) == std::vector<double>{5});
    CHECK(context.column_norms(Op::Transpose, b.sub(0, 0, {2, 1})) == std::vector<double>{3, 4});
    context.scale_rows(context.diagonal(a), b);
    context.scale_columns({1, -1}, b);
    CHECK(y == std::array<T, 4>{{6, 16, -8, -56}});
}

static void failures_are_thrown_on_every_rank(Context &context) {
    std::vector<double> x(2, 1.0), shorter(2 - rank);
    const Layout layout = context.column_slabs({2, 1});
    const auto a = view(layout, x.data(), 2);
    THROWS(COGEMM_ERROR_ARGUMENT, "on rank 1, the array is too small", context.norm(view(layout, shorter, 2)));
    THROWS(COGEMM_ERROR_ARGUMENT, "does not fit", context.diagonal(a.sub(0, 0, {rank * INT64_MAX, rank * INT64_MAX})));
    const auto unlike = rank == 0 ? a : view(layout, x, 1, Order::RowMajor);
    THROWS(COGEMM_ERROR_MISMATCH, "the storage order", context.norm(unlike));
    THROWS(COGEMM_ERROR_ARGUMENT, "owners", Layout::blocks({0, 1, 2}, {0, 2}, {0}));
    THROWS(COGEMM_ERROR_ARGUMENT, "block", Layout::block_cyclic({4, 4}, {0, 1}, 1, 2));
    THROWS(COGEMM_ERROR_SETTING, "plenty", Options().set("max_memory", "plenty"));
    THROWS(COGEMM_ERROR_BUDGET, "", Context(MPI_COMM_WORLD, Options().set("max_memory", "1B")).potrf(Uplo::Lower, a));
    const Error indefinite = thrown_by([&] { context.potrf(Uplo::Lower, a); });
    CHECK(indefinite.status() == COGEMM_ERROR_NOT_POSITIVE_DEFINITE && indefinite.order() == 2);

    int calls = 0;
    THROWS(-1, "my own", context.fill(a, [&](std::int64_t, std::int64_t) -> double { throw Error(--calls, "my own"); }));
    CHECK(calls == -1);
}

static void handles_end_with_their_last_owner() {
    Context first(MPI_COMM_WORLD);
    cogemm_context *const context = first.get();
    cogemm_layout *layout;
    std::int64_t count;
    {
        Context second = std::move(first);
        const Layout made = second.native_layouts(4, 6, 8)[1];
        layout = made.get();
        CHECK(made.shape().rows == 8 && made.shape().cols == 6 && second.stats().calls == 0);
        THROWS(COGEMM_ERROR_ARGUMENT, "null", first.release());
    }
    CHECK(cogemm_context_release(context) == COGEMM_ERROR_ARGUMENT);
    CHECK(cogemm_local_count(layout, 0, &count) == COGEMM_ERROR_ARGUMENT);
}

static void layouts_describe_a_ranks_arrays() {
    const Indices own = Layout::block_cyclic({5, 3}, {2, 1}, 2, 2, Order::ColumnMajor).local_indices(1);
    CHECK(own.rows == std::vector<std::int64_t>{2, 3} && own.cols == std::vector<std::int64_t>{0, 2});
    CHECK(Layout::row_slabs({5, 3}, 2).local_shape(1).rows == 2 && Layout::column_slabs({5, 1}, 2).local_count(1) == 0);
}

static_assert(std::is_convertible<View<float>, View<const float>>::value, "an output can be an input");
static_assert(!std::is_convertible<View<const float>, View<float>>::value, "const stays");
static_assert(!std::is_convertible<View<float>, View<const double>>::value, "types do not mix");

int main() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    // It outlives MPI.
    Context context(MPI_COMM_WORLD);
    every_operation<float>(context);
    every_operation<double>(context);
    every_operation<std::complex<float>>(context);
    every_operation<std::complex<double>>(context);
    failures_are_thrown_on_every_rank(context);
    handles_end_with_their_last_owner();
    layouts_describe_a_ranks_arrays();
    return MPI_Finalize();
}
