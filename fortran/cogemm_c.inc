! Part of the module cogemm: the functions of cogemm.h, as Fortran sees them.

interface
  type(c_ptr) function c_version() bind(C, name='cogemm_version')
    import
  end function

  type(c_ptr) function c_status_text(status) bind(C, name='cogemm_status_text')
    import
    integer(c_int), value :: status
  end function

  type(c_ptr) function c_last_error() bind(C, name='cogemm_last_error')
    import
  end function

  subroutine c_check(status) bind(C, name='cogemm_check')
    import
    integer(c_int), value :: status
  end subroutine

  integer(c_int) function c_internal_refuse(routine, name, problem) bind(C, name='cogemm_internal_refuse')
    import
    character(kind=c_char), intent(in) :: routine(*), name(*), problem(*)
  end function

  integer(c_int) function c_options_create(options) bind(C, name='cogemm_options_create')
    import
    type(c_ptr), intent(out) :: options
  end function

  integer(c_int) function c_options_set(options, name, value) bind(C, name='cogemm_options_set')
    import
    type(c_ptr), value :: options
    character(kind=c_char), intent(in) :: name(*), value(*)
  end function

  integer(c_int) function c_options_destroy(options) bind(C, name='cogemm_options_destroy')
    import
    type(c_ptr), value :: options
  end function

  integer(c_int) function c_context_create_fortran(comm, options, context) &
      bind(C, name='cogemm_context_create_fortran')
    import
    integer(c_int), value :: comm
    type(c_ptr), value :: options
    type(c_ptr), intent(out) :: context
  end function

  integer(c_int) function c_context_release(context) bind(C, name='cogemm_context_release')
    import
    type(c_ptr), value :: context
  end function

  integer(c_int) function c_context_destroy(context) bind(C, name='cogemm_context_destroy')
    import
    type(c_ptr), value :: context
  end function

  integer(c_int) function c_context_stats(context, stats, size) bind(C, name='cogemm_context_stats')
    import
    type(c_ptr), value :: context
    type(cogemm_stats), intent(inout) :: stats
    integer(c_size_t), value :: size
  end function

  integer(c_int) function c_layout_block_cyclic(rows, cols, block_rows, block_cols, grid_rows, &
      grid_cols, order, layout) &
      bind(C, name='cogemm_layout_block_cyclic')
    import
    integer(c_int64_t), value :: rows, cols, block_rows, block_cols
    integer(c_int), value :: grid_rows, grid_cols
    integer(c_signed_char), value :: order
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_layout_cyclic(rows, cols, ranks, layout) bind(C, name='cogemm_layout_cyclic')
    import
    type(cogemm_axis), value :: rows, cols
    type(c_ptr), value :: ranks
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_layout_blacs(descriptor, layout) bind(C, name='cogemm_layout_blacs')
    import
    integer(c_int), intent(in), dimension(*) :: descriptor
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_layout_descriptor(descriptor, grid_rows, grid_cols, order, layout) &
      bind(C, name='cogemm_layout_descriptor')
    import
    integer(c_int), intent(in), dimension(*) :: descriptor
    integer(c_int), value :: grid_rows, grid_cols
    integer(c_signed_char), value :: order
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_layout_row_slabs(rows, cols, ranks, layout) bind(C, name='cogemm_layout_row_slabs')
    import
    integer(c_int64_t), value :: rows, cols
    integer(c_int), value :: ranks
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_layout_column_slabs(rows, cols, ranks, layout) bind(C, name='cogemm_layout_column_slabs')
    import
    integer(c_int64_t), value :: rows, cols
    integer(c_int), value :: ranks
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_layout_replicated(rows, cols, ranks, layout) bind(C, name='cogemm_layout_replicated')
    import
    integer(c_int64_t), value :: rows, cols
    integer(c_int), value :: ranks
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_layout_blocks(row_blocks, row_cuts, col_blocks, col_cuts, owners, layout) &
      bind(C, name='cogemm_layout_blocks')
    import
    integer(c_int64_t), value :: row_blocks, col_blocks
    integer(c_int64_t), intent(in) :: row_cuts(*), col_cuts(*)
    integer(c_int), intent(in) :: owners(*)
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_layout_native(m, n, k, ranks, a, b, c) bind(C, name='cogemm_layout_native')
    import
    integer(c_int64_t), value :: m, n, k
    integer(c_int), value :: ranks
    type(c_ptr), intent(out) :: a, b, c
  end function

  integer(c_int) function c_context_native_layouts(context, m, n, k, a, b, c) &
      bind(C, name='cogemm_context_native_layouts')
    import
    type(c_ptr), value :: context
    integer(c_int64_t), value :: m, n, k
    type(c_ptr), intent(out) :: a, b, c
  end function

  integer(c_int) function c_layout_destroy(layout) bind(C, name='cogemm_layout_destroy')
    import
    type(c_ptr), value :: layout
  end function

  integer(c_int) function c_context_row_slabs(context, rows, cols, layout) bind(C, name='cogemm_context_row_slabs')
    import
    type(c_ptr), value :: context
    integer(c_int64_t), value :: rows, cols
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_context_column_slabs(context, rows, cols, layout) &
      bind(C, name='cogemm_context_column_slabs')
    import
    type(c_ptr), value :: context
    integer(c_int64_t), value :: rows, cols
    type(c_ptr), intent(out) :: layout
  end function

  integer(c_int) function c_layout_shape(layout, rows, cols) bind(C, name='cogemm_layout_shape')
    import
    type(c_ptr), value :: layout
    integer(c_int64_t), intent(inout) :: rows, cols
  end function

  integer(c_int) function c_local_count(layout, rank, count) bind(C, name='cogemm_local_count')
    import
    type(c_ptr), value :: layout
    integer(c_int), value :: rank
    integer(c_int64_t), intent(inout) :: count
  end function

  integer(c_int) function c_local_shape(layout, rank, array, rows, cols) bind(C, name='cogemm_local_shape')
    import
    type(c_ptr), value :: layout
    integer(c_int), value :: rank
    integer(c_int64_t), value :: array
    integer(c_int64_t), intent(inout) :: rows, cols
  end function

  integer(c_int) function c_local_indices(layout, rank, array, rows, cols) bind(C, name='cogemm_local_indices')
    import
    type(c_ptr), value :: layout
    integer(c_int), value :: rank
    integer(c_int64_t), value :: array
    integer(c_int64_t), intent(inout) :: rows(*), cols(*)
  end function

  type(cogemm_matrix) function c_view(layout, data, ld) bind(C, name='cogemm_view')
    import
    type(c_ptr), value :: layout, data
    integer(c_int64_t), value :: ld
  end function

  type(cogemm_matrix) function c_view_checked(layout, data, ld, type, size) bind(C, name='cogemm_view_checked')
    import
    type(c_ptr), value :: layout, data
    integer(c_int64_t), value :: ld, size
    integer(c_int), value :: type
  end function

  type(cogemm_matrix) function c_view_arrays(layout, arrays, count) bind(C, name='cogemm_view_arrays')
    import
    type(c_ptr), value :: layout, arrays
    integer(c_int64_t), value :: count
  end function

  type(cogemm_matrix) function c_sub(matrix, row, col, rows, cols) bind(C, name='cogemm_sub')
    import
    type(cogemm_matrix), value :: matrix
    integer(c_int64_t), value :: row, col, rows, cols
  end function

  type(cogemm_matrix) function cogemm_row_major(matrix) bind(C, name='cogemm_row_major')
    import
    type(cogemm_matrix), value :: matrix
  end function

  integer(c_int) function c_sgemm(context, transa, transb, alpha, a, b, beta, c) bind(C, name='cogemm_sgemm')
    import
    type(c_ptr), value :: context
    integer(c_signed_char), value :: transa, transb
    real(c_float), value :: alpha, beta
    type(cogemm_matrix), value :: a, b, c
  end function

  integer(c_int) function c_dgemm(context, transa, transb, alpha, a, b, beta, c) bind(C, name='cogemm_dgemm')
    import
    type(c_ptr), value :: context
    integer(c_signed_char), value :: transa, transb
    real(c_double), value :: alpha, beta
    type(cogemm_matrix), value :: a, b, c
  end function

  integer(c_int) function c_cgemm(context, transa, transb, alpha, a, b, beta, c) bind(C, name='cogemm_cgemm')
    import
    type(c_ptr), value :: context
    integer(c_signed_char), value :: transa, transb
    complex(c_float_complex), intent(in) :: alpha, beta
    type(cogemm_matrix), value :: a, b, c
  end function

  integer(c_int) function c_zgemm(context, transa, transb, alpha, a, b, beta, c) bind(C, name='cogemm_zgemm')
    import
    type(c_ptr), value :: context
    integer(c_signed_char), value :: transa, transb
    complex(c_double_complex), intent(in) :: alpha, beta
    type(cogemm_matrix), value :: a, b, c
  end function

  integer(c_int) function c_workspace_bytes(context, type, transa, transb, a, b, c, bytes) &
      bind(C, name='cogemm_workspace_bytes')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: transa, transb
    type(cogemm_matrix), value :: a, b, c
    integer(c_size_t), intent(inout) :: bytes
  end function

  integer(c_int) function c_gemm_with_workspace(context, type, transa, transb, alpha, a, b, beta, c, workspace, bytes) &
      bind(C, name='cogemm_gemm_with_workspace')
    import
    type(c_ptr), value :: context, alpha, beta
    integer(c_int), value :: type
    integer(c_signed_char), value :: transa, transb
    type(cogemm_matrix), value :: a, b, c
    integer(c_int8_t), intent(inout) :: workspace(*)
    integer(c_size_t), value :: bytes
  end function

  integer(c_int) function c_redistribute(context, type, trans, a, c) bind(C, name='cogemm_redistribute')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: trans
    type(cogemm_matrix), value :: a, c
  end function

  integer(c_int) function c_scale_rows(context, type, factors, count, a) bind(C, name='cogemm_scale_rows')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    complex(c_double_complex), intent(in) :: factors(*)
    integer(c_int64_t), value :: count
    type(cogemm_matrix), value :: a
  end function

  integer(c_int) function c_scale_columns(context, type, factors, count, a) bind(C, name='cogemm_scale_columns')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    complex(c_double_complex), intent(in) :: factors(*)
    integer(c_int64_t), value :: count
    type(cogemm_matrix), value :: a
  end function

  integer(c_int) function c_column_norms(context, type, trans, a, norms, count) bind(C, name='cogemm_column_norms')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: trans
    type(cogemm_matrix), value :: a
    real(c_double), intent(inout) :: norms(*)
    integer(c_int64_t), value :: count
  end function

  integer(c_int) function c_diagonal(context, type, a, diagonal, count) bind(C, name='cogemm_diagonal')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    type(cogemm_matrix), value :: a
    complex(c_double_complex), intent(inout) :: diagonal(*)
    integer(c_int64_t), value :: count
  end function

  integer(c_int) function c_add_identity(context, type, alpha, a) bind(C, name='cogemm_add_identity')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    complex(c_double_complex), intent(in) :: alpha
    type(cogemm_matrix), value :: a
  end function

  integer(c_int) function c_mirror(context, type, uplo, trans, a) bind(C, name='cogemm_mirror')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: uplo, trans
    type(cogemm_matrix), value :: a
  end function

  integer(c_int) function c_symm(context, type, side, uplo, alpha, a, b, beta, c) bind(C, name='cogemm_symm')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: side, uplo
    complex(c_double_complex), intent(in) :: alpha, beta
    type(cogemm_matrix), value :: a, b, c
  end function

  integer(c_int) function c_hemm(context, type, side, uplo, alpha, a, b, beta, c) bind(C, name='cogemm_hemm')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: side, uplo
    complex(c_double_complex), intent(in) :: alpha, beta
    type(cogemm_matrix), value :: a, b, c
  end function

  integer(c_int) function c_syrk(context, type, uplo, trans, alpha, a, beta, c) bind(C, name='cogemm_syrk')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: uplo, trans
    complex(c_double_complex), intent(in) :: alpha, beta
    type(cogemm_matrix), value :: a, c
  end function

  integer(c_int) function c_herk(context, type, uplo, trans, alpha, a, beta, c) bind(C, name='cogemm_herk')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: uplo, trans
    real(c_double), value :: alpha, beta
    type(cogemm_matrix), value :: a, c
  end function

  integer(c_int) function c_syr2k(context, type, uplo, trans, alpha, a, b, beta, c) bind(C, name='cogemm_syr2k')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: uplo, trans
    complex(c_double_complex), intent(in) :: alpha, beta
    type(cogemm_matrix), value :: a, b, c
  end function

  integer(c_int) function c_her2k(context, type, uplo, trans, alpha, a, b, beta, c) bind(C, name='cogemm_her2k')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: uplo, trans
    complex(c_double_complex), intent(in) :: alpha
    type(cogemm_matrix), value :: a, b, c
    real(c_double), value :: beta
  end function

  integer(c_int) function c_trmm(context, type, side, uplo, trans, diag, alpha, a, b) bind(C, name='cogemm_trmm')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: side, uplo, trans, diag
    complex(c_double_complex), intent(in) :: alpha
    type(cogemm_matrix), value :: a, b
  end function

  integer(c_int) function c_trsm(context, type, side, uplo, trans, diag, alpha, a, b) bind(C, name='cogemm_trsm')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: side, uplo, trans, diag
    complex(c_double_complex), intent(in) :: alpha
    type(cogemm_matrix), value :: a, b
  end function

  integer(c_int) function c_potrf(context, type, uplo, a, order) bind(C, name='cogemm_potrf')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: uplo
    type(cogemm_matrix), value :: a
    integer(c_int64_t), intent(inout) :: order
  end function

  integer(c_int) function c_potri(context, type, uplo, a, order) bind(C, name='cogemm_potri')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: uplo
    type(cogemm_matrix), value :: a
    integer(c_int64_t), intent(inout) :: order
  end function

  integer(c_int) function c_trtri(context, type, uplo, diag, a, order) bind(C, name='cogemm_trtri')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: uplo, diag
    type(cogemm_matrix), value :: a
    integer(c_int64_t), intent(inout) :: order
  end function

  integer(c_int) function c_lauum(context, type, uplo, a) bind(C, name='cogemm_lauum')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: uplo
    type(cogemm_matrix), value :: a
  end function

  integer(c_int) function c_hegst(context, type, form, uplo, a, b) bind(C, name='cogemm_hegst')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type, form
    integer(c_signed_char), value :: uplo
    type(cogemm_matrix), value :: a, b
  end function

  integer(c_int) function c_add(context, type, trans, alpha, a, beta, c) bind(C, name='cogemm_add')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    integer(c_signed_char), value :: trans
    complex(c_double_complex), intent(in) :: alpha, beta
    type(cogemm_matrix), value :: a, c
  end function

  integer(c_int) function c_internal_move_whole(context, type, a, root, whole, to_root) &
      bind(C, name='cogemm_internal_move_whole')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type, root, to_root
    type(cogemm_matrix), value :: a, whole
  end function

  integer(c_int) function c_fill(context, type, a, element, data) bind(C, name='cogemm_fill')
    import
    type(c_ptr), value :: context, data
    integer(c_int), value :: type
    type(cogemm_matrix), value :: a
    type(c_funptr), value :: element
  end function

  integer(c_int) function c_trace(context, type, a, trace) bind(C, name='cogemm_trace')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    type(cogemm_matrix), value :: a
    complex(c_double_complex), intent(inout) :: trace
  end function

  integer(c_int) function c_norm(context, type, a, norm) bind(C, name='cogemm_norm')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    type(cogemm_matrix), value :: a
    real(c_double), intent(inout) :: norm
  end function

  integer(c_int) function c_dot(context, type, a, b, dot) bind(C, name='cogemm_dot')
    import
    type(c_ptr), value :: context
    integer(c_int), value :: type
    type(cogemm_matrix), value :: a, b
    complex(c_double_complex), intent(inout) :: dot
  end function

  integer(c_size_t) function c_strlen(text) bind(C, name='strlen')
    import
    type(c_ptr), value :: text
  end function
