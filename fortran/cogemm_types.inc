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

subroutine gather_s(context, a, root, whole, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  integer, intent(in) :: root
  real(c_float), contiguous, target, intent(inout) :: whole(:, :)
  integer, intent(out), optional :: stat
  call finish(c_internal_move_whole(context%handle, COGEMM_F32, a, root, view_s(cogemm_layout(), whole), 1), stat)
end subroutine

subroutine scatter_s(context, root, whole, a, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  integer, intent(in) :: root
  real(c_float), contiguous, target, intent(in) :: whole(:, :)
  integer, intent(out), optional :: stat
  call finish(c_internal_move_whole(context%handle, COGEMM_F32, a, root, view_s(cogemm_layout(), whole), 0), stat)
end subroutine

subroutine fill_s(context, a, element, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  procedure(element_s) :: element
  integer, intent(out), optional :: stat
  type(formula), target :: f
  f%s => element
  call finish(c_fill(context%handle, COGEMM_F32, a, c_funloc(evaluate), c_loc(f)), stat)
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

subroutine gather_d(context, a, root, whole, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  integer, intent(in) :: root
  real(c_double), contiguous, target, intent(inout) :: whole(:, :)
  integer, intent(out), optional :: stat
  call finish(c_internal_move_whole(context%handle, COGEMM_F64, a, root, view_d(cogemm_layout(), whole), 1), stat)
end subroutine

subroutine scatter_d(context, root, whole, a, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  integer, intent(in) :: root
  real(c_double), contiguous, target, intent(in) :: whole(:, :)
  integer, intent(out), optional :: stat
  call finish(c_internal_move_whole(context%handle, COGEMM_F64, a, root, view_d(cogemm_layout(), whole), 0), stat)
end subroutine

subroutine fill_d(context, a, element, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  procedure(element_d) :: element
  integer, intent(out), optional :: stat
  type(formula), target :: f
  f%d => element
  call finish(c_fill(context%handle, COGEMM_F64, a, c_funloc(evaluate), c_loc(f)), stat)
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

subroutine gather_c(context, a, root, whole, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  integer, intent(in) :: root
  complex(c_float_complex), contiguous, target, intent(inout) :: whole(:, :)
  integer, intent(out), optional :: stat
  call finish(c_internal_move_whole(context%handle, COGEMM_C32, a, root, view_c(cogemm_layout(), whole), 1), stat)
end subroutine

subroutine scatter_c(context, root, whole, a, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  integer, intent(in) :: root
  complex(c_float_complex), contiguous, target, intent(in) :: whole(:, :)
  integer, intent(out), optional :: stat
  call finish(c_internal_move_whole(context%handle, COGEMM_C32, a, root, view_c(cogemm_layout(), whole), 0), stat)
end subroutine

subroutine fill_c(context, a, element, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  procedure(element_c) :: element
  integer, intent(out), optional :: stat
  type(formula), target :: f
  f%c => element
  call finish(c_fill(context%handle, COGEMM_C32, a, c_funloc(evaluate), c_loc(f)), stat)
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

subroutine gather_z(context, a, root, whole, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  integer, intent(in) :: root
  complex(c_double_complex), contiguous, target, intent(inout) :: whole(:, :)
  integer, intent(out), optional :: stat
  call finish(c_internal_move_whole(context%handle, COGEMM_C64, a, root, view_z(cogemm_layout(), whole), 1), stat)
end subroutine

subroutine scatter_z(context, root, whole, a, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  integer, intent(in) :: root
  complex(c_double_complex), contiguous, target, intent(in) :: whole(:, :)
  integer, intent(out), optional :: stat
  call finish(c_internal_move_whole(context%handle, COGEMM_C64, a, root, view_z(cogemm_layout(), whole), 0), stat)
end subroutine

subroutine fill_z(context, a, element, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  procedure(element_z) :: element
  integer, intent(out), optional :: stat
  type(formula), target :: f
  f%z => element
  call finish(c_fill(context%handle, COGEMM_C64, a, c_funloc(evaluate), c_loc(f)), stat)
end subroutine
