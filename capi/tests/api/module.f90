! The Fortran module under `use mpi`, on two ranks, against matmul. With an argument it fails without `stat`.
module formulas
  use, intrinsic :: iso_c_binding
  implicit none
contains
  real(c_float) function place_s(i, j)
    integer, intent(in) :: i, j
    place_s = real(100*i + j)
  end function

  real(c_double) function place_d(i, j)
    integer, intent(in) :: i, j
    place_d = 100*i + j
  end function

  complex(c_float) function place_c(i, j)
    integer, intent(in) :: i, j
    place_c = cmplx(i, j)
  end function

  complex(c_double) function place_z(i, j)
    integer, intent(in) :: i, j
    place_z = cmplx(i, j, c_double)
  end function
end module

program module_test
  use, intrinsic :: iso_c_binding
  use mpi
  use cogemm
  use formulas
  implicit none
  integer, parameter :: n = 10, sp = c_float, dp = c_double
  type(cogemm_context) :: context
  type(cogemm_layout) :: layout
  integer, allocatable :: rows(:), cols(:)
  complex(dp) :: whole(n, n)
  real(dp) :: square(n, n)
  integer :: rank, stat, row, col

  call MPI_Init(stat)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, stat)
  whole = reshape([((cmplx(mod(row*col + row, 7) - 3, mod(row + 3*col, 5) - 2, dp), row=1, n), col=1, n)], [n, n])
  square = matmul(real(whole), real(whole))
  call cogemm_context_create(context, MPI_COMM_WORLD)
  call cogemm_layout_block_cyclic(layout, [n, n], [3, 2], [2, 1], order='Column')
  call cogemm_local_indices(layout, rank, rows, cols)
  if (command_argument_count() > 0) call cogemm_layout_block_cyclic(layout, [n, -7], [3, 2], [2, 1])

  call the_generic_product_serves_all_four_types()
  call sections_and_submatrices_count_from_one()
  call custom_blocks_and_mapped_grids_redistribute()
  call filled_matrices_of_all_types_add_reduce_and_travel()
  call level_3_and_cholesky_take_their_arguments_in_order()
  call row_major_slabs_follow_each_ranks_count()
  call vectors_of_all_types_scale_and_come_back()
  call a_lent_workspace_is_used()
  call faults_set_stat_on_every_rank()
  call the_prefixed_pgemm_runs_on_a_blacs_grid()
  call a_descriptors_own_grid_decides()
  call cogemm_finalize()
  call cogemm_context_release(context, stat)
  call refused('destroyed')
  call cogemm_context_destroy(context)
  call cogemm_layout_destroy(layout)
  call MPI_Finalize(stat)
  call cogemm_finalize()

