! Part of the module cogemm: its procedures that exist once for each element type.

type(cogemm_matrix) function view_s(layout, array) result(view)
  type(cogemm_layout), intent(in) :: layout
  real(c_float), pointer, intent(in) :: array(:, :)
  type(c_ptr) :: corner(3)
  integer(i64) :: extent(2), i(2), next(2)
  corner = c_null_ptr
  extent = 0
  if (associated(array)) extent = shape(array, i64)
  if (all(extent > 0)) then
    i = lbound(array, kind=i64)
    next = i + min(extent - 1, 1_i64)
    corner = [c_loc(array(i(1), i(2))), c_loc(array(next(1), i(2))), c_loc(array(i(1), next(2)))]
  end if
  view = view_strided(layout, COGEMM_F32, storage_size(array), extent, corner)
end function

subroutine gemm_s(context, transa, transb, alpha, a, b, beta, c, workspace, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: transa, transb
  real(c_float), intent(in), target :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, b, c
  integer(c_int8_t), intent(inout), optional :: workspace(:)
  integer, intent(out), optional :: stat
  if (present(workspace)) then
    call finish(gemm_in(workspace, context, COGEMM_F32, transa, transb, c_loc(alpha), a, b, c_loc(beta), c), stat)
  else
    call finish(c_sgemm(context%handle, initial(transa), initial(transb), alpha, a, b, beta, c), stat)
  end if
end subroutine

type(cogemm_matrix) function view_d(layout, array) result(view)
  type(cogemm_layout), intent(in) :: layout
  real(c_double), pointer, intent(in) :: array(:, :)
  type(c_ptr) :: corner(3)
  integer(i64) :: extent(2), i(2), next(2)
  corner = c_null_ptr
  extent = 0
  if (associated(array)) extent = shape(array, i64)
  if (all(extent > 0)) then
    i = lbound(array, kind=i64)
    next = i + min(extent - 1, 1_i64)
    corner = [c_loc(array(i(1), i(2))), c_loc(array(next(1), i(2))), c_loc(array(i(1), next(2)))]
  end if
  view = view_strided(layout, COGEMM_F64, storage_size(array), extent, corner)
end function

subroutine gemm_d(context, transa, transb, alpha, a, b, beta, c, workspace, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: transa, transb
  real(c_double), intent(in), target :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, b, c
  integer(c_int8_t), intent(inout), optional :: workspace(:)
  integer, intent(out), optional :: stat
  if (present(workspace)) then
    call finish(gemm_in(workspace, context, COGEMM_F64, transa, transb, c_loc(alpha), a, b, c_loc(beta), c), stat)
  else
    call finish(c_dgemm(context%handle, initial(transa), initial(transb), alpha, a, b, beta, c), stat)
  end if
end subroutine

type(cogemm_matrix) function view_c(layout, array) result(view)
  type(cogemm_layout), intent(in) :: layout
  complex(c_float_complex), pointer, intent(in) :: array(:, :)
  type(c_ptr) :: corner(3)
  integer(i64) :: extent(2), i(2), next(2)
  corner = c_null_ptr
  extent = 0
  if (associated(array)) extent = shape(array, i64)
  if (all(extent > 0)) then
    i = lbound(array, kind=i64)
    next = i + min(extent - 1, 1_i64)
    corner = [c_loc(array(i(1), i(2))), c_loc(array(next(1), i(2))), c_loc(array(i(1), next(2)))]
  end if
  view = view_strided(layout, COGEMM_C32, storage_size(array), extent, corner)
end function

subroutine gemm_c(context, transa, transb, alpha, a, b, beta, c, workspace, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: transa, transb
  complex(c_float_complex), intent(in), target :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, b, c
  integer(c_int8_t), intent(inout), optional :: workspace(:)
  integer, intent(out), optional :: stat
  if (present(workspace)) then
    call finish(gemm_in(workspace, context, COGEMM_C32, transa, transb, c_loc(alpha), a, b, c_loc(beta), c), stat)
  else
    call finish(c_cgemm(context%handle, initial(transa), initial(transb), alpha, a, b, beta, c), stat)
  end if
end subroutine

type(cogemm_matrix) function view_z(layout, array) result(view)
  type(cogemm_layout), intent(in) :: layout
  complex(c_double_complex), pointer, intent(in) :: array(:, :)
  type(c_ptr) :: corner(3)
  integer(i64) :: extent(2), i(2), next(2)
  corner = c_null_ptr
  extent = 0
  if (associated(array)) extent = shape(array, i64)
  if (all(extent > 0)) then
    i = lbound(array, kind=i64)
    next = i + min(extent - 1, 1_i64)
    corner = [c_loc(array(i(1), i(2))), c_loc(array(next(1), i(2))), c_loc(array(i(1), next(2)))]
  end if
  view = view_strided(layout, COGEMM_C64, storage_size(array), extent, corner)
end function

subroutine gemm_z(context, transa, transb, alpha, a, b, beta, c, workspace, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: transa, transb
  complex(c_double_complex), intent(in), target :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, b, c
  integer(c_int8_t), intent(inout), optional :: workspace(:)
  integer, intent(out), optional :: stat
  if (present(workspace)) then
    call finish(gemm_in(workspace, context, COGEMM_C64, transa, transb, c_loc(alpha), a, b, c_loc(beta), c), stat)
  else
    call finish(c_zgemm(context%handle, initial(transa), initial(transb), alpha, a, b, beta, c), stat)
  end if
end subroutine
