// Both headers serve C++, and std::complex is an element type.
#include <cogemm.h>
#include <cogemm_cosma.h>

#include <complex>

int main() {
    using number = std::complex<double>;
    MPI_Init(nullptr, nullptr);
    const number a(1, 2), one = 1, zero = 0;
    number first, second, third = 1;

    cogemm_context *context;
    cogemm_layout *single;
    cogemm_check(cogemm_context_create(MPI_COMM_SELF, nullptr, &context));
    cogemm_check(cogemm_layout_block_cyclic(1, 1, 1, 1, 1, 1, 'R', &single));
    const cogemm_matrix view = cogemm_view(single, &a, 1);
    cogemm_check(cogemm_zgemm(context, 'C', 'N', &one, view, view, &zero, cogemm_view(single, &first, 1)));
    cogemm_check(cogemm_ztrmm(context, 'L', 'L', 'C', 'N', 2, cogemm_zview(single, &a, 1), cogemm_zview(single, &third, 1)));

    const int cuts[] = {0, 1}, owner = 0;
    block input{const_cast<number *>(&a), 1, 0, 0}, output{&second, 1, 0, 0};
    const layout in{1, 1, cuts, cuts, &owner, 1, &input}, out{1, 1, cuts, cuts, &owner, 1, &output};
    zmultiply_using_layout(MPI_COMM_SELF, "N", "N", reinterpret_cast<const double *>(&one), &in, &in,
                           reinterpret_cast<const double *>(&zero), &out);
    MPI_Finalize();
    return first == number(5, 0) && second == number(-3, 4) && third == number(2, -4) ? 0 : 1;
}
