// cogemm for C++11 and later. docs/cpp.md is the guide, and cogemm.h states what each call does.
//
// Handles free themselves, a view has its element type as a template argument, and a failure throws cogemm::Error.
#ifndef COGEMM_HPP
#define COGEMM_HPP

#include <algorithm>
#include <complex>
#include <cstdint>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "cogemm.h"

namespace cogemm {

/// A failed call. what() names the call, the argument and its value.
class Error : public std::runtime_error {
public:
    Error(int status, const std::string &message, std::int64_t order = 0)
        : std::runtime_error(message), status_(status), order_(order) {}
    /// One of the COGEMM_ERROR_ constants.
    int status() const noexcept { return status_; }
    /// LAPACK's INFO, if a matrix is not positive definite or is singular; otherwise 0.
    std::int64_t order() const noexcept { return order_; }

private:
    int status_;
    std::int64_t order_;
};

enum class Op : char { Plain = 'N', Transpose = 'T', ConjTranspose = 'C' };
enum class Side : char { Left = 'L', Right = 'R' };
enum class Uplo : char { Upper = 'U', Lower = 'L' };
enum class Diag : char { NonUnit = 'N', Unit = 'U' };
enum class Symmetry : char { Symmetric = 'T', Hermitian = 'C' };
/// LAPACK's type 1, and its types 2 and 3.
enum class Form : int { Inverse = 1, Product = 2 };
/// Of the elements in an array, or of the ranks in a grid.
enum class Order : char { ColumnMajor = 'C', RowMajor = 'R' };

struct Shape {
    std::int64_t rows, cols;
};

/// The global index of each row and column of a local array.
struct Indices {
    std::vector<std::int64_t> rows, cols;
};

/// One of a rank's local arrays, and its leading dimension.
template <class T> struct Array {
    T *data;
    std::int64_t ld;
};

namespace detail {

inline void check(int status, std::int64_t order = 0) {
    if (status != COGEMM_SUCCESS) throw Error(status, cogemm_last_error(), order);
}

template <class T> struct Type {
    static_assert(sizeof(T) == 0, "cogemm's elements are float, double, std::complex<float> or std::complex<double>");
};
template <> struct Type<float> : std::integral_constant<int, COGEMM_F32> {};
template <> struct Type<double> : std::integral_constant<int, COGEMM_F64> {};
template <> struct Type<std::complex<float>> : std::integral_constant<int, COGEMM_C32> {};
template <> struct Type<std::complex<double>> : std::integral_constant<int, COGEMM_C64> {};

/// The element type without const. A template argument is never deduced from it.
template <class T> using Value = typename std::remove_const<T>::type;

template <class T> constexpr int type() { return Type<Value<T>>::value; }

template <class T> constexpr int output() {
    static_assert(!std::is_const<T>::value, "this call writes to the matrix, so its view cannot be of const elements");
    return type<T>();
}

} // namespace detail

/// Settings for a context. They start as the COGEMM_ variables of the environment set them.
class Options {
public:
    Options() : handle_(nullptr, cogemm_options_destroy) {
        cogemm_options *made;
        detail::check(cogemm_options_create(&made));
        handle_.reset(made);
    }
    Options &set(const std::string &name, const std::string &value) {
        detail::check(cogemm_options_set(get(), name.c_str(), value.c_str()));
        return *this;
    }
    cogemm_options *get() const noexcept { return handle_.get(); }

private:
    std::unique_ptr<cogemm_options, int (*)(cogemm_options *)> handle_;
};

/// Which rank holds what. Copies, and the views that are made from it, share one handle.
class Layout {
public:
    /// Takes over a handle from any of cogemm.h's functions.
    explicit Layout(cogemm_layout *handle) : handle_(handle, cogemm_layout_destroy) {}

    /// Calls one of cogemm.h's functions that make a layout, with all its arguments but the last.
    template <class Function, class... Arguments> static Layout from(Function function, Arguments... arguments) {
        cogemm_layout *made;
        detail::check(function(arguments..., &made));
        return Layout(made);
    }

