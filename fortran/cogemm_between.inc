! Part of the module cogemm: what a solver does between products. A vector has the type of the matrix.

! The element type of a vector, or 0 if it has none; and its numbers as C takes them.
subroutine pack_vector(vector, element_type, room)
  class(*), intent(in) :: vector(:)
  integer, intent(out) :: element_type
  complex(c_double_complex), allocatable, intent(out) :: room(:)
  complex(c_double_complex), parameter :: mold(1) = 0
  select type (vector)
  type is (real(c_float)); element_type = COGEMM_F32; room = transfer(vector, mold)
  type is (real(c_double)); element_type = COGEMM_F64; room = transfer(vector, mold)
  type is (complex(c_float_complex)); element_type = COGEMM_C32; room = transfer(vector, mold)
  type is (complex(c_double_complex)); element_type = COGEMM_C64; room = vector
  class default; element_type = 0; room = mold
  end select
end subroutine

subroutine cogemm_scale_rows(context, factors, a, stat)
  type(cogemm_context), intent(in) :: context
  class(*), intent(in) :: factors(:)
  type(cogemm_matrix), intent(in) :: a
  integer, intent(out), optional :: stat
  complex(c_double_complex), allocatable :: room(:)
  integer :: of
  call pack_vector(factors, of, room)
  call finish(c_scale_rows(context%handle, of, room, size(factors, kind=i64), a), stat)
end subroutine

subroutine cogemm_scale_columns(context, factors, a, stat)
  type(cogemm_context), intent(in) :: context
  class(*), intent(in) :: factors(:)
  type(cogemm_matrix), intent(in) :: a
  integer, intent(out), optional :: stat
  complex(c_double_complex), allocatable :: room(:)
  integer :: of
  call pack_vector(factors, of, room)
  call finish(c_scale_columns(context%handle, of, room, size(factors, kind=i64), a), stat)
end subroutine

subroutine cogemm_column_norms(context, element_type, trans, a, norms, stat)
  type(cogemm_context), intent(in) :: context
  integer, intent(in) :: element_type
  character(*), intent(in) :: trans
  type(cogemm_matrix), intent(in) :: a
  real(c_double), intent(inout) :: norms(:)
  integer, intent(out), optional :: stat
  call finish(c_column_norms(context%handle, element_type, initial(trans), a, norms, size(norms, kind=i64)), stat)
end subroutine

subroutine cogemm_diagonal(context, a, diagonal, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  class(*), intent(inout) :: diagonal(:)
  integer, intent(out), optional :: stat
  complex(c_double_complex), allocatable :: room(:)
  integer(i64) :: count
  integer :: of
  count = size(diagonal, kind=i64)
  call pack_vector(diagonal, of, room)
  call finish(c_diagonal(context%handle, of, a, room, count), stat)
  select type (diagonal)
  type is (real(c_float)); diagonal = transfer(room, 0.0_c_float, count)
  type is (real(c_double)); diagonal = transfer(room, 0.0_c_double, count)
  type is (complex(c_float_complex)); diagonal = transfer(room, (0.0_c_float, 0.0_c_float), count)
  type is (complex(c_double_complex)); diagonal = room
  end select
end subroutine

subroutine cogemm_add_identity(context, alpha, a, stat)
  type(cogemm_context), intent(in) :: context
  class(*), intent(in) :: alpha
  type(cogemm_matrix), intent(in) :: a
  integer, intent(out), optional :: stat
  call finish(c_add_identity(context%handle, type_of(alpha), packed(alpha, type_of(alpha)), a), stat)
end subroutine

subroutine cogemm_mirror(context, element_type, uplo, trans, a, stat)
  type(cogemm_context), intent(in) :: context
  integer, intent(in) :: element_type
  character(*), intent(in) :: uplo, trans
  type(cogemm_matrix), intent(in) :: a
  integer, intent(out), optional :: stat
  call finish(c_mirror(context%handle, element_type, initial(uplo), initial(trans), a), stat)
end subroutine