contains

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (condition) return
    print *, 'failed: ', what, '; the last error was: ', cogemm_last_error()
    error stop
  end subroutine

  subroutine refused(words)
    character(*), intent(in) :: words
    call check(stat == COGEMM_ERROR_ARGUMENT, words)
    call check(index(cogemm_last_error(), words) > 0, words)
  end subroutine

  subroutine the_generic_product_serves_all_four_types()
    real(sp), target :: as(size(rows), n), cs(size(rows), n)
    real(dp), target :: ad(size(rows), n), cd(size(rows), n)
    complex(sp), target :: ac(size(rows), n), cc(size(rows), n)
    complex(dp), target :: az(size(rows), n), cz(size(rows), n)
    complex(dp) :: wanted(n, n)
    az = whole(rows, cols); ac = cmplx(az, kind=sp); ad = real(az); as = real(az, sp)
    cz = 1; cc = 1; cd = 1; cs = 1
    call cogemm_gemm(context, 'N', 'N', 2.0_sp, cogemm_view(layout, as), cogemm_view(layout, as), &
        3.0_sp, cogemm_view(layout, cs))
    call cogemm_gemm(context, 'n', 'No', 2.0_dp, cogemm_view(layout, ad), cogemm_view(layout, ad), &
        3.0_dp, cogemm_view(layout, cd))
    call cogemm_gemm(context, 'C', 'T', (0.0_sp, 2.0_sp), cogemm_view(layout, ac), cogemm_view(layout, ac), &
                     (3.0_sp, 1.0_sp), cogemm_view(layout, cc))
    call cogemm_gemm(context, 'Conjugate', 'Transpose', (0.0_dp, 2.0_dp), cogemm_view(layout, az), &
        cogemm_view(layout, az), &
                     (3.0_dp, 1.0_dp), cogemm_view(layout, cz), stat=stat)
    wanted = (0, 2)*matmul(conjg(transpose(whole)), transpose(whole)) + (3, 1)
    call check(all(abs(cs - 2*square(rows, :) - 3) <= 0) .and. all(abs(cd - 2*square(rows, &
        :) - 3) <= 0), 'real products')
    call check(all(abs(cc - wanted(rows, :)) <= 0) .and. all(abs(cz - wanted(rows, :)) <= 0), 'complex products')
    call check(cogemm_status_text(stat) == 'success', 'stat')
  end subroutine

  subroutine sections_and_submatrices_count_from_one()
    real(dp), target :: a(0:size(rows) - 1, -4:n - 5), padded(n + 5, 2*n)
    real(dp) :: wanted(n, n)
    a = real(whole(rows, cols))
    padded = -1
    call cogemm_gemm(context, 'N', 'N', 1.0_dp, cogemm_sub(cogemm_view(layout, a), 2, 1, 8, 4), &
                     cogemm_sub(cogemm_view(layout, a), 7, 3, 4, 5), 0.0_dp, &
                     cogemm_sub(cogemm_view(layout, padded(3:2 + size(rows), ::2)), 3, 6, 8, 5))
    wanted = -1
    wanted(3:10, 6:10) = matmul(real(whole(2:9, 1:4)), real(whole(7:10, 3:7)))
    call check(all(abs(padded(3:2 + size(rows), ::2) - wanted(rows, :)) <= 0), 'a section')
    padded(3:2 + size(rows), ::2) = -1
    call check(all(abs(padded + 1) <= 0), 'the rest of the array')
  end subroutine

  subroutine custom_blocks_and_mapped_grids_redistribute()
    type(cogemm_layout) :: blocks, mapped, native(3)
    type(cogemm_array), target :: arrays(4)
    real(dp), target :: storage(n, n, 4), a(size(rows), n)
    real(dp), allocatable, target :: c(:, :)
    integer, allocatable :: i(:), j(:)
    integer :: count, array, elements
    call cogemm_layout_blocks(blocks, [0, 4, n], [0, 1, 7, n], reshape([0, 0, 1, 0, 1, 0], [2, 3]))
    call cogemm_local_count(blocks, rank, count)
    call check(count == merge(4, 2, rank == 0), 'the number of arrays')
    call cogemm_local_indices(blocks, 1, i, j, array=2)
    call check(all([i(1), size(i), j(1), size(j)] == [1, 4, 8, 3]), 'owners(i, j)')
    arrays = [(cogemm_array(c_loc(storage(1, 1, array)), n), array=1, 4)]
    a = real(whole(rows, cols))
    call cogemm_redistribute(context, COGEMM_F64, 'N', cogemm_view(layout, c_loc(a), size(a, 1)), &
                             cogemm_view(blocks, arrays(:count)))

    call cogemm_layout_cyclic(mapped, cogemm_axis(n, 1, 1, 2, 0), cogemm_axis(n, 5, 1, 2, 0), &
        reshape([3, 1, 0, 2], [2, 2]))
    call cogemm_local_indices(mapped, 1, i, j)
    call check(i(1) == 2 .and. j(1) == 1, 'ranks(i, j)')

    call cogemm_layout_native(native(1), native(2), native(3), n, n, n, 2)
    call cogemm_local_indices(native(3), rank, i, j)
    elements = size(i)*size(j)
    call cogemm_context_native_layouts(context, native(1), native(2), native(3), n, n, n)
    call cogemm_local_indices(native(3), rank, i, j)
    call check(size(i)*size(j) == elements, 'on one node, a context has the usual native layouts')
    allocate (c(size(i), size(j)))
    call cogemm_redistribute(context, COGEMM_F64, 'T', cogemm_view(blocks, arrays(:count)), cogemm_view(native(3), c))
    call check(all(abs(c - transpose(real(whole(j, i)))) <= 0), 'redistribution')
  end subroutine

  subroutine filled_matrices_of_all_types_add_reduce_and_travel()
    real(sp), target :: as(size(rows), n), whole_s(n, n*rank), number_s
    real(dp), target :: ad(size(rows), n), whole_d(n, n*rank), number_d
    complex(sp), target :: ac(size(rows), n), whole_c(n, n*rank), number_c
    complex(dp), target :: az(size(rows), n), whole_z(n, n*rank), number_z
    type(cogemm_layout) :: made(4)
    type(cogemm_matrix) :: v
    integer, allocatable :: i(:), j(:)
    integer :: which, shapes(2, 4)
    real(dp) :: norm
    v = cogemm_view(layout, as)
    call cogemm_fill(context, v, place_s)
    call cogemm_gather(context, v, 1, whole_s)
    whole_s = 2*whole_s
    call cogemm_scatter(context, 1, whole_s, v)
    call cogemm_add(context, 'N', 0.0_sp, v, 3.0_dp, v)
    call cogemm_trace(context, v, number_s)
    call check(abs(number_s - 6*55*101) <= 0, 'the trace in type s')
    v = cogemm_view(layout, ad)
    call cogemm_fill(context, v, place_d)
    call cogemm_gather(context, v, 1, whole_d)
    whole_d = 2*whole_d
    call cogemm_scatter(context, 1, whole_d, v)
    call cogemm_add(context, 'N', 0.0_dp, v, 3.0_sp, v)
    call cogemm_trace(context, v, number_d)
    call check(abs(number_d - 6*55*101) <= 0, 'the trace in type d')
    v = cogemm_view(layout, ac)
    call cogemm_fill(context, v, place_c)
    call cogemm_gather(context, v, 1, whole_c)
    whole_c = 2*whole_c
    call cogemm_scatter(context, 1, whole_c, v)
    call cogemm_add(context, 'N', (0.0_sp, 0.0_sp), v, (0.0_dp, 3.0_dp), v)
    call cogemm_trace(context, v, number_c)
    call check(abs(number_c - 330*(-1, 1)) <= 0, 'the trace in type c')
    v = cogemm_view(layout, az)
    call cogemm_fill(context, v, place_z)
    call cogemm_gather(context, v, 1, whole_z)
    whole_z = 2*whole_z
    call cogemm_scatter(context, 1, whole_z, v)
    call cogemm_add(context, 'N', (0.0_dp, 0.0_dp), v, (0.0_sp, 3.0_sp), v)
    call cogemm_trace(context, v, number_z)
    call check(abs(number_z - 330*(-1, 1)) <= 0, 'the trace in type z')
    call cogemm_dot(context, v, v, number_z)
    call cogemm_norm(context, COGEMM_C64, v, norm)
    call check(abs(number_z - 36*2*n*385) <= 0 .and. abs(norm - sqrt(real(number_z))) <= 0, 'dot and norm')
    call cogemm_gather(context, v, 0, whole_z, stat)
    call refused('whole: on rank 0')
    call cogemm_add(context, 'N', (1.0_dp, 0.0_dp), v, 'one', v, stat)
    call refused('argument type')

    call cogemm_layout_row_slabs(made(1), [5, 3], 2)
    call cogemm_layout_column_slabs(made(2), [5, 3], 2)
    call cogemm_layout_replicated(made(3), [5, 3], 2)
    call cogemm_layout_descriptor(made(4), [1, 0, 5, 3, 4, 2, 0, 0, 4], [2, 2], 'C')
    do which = 1, 4
      call cogemm_local_indices(made(which), 1, i, j)
      shapes(:, which) = [size(i), size(j)]
    end do
    call check(all(shapes == reshape([2, 3, 5, 1, 5, 3, 1, 2], [2, 4])), 'ready-made layouts')
  end subroutine

  ! Each step is undone by a later one. Only lower triangles are compared.
  subroutine level_3_and_cholesky_take_their_arguments_in_order()
    complex(dp), parameter :: one = 1, zero = 0
    complex(dp), target :: storage(size(rows), n, 3)
    complex(dp) :: l(n, n), lh(n, n), eye(n, n), h(n, n)
    type(cogemm_matrix) :: a, b, c
    integer :: info
    eye = reshape([((merge(1, 0, row == col), row=1, n), col=1, n)], [n, n])
    l = whole*reshape([((merge(1, 0, row > col), row=1, n), col=1, n)], [n, n]) + 9*eye
    lh = conjg(transpose(l))
    h = matmul(l, lh)
    storage(:, :, 1) = l(rows, :); storage(:, :, 2) = eye(rows, :); storage(:, :, 3) = 0
    a = cogemm_view(layout, storage(:, :, 1))
    b = cogemm_view(layout, storage(:, :, 2))
    c = cogemm_view(layout, storage(:, :, 3))
    call cogemm_symm(context, 'L', 'L', one, a, b, zero, c)
    call check(is_below(storage(:, :, 3), l), 'symm')
    call cogemm_hemm(context, 'R', 'L', one, a, b, one, c)
    call check(is_below(storage(:, :, 3), 2*l), 'hemm')
    call cogemm_syrk(context, 'L', 'N', one, a, zero, c)
    call check(is_below(storage(:, :, 3), matmul(l, transpose(l))), 'syrk')
    call cogemm_syr2k(context, 'L', 'T', one, a, b, zero, c)
    call check(is_below(storage(:, :, 3), l + transpose(l)), 'syr2k')
    call cogemm_her2k(context, 'L', 'C', one, a, b, 0.0_dp, c)
    call check(is_below(storage(:, :, 3), l + lh), 'her2k')
    call cogemm_herk(context, 'L', 'N', 1.0_dp, a, 0.0_dp, c)
    call check(is_below(storage(:, :, 3), h), 'herk')
    call cogemm_hegst(context, COGEMM_C64, 1, 'L', c, a)
    call check(is_below(storage(:, :, 3), eye), 'hegst')
    call cogemm_add(context, 'N', one, a, zero, c)
    call check(is_below(storage(:, :, 3), l), 'add')
    call cogemm_trmm(context, 'R', 'L', 'C', 'N', one, a, c)
    call check(is_below(storage(:, :, 3), h), 'trmm')
    call cogemm_potrf(context, COGEMM_C64, 'L', c, info)
    call check(is_below(storage(:, :, 3), l), 'potrf')
    call cogemm_lauum(context, COGEMM_C64, 'L', c)
    call check(is_below(storage(:, :, 3), matmul(lh, l)), 'lauum')
    call cogemm_add(context, 'N', one, a, zero, c)
    call check(is_below(storage(:, :, 3), l), 'add')
    call cogemm_trsm(context, 'L', 'L', 'N', 'N', 2*one, a, c)
    call check(is_below(storage(:, :, 3), 2*eye), 'trsm')
    call cogemm_trtri(context, COGEMM_C64, 'L', 'N', c)
    call check(is_below(storage(:, :, 3), eye/2), 'trtri')
    call cogemm_potri(context, COGEMM_C64, 'L', c)
    call check(is_below(storage(:, :, 3), 4*eye), 'potri')
    call check(info == 0, 'info of a success')
    if (any(rows == 4)) storage(minloc(abs(rows - 4), 1), 4, 3) = 0
    call cogemm_trtri(context, COGEMM_C64, 'L', 'N', c, stat=stat)
    call cogemm_potrf(context, COGEMM_C64, 'L', c, info)
    call check(stat == COGEMM_ERROR_SINGULAR .and. info == 4, 'info of a failure')
  end subroutine

  logical function is_below(local, wanted)
    complex(dp), intent(in) :: local(:, :), wanted(n, n)
    integer :: i
    is_below = all([(all(abs(local(i, :rows(i)) - wanted(rows(i), :rows(i))) < 1d-9), i=1, size(rows))])
  end function

  subroutine a_lent_workspace_is_used()
    real(dp), target :: a(size(rows), n), c(size(rows), n)
    integer(c_int8_t), allocatable :: workspace(:)
    integer(c_size_t) :: bytes
    type(cogemm_matrix) :: va, vc
    type(cogemm_stats) :: stats
    va = cogemm_view(layout, a)
    vc = cogemm_view(layout, c)
    a = real(whole(rows, cols))
    call cogemm_context_release(context)
    call cogemm_workspace_bytes(context, COGEMM_F64, 'N', 'N', va, va, vc, bytes)
    allocate (workspace(bytes))
    call cogemm_gemm(context, 'N', 'N', 1.0_dp, va, va, 0.0_dp, vc, workspace)
    call cogemm_context_stats(context, stats)
    call check(all(abs(c - square(rows, :)) <= 0) .and. stats%bytes_held == 0 .and. &
        stats%peak_bytes_held > 0, 'workspace')
  end subroutine

  ! a(j, i) is element (i, j).
  subroutine row_major_slabs_follow_each_ranks_count()
    type(cogemm_layout) :: slabs, turned
    real(dp), allocatable, target :: a(:, :), c(:, :)
    integer :: first, last, found(2)
    first = merge(1, 4, rank == 0)
    last = merge(3, n, rank == 0)
    allocate (a(n, first:last), c(n, first:last))
    a = transpose(real(whole(first:last, :)))
    call cogemm_context_row_slabs(context, slabs, [size(a, 2), n])
    call cogemm_context_column_slabs(context, turned, shape(c))
    call cogemm_layout_shape(slabs, found)
    call cogemm_gemm(context, 'N', 'N', 1.0_dp, cogemm_row_major(cogemm_view(slabs, a)), &
                     cogemm_row_major(cogemm_view(slabs, a)), 0.0_dp, cogemm_view(turned, c))
    call check(all(found == n) .and. all(abs(c - square(:, first:last)) <= 0), 'row-major slabs')
  end subroutine

  subroutine vectors_of_all_types_scale_and_come_back()
    complex(dp), target :: z(size(rows), n)
    complex(sp), target :: c(size(rows), n)
    real(dp), target :: d(size(rows), n)
    real(sp), target :: s(size(rows), n)
    complex(dp) :: wanted(n, n), from_z(n)
    complex(sp) :: from_c(n)
    real(dp) :: norms(2*n), from_d(n)
    real(sp) :: from_s(2, n - 1)
    z = whole(rows, :); c = cmplx(z, kind=sp); d = real(z); s = real(c)
    call cogemm_mirror(context, COGEMM_C64, 'Upper', 'C', cogemm_view(layout, z))
    call cogemm_add_identity(context, (0.0_dp, 2.0_dp), cogemm_view(layout, z))
    call cogemm_scale_rows(context, whole(1, :), cogemm_view(layout, z))
    do col = 1, n
      wanted(:col, col) = whole(:col, col)
      wanted(col:, col) = conjg(whole(col, col:))
      wanted(col, col) = cmplx(real(whole(col, col)), 2, dp)
      wanted(:, col) = wanted(:, col)*whole(1, :)
    end do
    call check(all(abs(z - wanted(rows, :)) <= 0), 'mirror, shift and scale')
    call cogemm_diagonal(context, cogemm_view(layout, z), from_z)
    call cogemm_column_norms(context, COGEMM_C64, 'T', cogemm_view(layout, z), norms(::2))
    call check(all(abs(from_z - [(wanted(row, row), row=1, n)]) <= 0), 'diagonal')
    call check(all(abs(norms(::2) - norm2(abs(wanted), 2)) <= 1e-12_dp), 'norms of rows')

    from_z = [(whole(row, row), row=1, n)]
    norms = [(row, row=1, 2*n)]
    call cogemm_scale_columns(context, cmplx(from_z, kind=sp), cogemm_view(layout, c))
    call cogemm_scale_columns(context, norms(2*n:1:-2), cogemm_view(layout, d))
    call cogemm_scale_columns(context, real(norms(:n), sp), cogemm_view(layout, s))
    from_s = -1
    call cogemm_diagonal(context, cogemm_view(layout, c), from_c)
    call cogemm_diagonal(context, cogemm_view(layout, d), from_d)
    call cogemm_diagonal(context, cogemm_sub(cogemm_view(layout, s), 1, 1, n, n - 1), from_s(2, :))
    call check(all(abs(from_c - from_z**2) <= 0) .and. all(abs(from_d - real(from_z)*norms(2*n:1:-2)) <= 0), 'c, d')
    call check(all(abs(from_s(2, :) - real(from_z(:n - 1))*norms(:n - 1)) <= 0) .and. all(from_s(1, :) < 0), 's')
    call cogemm_scale_rows(context, norms(:n + rank), cogemm_view(layout, d), stat)
    call refused('on rank 1, it has 11 numbers')
    call cogemm_scale_rows(context, norms(:n), cogemm_view(layout, z), stat)
    call refused('c64, but the call is for f64')
  end subroutine

  subroutine faults_set_stat_on_every_rank()
    real(dp), target :: a(size(rows), n), c(2*n, n)
    real(dp), pointer :: nowhere(:, :)
    type(cogemm_matrix) :: va, never_set
    type(cogemm_options) :: options
    type(cogemm_context) :: starved
    type(cogemm_layout) :: bad
    a = 1; c = 5
    nullify (nowhere)
    va = cogemm_view(layout, a)
    call cogemm_gemm(context, 'N', 'N', 1.0_dp, va, va, 0.0_dp, cogemm_view(layout, c(:, :n - rank)), stat=stat)
    call refused('too small')
    call cogemm_gemm(context, 'N', 'N', 1.0_dp, va, va, 0.0_dp, cogemm_view(layout, c(::1 + rank, :)), stat=stat)
    call refused('contiguous columns')
    call cogemm_gemm(context, 'N', 'N', 1.0_dp, va, va, 0.0_dp, cogemm_view(layout, nowhere), stat=stat)
    call refused('argument c')
    call cogemm_gemm(context, 'N', 'N', 1.0_sp, va, va, 0.0_sp, cogemm_view(layout, c), stat=stat)
    call refused('f64, but the call is for f32')
    call cogemm_gemm(context, '', 'N', 1.0_dp, va, va, 0.0_dp, cogemm_view(layout, c), stat=stat)
    call refused('transa')
    call cogemm_gemm(context, 'N', 'N', 1.0_dp, va, never_set, 0.0_dp, cogemm_view(layout, c), stat=stat)
    call refused('argument b')
    call cogemm_layout_blocks(bad, [0, n], [0, 5, n], reshape([0, 1], [2, 1]), stat)
    call refused('owners: its shape')

    call cogemm_options_create(options)
    call cogemm_options_set(options, 'MAX_MEMORY   ', '1B   ')
    call cogemm_context_create(starved, MPI_COMM_WORLD, options)
    call cogemm_options_destroy(options)
    call cogemm_gemm(starved, 'N', 'N', 1.0_dp, va, va, 0.0_dp, cogemm_view(layout, c), stat=stat)
    call check(stat == COGEMM_ERROR_BUDGET, 'options')
    call check(all(abs(c - 5) <= 0), 'C after faults')
    call check(verify(cogemm_version(), '0123456789.') == 0, 'version')
  end subroutine

  subroutine the_prefixed_pgemm_runs_on_a_blacs_grid()
    external :: blacs_get, blacs_gridinit, blacs_gridexit
    real(dp) :: a(size(rows), n), c(size(rows), n), flat(size(rows)*n)
    integer :: grid, desc(9)
    call blacs_get(-1, 0, grid)
    call blacs_gridinit(grid, 'C', 2, 1)
    desc = [1, grid, n, n, 3, 2, 0, 0, size(rows)]
    a = real(whole(rows, cols))
    call cogemm_pgemm('N', 'N', n, n, n, 1.0_dp, a, 1, 1, desc, a, 1, 1, desc, 0.0_dp, c, 1, 1, desc)
    call cogemm_pdgemm('No transpose', 'N', n, n, n, 1.0_dp, a(1, 1), 1, 1, desc, a, 1, 1, desc, &
        0.0_dp, flat, 1, 1, desc)
    call check(all(abs(c - square(rows, :)) <= 0) .and. all(abs(reshape(flat, shape(c)) - c) <= 0), 'pdgemm')
    call blacs_gridexit(grid)
  end subroutine

  ! Rank 1 is the grid's first row, and so holds what rank 0 holds in the usual layout.
  subroutine a_descriptors_own_grid_decides()
    external :: blacs_get, blacs_gridmap, blacs_gridexit
    type(cogemm_layout) :: made(2)
    integer, allocatable :: i(:), j(:)
    real(dp), allocatable, target :: a(:, :), c(:, :)
    integer :: grid, which
    call blacs_get(-1, 0, grid)
    call blacs_gridmap(grid, [1, 0], 2, 2, 1)
    call cogemm_local_indices(layout, 1 - rank, i, j)
    call cogemm_layout_descriptor(made(1), [1, grid, n, n, 3, 2, 0, 0, size(i)], [2, 1])
    call cogemm_layout_descriptor(made(2), [1, grid, n, n, 3, 2, 0, 0, size(i)])
    allocate (a(size(i), n), c(size(i), n))
    a = real(whole(i, j))
    do which = 1, 2
      c = 0
      call cogemm_gemm(context, 'N', 'N', 1.0_dp, cogemm_view(made(which), a), cogemm_view(made(which), a), &
                       0.0_dp, cogemm_view(made(which), c))
      call check(all(abs(c - square(i, j)) <= 0), 'a product on a mapped grid')
    end do
    call blacs_gridexit(grid)
  end subroutine

end program