    static Layout block_cyclic(Shape shape, Shape block, int grid_rows, int grid_cols, Order ranks = Order::RowMajor) {
        return from(cogemm_layout_block_cyclic, shape.rows, shape.cols, block.rows, block.cols, grid_rows, grid_cols,
                    static_cast<char>(ranks));
    }
    static Layout blacs(const int *descriptor) { return from(cogemm_layout_blacs, descriptor); }
    static Layout row_slabs(Shape shape, int ranks) {
        return from(cogemm_layout_row_slabs, shape.rows, shape.cols, ranks);
    }
    static Layout column_slabs(Shape shape, int ranks) {
        return from(cogemm_layout_column_slabs, shape.rows, shape.cols, ranks);
    }
    static Layout replicated(Shape shape, int ranks) {
        return from(cogemm_layout_replicated, shape.rows, shape.cols, ranks);
    }
    /// owners has a rank for each block, row after row.
    static Layout blocks(const std::vector<std::int64_t> &row_cuts, const std::vector<std::int64_t> &col_cuts,
                         const std::vector<int> &owners) {
        if (row_cuts.empty() || col_cuts.empty() || owners.size() != (row_cuts.size() - 1) * (col_cuts.size() - 1))
            throw Error(COGEMM_ERROR_ARGUMENT, "Layout::blocks: bad argument owners: it must have one rank for each "
                                               "block between the cuts");
        return from(cogemm_layout_blocks, static_cast<std::int64_t>(row_cuts.size() - 1), row_cuts.data(),
                    static_cast<std::int64_t>(col_cuts.size() - 1), col_cuts.data(), owners.data());
    }