end interface

! These need no wrapper.
interface
  subroutine cogemm_release() bind(C, name='cogemm_release')
  end subroutine

  subroutine cogemm_finalize() bind(C, name='cogemm_finalize')
  end subroutine

  type(cogemm_matrix) function cogemm_on_device(matrix, stream) bind(C, name='cogemm_on_device')
    import
    type(cogemm_matrix), value :: matrix
    type(c_ptr), value :: stream
  end function
end interface

! The generic name takes two-dimensional arrays; the specific ones take whatever p?gemm takes.
interface cogemm_pgemm
  subroutine cogemm_psgemm(transa, transb, m, n, k, alpha, a, ia, ja, desca, b, ib, jb, descb, &
                           beta, c, ic, jc, descc) bind(C, name='cogemm_psgemm')
    import
    character(kind=c_char), intent(in) :: transa, transb
    integer(c_int), intent(in) :: m, n, k, ia, ja, desca(*), ib, jb, descb(*), ic, jc, descc(*)
    real(c_float), intent(in) :: alpha, a(1, *), b(1, *), beta
    real(c_float), intent(inout) :: c(1, *)
  end subroutine

  subroutine cogemm_pdgemm(transa, transb, m, n, k, alpha, a, ia, ja, desca, b, ib, jb, descb, &
                           beta, c, ic, jc, descc) bind(C, name='cogemm_pdgemm')
    import
    character(kind=c_char), intent(in) :: transa, transb
    integer(c_int), intent(in) :: m, n, k, ia, ja, desca(*), ib, jb, descb(*), ic, jc, descc(*)
    real(c_double), intent(in) :: alpha, a(1, *), b(1, *), beta
    real(c_double), intent(inout) :: c(1, *)
  end subroutine

  subroutine cogemm_pcgemm(transa, transb, m, n, k, alpha, a, ia, ja, desca, b, ib, jb, descb, &
                           beta, c, ic, jc, descc) bind(C, name='cogemm_pcgemm')
    import
    character(kind=c_char), intent(in) :: transa, transb
    integer(c_int), intent(in) :: m, n, k, ia, ja, desca(*), ib, jb, descb(*), ic, jc, descc(*)
    complex(c_float_complex), intent(in) :: alpha, a(1, *), b(1, *), beta
    complex(c_float_complex), intent(inout) :: c(1, *)
  end subroutine

  subroutine cogemm_pzgemm(transa, transb, m, n, k, alpha, a, ia, ja, desca, b, ib, jb, descb, &
                           beta, c, ic, jc, descc) bind(C, name='cogemm_pzgemm')
    import
    character(kind=c_char), intent(in) :: transa, transb
    integer(c_int), intent(in) :: m, n, k, ia, ja, desca(*), ib, jb, descb(*), ic, jc, descc(*)
    complex(c_double_complex), intent(in) :: alpha, a(1, *), b(1, *), beta
    complex(c_double_complex), intent(inout) :: c(1, *)
  end subroutine
end interface