    Shape shape() const {
        Shape shape;
        detail::check(cogemm_layout_shape(get(), &shape.rows, &shape.cols));
        return shape;
    }
    std::int64_t local_count(int rank) const {
        std::int64_t count;
        detail::check(cogemm_local_count(get(), rank, &count));
        return count;
    }
    Shape local_shape(int rank, std::int64_t array = 0) const {
        Shape shape;
        detail::check(cogemm_local_shape(get(), rank, array, &shape.rows, &shape.cols));
        return shape;
    }
    Indices local_indices(int rank, std::int64_t array = 0) const {
        const Shape shape = local_shape(rank, array);
        Indices indices;
        indices.rows.resize(static_cast<std::size_t>(shape.rows));
        indices.cols.resize(static_cast<std::size_t>(shape.cols));
        detail::check(cogemm_local_indices(get(), rank, array, indices.rows.data(), indices.cols.data()));
        return indices;
    }
    cogemm_layout *get() const noexcept { return handle_.get(); }

private:
    std::shared_ptr<cogemm_layout> handle_;
};

/// A layout with this rank's memory, which the view does not own. With a const T, it can only be read.
/// Its faults are thrown by the call that is given it, on all ranks.
template <class T> class View {
public:
    /// One array, with room for size elements.
    View(const Layout &layout, T *data, std::int64_t ld, Order order = Order::ColumnMajor,
         std::int64_t size = INT64_MAX)
        : View(layout, cogemm_view_checked(layout.get(), data, ld, detail::type<T>(), size), order) {}

    /// One array for each of Layout::local_count.
    View(const Layout &layout, const std::vector<Array<T>> &arrays, Order order = Order::ColumnMajor)
        : View(layout, cogemm_matrix(), Order::ColumnMajor) {
        const auto list = std::make_shared<std::vector<cogemm_array>>();
        for (const Array<T> &array : arrays) list->push_back({const_cast<detail::Value<T> *>(array.data), array.ld});
        const auto count = static_cast<std::int64_t>(list->size());
        matrix_ = ordered(cogemm_view_arrays_checked(layout.get(), list->data(), count, detail::type<T>()), order);
        arrays_ = list;
    }

    template <class U, class = typename std::enable_if<std::is_same<const U, T>::value>::type>
    View(const View<U> &other)
        : layout_(other.layout_), arrays_(other.arrays_), matrix_(other.matrix_), shape_(other.shape_) {}

    /// The submatrix of this shape whose first element is (row, col).
    View sub(std::int64_t row, std::int64_t col, Shape shape) const {
        View view = *this;
        view.matrix_ = cogemm_sub(matrix_, row, col, shape.rows, shape.cols);
        // One that does not fit is refused by the call, before which nothing must be allocated for its shape.
        view.shape_ = {std::max<std::int64_t>(0, std::min(shape.rows, shape_.rows)),
                       std::max<std::int64_t>(0, std::min(shape.cols, shape_.cols))};
        return view;
    }
    /// The same addresses as GPU memory, ordered by a cudaStream_t.
    View on_device(void *stream = nullptr) const {
        View view = *this;
        view.matrix_ = cogemm_on_device(matrix_, stream);
        return view;
    }
    Shape shape() const noexcept { return shape_; }
    /// For cogemm.h's functions. It is valid while this view lives.
    cogemm_matrix get() const noexcept { return matrix_; }

private:
    template <class> friend class View;

    View(const Layout &layout, cogemm_matrix matrix, Order order)
        : layout_(layout), matrix_(ordered(matrix, order)), shape_{0, 0} {
        cogemm_layout_shape(layout.get(), &shape_.rows, &shape_.cols);
    }
    static cogemm_matrix ordered(cogemm_matrix matrix, Order order) {
        return order == Order::RowMajor ? cogemm_row_major(matrix) : matrix;
    }

    Layout layout_;
    std::shared_ptr<const std::vector<cogemm_array>> arrays_;
    cogemm_matrix matrix_;
    Shape shape_;
};

template <class T> View<T> view(const Layout &layout, T *data, std::int64_t ld, Order order = Order::ColumnMajor) {
    return View<T>(layout, data, ld, order);
}

/// A view of a std::vector, std::array or their like, whose size is checked.
template <class Container>
auto view(const Layout &layout, Container &data, std::int64_t ld, Order order = Order::ColumnMajor)
    -> View<typename std::remove_pointer<decltype(data.data())>::type> {
    return {layout, data.data(), ld, order, static_cast<std::int64_t>(data.size())};
}

namespace detail {

/// An argument as cogemm.h takes it.
template <class T> cogemm_matrix to_c(const View<T> &view) { return view.get(); }
template <class T, class = typename std::enable_if<std::is_enum<T>::value>::type>
typename std::underlying_type<T>::type to_c(T choice) {
    return static_cast<typename std::underlying_type<T>::type>(choice);
}
template <class T>
typename std::enable_if<std::is_arithmetic<T>::value || std::is_pointer<T>::value, T>::type to_c(T value) {
    return value;
}

/// The four products, in the form of cogemm.h's other operations.
inline int gemm(cogemm_context *context, int type, char transa, char transb, const void *alpha, cogemm_matrix a,
                cogemm_matrix b, const void *beta, cogemm_matrix c) {
    if (type == COGEMM_F32)
        return cogemm_sgemm(context, transa, transb, *static_cast<const float *>(alpha), a, b,
                            *static_cast<const float *>(beta), c);
    if (type == COGEMM_F64)
        return cogemm_dgemm(context, transa, transb, *static_cast<const double *>(alpha), a, b,
                            *static_cast<const double *>(beta), c);
    return (type == COGEMM_C32 ? cogemm_cgemm : cogemm_zgemm)(context, transa, transb, alpha, a, b, beta, c);
}

} // namespace detail

/// A group of ranks, with its workspace, threads and plans. Making and destroying it are collective, and so are all
/// its operations on matrices but fill and workspace_bytes. It may be destroyed after MPI_Finalize.
///
/// A call takes its element type from the matrix that it writes, or else from its first one.
class Context {
    template <class T> using Value = detail::Value<T>;
    template <class T> using In = const View<const Value<T>> &;
    template <class T> using Out = const View<T> &;

public:
    /// Takes over a handle from any of cogemm.h's functions.
    static Context adopt(cogemm_context *handle) { return Context(Handle(handle, cogemm_context_destroy)); }
#ifndef COGEMM_NO_MPI
    explicit Context(MPI_Comm comm) : Context(create(comm, nullptr)) {}
    Context(MPI_Comm comm, const Options &options) : Context(create(comm, options.get())) {}
#endif

    cogemm_context *get() const noexcept { return handle_.get(); }
    /// Local: gives the pooled memory back.
    void release() { detail::check(cogemm_context_release(get())); }
    /// Local.
    cogemm_stats stats() const {
        cogemm_stats stats;
        detail::check(cogemm_context_stats(get(), &stats, sizeof stats));
        return stats;
    }

    /// Collective: whole rows, or columns, on each rank, as many as the shape of its own array has.
    Layout row_slabs(Shape local) { return Layout::from(cogemm_context_row_slabs, get(), local.rows, local.cols); }
    Layout column_slabs(Shape local) {
        return Layout::from(cogemm_context_column_slabs, get(), local.rows, local.cols);
    }
    /// Local: the layouts of A, B and C in which their product moves least.
    std::vector<Layout> native_layouts(std::int64_t m, std::int64_t n, std::int64_t k) {
        cogemm_layout *a, *b, *c;
        detail::check(cogemm_context_native_layouts(get(), m, n, k, &a, &b, &c));
        return {Layout(a), Layout(b), Layout(c)};
    }

    // ---- Products, sums and copies ----

    template <class T> void gemm(Op transa, Op transb, Value<T> alpha, In<T> a, In<T> b, Value<T> beta, Out<T> c) {
        write<T>(detail::gemm, transa, transb, &alpha, a, b, &beta, c);
    }
    template <class T>
    void gemm(Op transa, Op transb, Value<T> alpha, In<T> a, In<T> b, Value<T> beta, Out<T> c, void *workspace,
              std::size_t bytes) {
        write<T>(cogemm_gemm_with_workspace, transa, transb, &alpha, a, b, &beta, c, workspace, bytes);
    }
    template <class T> std::size_t workspace_bytes(Op transa, Op transb, In<T> a, In<T> b, const View<T> &c) {
        std::size_t bytes;
        read<T>(cogemm_workspace_bytes, transa, transb, a, b, c, &bytes);
        return bytes;
    }
    template <class T> void add(Op trans, Value<T> alpha, In<T> a, Value<T> beta, Out<T> c) {
        write<T>(cogemm_add, trans, &alpha, a, &beta, c);
    }
    template <class T> void redistribute(Op trans, In<T> a, Out<T> c) { write<T>(cogemm_redistribute, trans, a, c); }
    /// whole has the order of a, and counts only on root.
    template <class T> void gather(const View<T> &a, int root, Value<T> *whole, std::int64_t ld) {
        read<T>(cogemm_gather, a, root, whole, ld);
    }
    template <class T> void scatter(int root, const Value<T> *whole, std::int64_t ld, Out<T> a) {
        write<T>(cogemm_scatter, root, whole, ld, a);
    }
    /// Local: a(i, j) = element(i, j). An exception from element ends its calls, and leaves a unspecified.
    template <class T, class Function> void fill(Out<T> a, Function element) {
        struct Formula {
            Function &element;
            std::exception_ptr failure;
        } formula{element, nullptr};
        const cogemm_element evaluate = [](std::int64_t row, std::int64_t col, void *value, void *data) {
            Formula &given = *static_cast<Formula *>(data);
            try {
                if (!given.failure) *static_cast<T *>(value) = static_cast<T>(given.element(row, col));
            } catch (...) {
                given.failure = std::current_exception();
            }
        };
        write<T>(cogemm_fill, a, evaluate, &formula);
        if (formula.failure) std::rethrow_exception(formula.failure);
    }

    // ---- Between products. Vectors are whole, and the same on every rank. ----

    template <class T> Value<T> trace(const View<T> &a) {
        Value<T> trace;
        read<T>(cogemm_trace, a, &trace);
        return trace;
    }
    template <class T> double norm(const View<T> &a) {
        double norm;
        read<T>(cogemm_norm, a, &norm);
        return norm;
    }
    template <class T> Value<T> dot(const View<T> &a, In<T> b) {
        Value<T> dot;
        read<T>(cogemm_dot, a, b, &dot);
        return dot;
    }
    template <class T> std::vector<double> column_norms(Op trans, const View<T> &a) {
        const std::int64_t count = trans == Op::Plain ? a.shape().cols : a.shape().rows;
        std::vector<double> norms(static_cast<std::size_t>(count));
        read<T>(cogemm_column_norms, trans, a, norms.data(), count);
        return norms;
    }
    template <class T> std::vector<Value<T>> diagonal(const View<T> &a) {
        const std::int64_t count = std::min(a.shape().rows, a.shape().cols);
        std::vector<Value<T>> diagonal(static_cast<std::size_t>(count));
        read<T>(cogemm_diagonal, a, diagonal.data(), count);
        return diagonal;
    }
    template <class T> void scale_rows(const std::vector<Value<T>> &factors, Out<T> a) {
        write<T>(cogemm_scale_rows, factors.data(), static_cast<std::int64_t>(factors.size()), a);
    }
    template <class T> void scale_columns(const std::vector<Value<T>> &factors, Out<T> a) {
        write<T>(cogemm_scale_columns, factors.data(), static_cast<std::int64_t>(factors.size()), a);
    }
    template <class T> void add_identity(Value<T> alpha, Out<T> a) { write<T>(cogemm_add_identity, &alpha, a); }
    template <class T> void mirror(Symmetry symmetry, Uplo uplo, Out<T> a) {
        write<T>(cogemm_mirror, uplo, symmetry, a);
    }

    // ---- Level 3 and Cholesky. For a real type, Hermitian means symmetric. ----

    template <class T> void symm(Side side, Uplo uplo, Value<T> alpha, In<T> a, In<T> b, Value<T> beta, Out<T> c) {
        write<T>(cogemm_symm, side, uplo, &alpha, a, b, &beta, c);
    }
    template <class T> void hemm(Side side, Uplo uplo, Value<T> alpha, In<T> a, In<T> b, Value<T> beta, Out<T> c) {
        write<T>(cogemm_hemm, side, uplo, &alpha, a, b, &beta, c);
    }
    template <class T> void syrk(Uplo uplo, Op trans, Value<T> alpha, In<T> a, Value<T> beta, Out<T> c) {
        write<T>(cogemm_syrk, uplo, trans, &alpha, a, &beta, c);
    }
    template <class T> void herk(Uplo uplo, Op trans, double alpha, In<T> a, double beta, Out<T> c) {
        write<T>(cogemm_herk, uplo, trans, alpha, a, beta, c);
    }
    template <class T> void syr2k(Uplo uplo, Op trans, Value<T> alpha, In<T> a, In<T> b, Value<T> beta, Out<T> c) {
        write<T>(cogemm_syr2k, uplo, trans, &alpha, a, b, &beta, c);
    }
    template <class T> void her2k(Uplo uplo, Op trans, Value<T> alpha, In<T> a, In<T> b, double beta, Out<T> c) {
        write<T>(cogemm_her2k, uplo, trans, &alpha, a, b, beta, c);
    }
    template <class T> void trmm(Side side, Uplo uplo, Op trans, Diag diag, Value<T> alpha, In<T> a, Out<T> b) {
        write<T>(cogemm_trmm, side, uplo, trans, diag, &alpha, a, b);
    }
    template <class T> void trsm(Side side, Uplo uplo, Op trans, Diag diag, Value<T> alpha, In<T> a, Out<T> b) {
        write<T>(cogemm_trsm, side, uplo, trans, diag, &alpha, a, b);
    }
    template <class T> void potrf(Uplo uplo, Out<T> a) { factorise<T>(cogemm_potrf, uplo, a); }
    template <class T> void potri(Uplo uplo, Out<T> a) { factorise<T>(cogemm_potri, uplo, a); }
    template <class T> void trtri(Uplo uplo, Diag diag, Out<T> a) { factorise<T>(cogemm_trtri, uplo, diag, a); }
    template <class T> void lauum(Uplo uplo, Out<T> a) { write<T>(cogemm_lauum, uplo, a); }
    template <class T> void hegst(Form form, Uplo uplo, Out<T> a, In<T> b) { write<T>(cogemm_hegst, form, uplo, a, b); }

private:
    using Handle = std::unique_ptr<cogemm_context, int (*)(cogemm_context *)>;

    explicit Context(Handle handle) : handle_(std::move(handle)) {}
#ifndef COGEMM_NO_MPI
    static Context create(MPI_Comm comm, const cogemm_options *options) {
        cogemm_context *made;
        detail::check(cogemm_context_create(comm, options, &made));
        return adopt(made);
    }
#endif

    template <class T, class Function, class... Arguments>
    void read(Function function, const Arguments &...arguments) {
        detail::check(function(get(), detail::type<T>(), detail::to_c(arguments)...));
    }
    template <class T, class Function, class... Arguments>
    void write(Function function, const Arguments &...arguments) {
        detail::check(function(get(), detail::output<T>(), detail::to_c(arguments)...));
    }
    template <class T, class Function, class... Arguments>
    void factorise(Function function, const Arguments &...arguments) {
        std::int64_t order = 0;
        const int status = function(get(), detail::output<T>(), detail::to_c(arguments)..., &order);
        detail::check(status, order);
    }

    Handle handle_;
};

} // namespace cogemm

#endif
