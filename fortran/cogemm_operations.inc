! Part of the module cogemm: the operations whose C functions take a type.
! A scalar is real or complex, of either precision.
! The type of the matrices is that of alpha, or of the variable that takes the result.

! The element type of a number; 0, which C refuses, if it has none.
integer function type_of(number)
  class(*), intent(in) :: number
  type_of = 0
  select type (number)
  type is (real(c_float)); type_of = COGEMM_F32
  type is (real(c_double)); type_of = COGEMM_F64
  type is (complex(c_float_complex)); type_of = COGEMM_C32
  type is (complex(c_double_complex)); type_of = COGEMM_C64
  end select
end function

complex(c_double_complex) function value_of(number)
  class(*), intent(in) :: number
  value_of = 0
  select type (number)
  type is (real(c_float)); value_of = number
  type is (real(c_double)); value_of = number
  type is (complex(c_float_complex)); value_of = number
  type is (complex(c_double_complex)); value_of = number
  end select
end function

! The type of a call with these two scalars, which is alpha's; 0 if beta has none.
integer function type_with(alpha, beta)
  class(*), intent(in) :: alpha, beta
  type_with = merge(type_of(alpha), 0, type_of(beta) > 0)
end function

! Room for any element, which starts with the number in this type.
complex(c_double_complex) function packed(number, element_type)
  class(*), intent(in) :: number
  integer, intent(in) :: element_type
  packed = value_of(number)
  if (element_type == COGEMM_F32 .or. element_type == COGEMM_C32) then
    packed = transfer([cmplx(packed, kind=c_float_complex), (0.0_c_float, 0.0_c_float)], packed)
  end if
end function

subroutine unpack_to(number, room)
  class(*), intent(inout) :: number
  complex(c_double_complex), intent(in) :: room
  select type (number)
  type is (real(c_float)); number = transfer(room, number)
  type is (real(c_double)); number = transfer(room, number)
  type is (complex(c_float_complex)); number = transfer(room, number)
  type is (complex(c_double_complex)); number = room
  end select
end subroutine

! As finish. But if the caller takes info, a matrix that is not positive definite, or is singular, does not end the job.
subroutine finish_with(status, order, info, stat)
  integer(c_int), intent(in) :: status
  integer(i64), intent(in) :: order
  integer, intent(out), optional :: info, stat
  if (present(info)) info = int(order)
  if (present(stat) .or. .not. (present(info) .and. order > 0)) call finish(status, stat)
end subroutine

subroutine cogemm_add(context, trans, alpha, a, beta, c, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: trans
  class(*), intent(in) :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, c
  integer, intent(out), optional :: stat
  integer :: of
  of = type_with(alpha, beta)
  call finish(c_add(context%handle, of, initial(trans), packed(alpha, of), a, packed(beta, of), c), stat)
end subroutine

subroutine cogemm_symm(context, side, uplo, alpha, a, b, beta, c, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: side, uplo
  class(*), intent(in) :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, b, c
  integer, intent(out), optional :: stat
  integer :: of
  of = type_with(alpha, beta)
  call finish(c_symm(context%handle, of, initial(side), initial(uplo), packed(alpha, of), a, b, packed(beta, of), &
                     c), stat)
end subroutine

subroutine cogemm_hemm(context, side, uplo, alpha, a, b, beta, c, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: side, uplo
  class(*), intent(in) :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, b, c
  integer, intent(out), optional :: stat
  integer :: of
  of = type_with(alpha, beta)
  call finish(c_hemm(context%handle, of, initial(side), initial(uplo), packed(alpha, of), a, b, packed(beta, of), &
                     c), stat)
end subroutine

subroutine cogemm_syrk(context, uplo, trans, alpha, a, beta, c, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: uplo, trans
  class(*), intent(in) :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, c
  integer, intent(out), optional :: stat
  integer :: of
  of = type_with(alpha, beta)
  call finish(c_syrk(context%handle, of, initial(uplo), initial(trans), packed(alpha, of), a, packed(beta, of), &
                     c), stat)
end subroutine

! Alpha is real, and the matrices are complex of its precision.
subroutine cogemm_herk(context, uplo, trans, alpha, a, beta, c, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: uplo, trans
  class(*), intent(in) :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, c
  integer, intent(out), optional :: stat
  integer :: of
  of = type_with(alpha, beta)
  if (of == COGEMM_F32) of = COGEMM_C32
  if (of == COGEMM_F64) of = COGEMM_C64
  call finish(c_herk(context%handle, of, initial(uplo), initial(trans), real(value_of(alpha)), a, &
                     real(value_of(beta)), c), stat)
end subroutine

subroutine cogemm_syr2k(context, uplo, trans, alpha, a, b, beta, c, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: uplo, trans
  class(*), intent(in) :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, b, c
  integer, intent(out), optional :: stat
  integer :: of
  of = type_with(alpha, beta)
  call finish(c_syr2k(context%handle, of, initial(uplo), initial(trans), packed(alpha, of), a, b, packed(beta, of), &
                      c), stat)
end subroutine

subroutine cogemm_her2k(context, uplo, trans, alpha, a, b, beta, c, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: uplo, trans
  class(*), intent(in) :: alpha, beta
  type(cogemm_matrix), intent(in) :: a, b, c
  integer, intent(out), optional :: stat
  integer :: of
  of = type_with(alpha, beta)
  call finish(c_her2k(context%handle, of, initial(uplo), initial(trans), packed(alpha, of), a, b, &
                      real(value_of(beta)), c), stat)
end subroutine

subroutine cogemm_trmm(context, side, uplo, trans, diag, alpha, a, b, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: side, uplo, trans, diag
  class(*), intent(in) :: alpha
  type(cogemm_matrix), intent(in) :: a, b
  integer, intent(out), optional :: stat
  integer :: of
  of = type_of(alpha)
  call finish(c_trmm(context%handle, of, initial(side), initial(uplo), initial(trans), initial(diag), &
                     packed(alpha, of), a, b), stat)
end subroutine

subroutine cogemm_trsm(context, side, uplo, trans, diag, alpha, a, b, stat)
  type(cogemm_context), intent(in) :: context
  character(*), intent(in) :: side, uplo, trans, diag
  class(*), intent(in) :: alpha
  type(cogemm_matrix), intent(in) :: a, b
  integer, intent(out), optional :: stat
  integer :: of
  of = type_of(alpha)
  call finish(c_trsm(context%handle, of, initial(side), initial(uplo), initial(trans), initial(diag), &
                     packed(alpha, of), a, b), stat)
end subroutine

subroutine cogemm_potrf(context, element_type, uplo, a, info, stat)
  type(cogemm_context), intent(in) :: context
  integer, intent(in) :: element_type
  character(*), intent(in) :: uplo
  type(cogemm_matrix), intent(in) :: a
  integer, intent(out), optional :: info, stat
  integer(i64) :: order
  integer(c_int) :: status
  order = 0
  status = c_potrf(context%handle, element_type, initial(uplo), a, order)
  call finish_with(status, order, info, stat)
end subroutine

subroutine cogemm_potri(context, element_type, uplo, a, info, stat)
  type(cogemm_context), intent(in) :: context
  integer, intent(in) :: element_type
  character(*), intent(in) :: uplo
  type(cogemm_matrix), intent(in) :: a
  integer, intent(out), optional :: info, stat
  integer(i64) :: order
  integer(c_int) :: status
  order = 0
  status = c_potri(context%handle, element_type, initial(uplo), a, order)
  call finish_with(status, order, info, stat)
end subroutine

subroutine cogemm_trtri(context, element_type, uplo, diag, a, info, stat)
  type(cogemm_context), intent(in) :: context
  integer, intent(in) :: element_type
  character(*), intent(in) :: uplo, diag
  type(cogemm_matrix), intent(in) :: a
  integer, intent(out), optional :: info, stat
  integer(i64) :: order
  integer(c_int) :: status
  order = 0
  status = c_trtri(context%handle, element_type, initial(uplo), initial(diag), a, order)
  call finish_with(status, order, info, stat)
end subroutine

subroutine cogemm_lauum(context, element_type, uplo, a, stat)
  type(cogemm_context), intent(in) :: context
  integer, intent(in) :: element_type
  character(*), intent(in) :: uplo
  type(cogemm_matrix), intent(in) :: a
  integer, intent(out), optional :: stat
  call finish(c_lauum(context%handle, element_type, initial(uplo), a), stat)
end subroutine

subroutine cogemm_hegst(context, element_type, form, uplo, a, b, stat)
  type(cogemm_context), intent(in) :: context
  integer, intent(in) :: element_type, form
  character(*), intent(in) :: uplo
  type(cogemm_matrix), intent(in) :: a, b
  integer, intent(out), optional :: stat
  call finish(c_hegst(context%handle, element_type, form, initial(uplo), a, b), stat)
end subroutine

subroutine cogemm_norm(context, element_type, a, norm, stat)
  type(cogemm_context), intent(in) :: context
  integer, intent(in) :: element_type
  type(cogemm_matrix), intent(in) :: a
  real(c_double), intent(out) :: norm
  integer, intent(out), optional :: stat
  norm = 0
  call finish(c_norm(context%handle, element_type, a, norm), stat)
end subroutine

subroutine cogemm_trace(context, a, trace, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a
  class(*), intent(inout) :: trace
  integer, intent(out), optional :: stat
  complex(c_double_complex) :: result
  result = 0
  call finish(c_trace(context%handle, type_of(trace), a, result), stat)
  call unpack_to(trace, result)
end subroutine

subroutine cogemm_dot(context, a, b, dot, stat)
  type(cogemm_context), intent(in) :: context
  type(cogemm_matrix), intent(in) :: a, b
  class(*), intent(inout) :: dot
  integer, intent(out), optional :: stat
  complex(c_double_complex) :: result
  result = 0
  call finish(c_dot(context%handle, type_of(dot), a, b, result), stat)
  call unpack_to(dot, result)
end subroutine

! What cogemm_fill calls for each element. One of the formula's functions is set.
subroutine evaluate(row, col, place, data) bind(C, name='')
  integer(c_int64_t), value :: row, col
  type(c_ptr), value :: place, data
  type(formula), pointer :: f
  real(c_float), pointer :: s
  real(c_double), pointer :: d
  complex(c_float_complex), pointer :: c
  complex(c_double_complex), pointer :: z
  call c_f_pointer(data, f)
  if (associated(f%s)) then
    call c_f_pointer(place, s)
    s = f%s(int(row) + 1, int(col) + 1)
  else if (associated(f%d)) then
    call c_f_pointer(place, d)
    d = f%d(int(row) + 1, int(col) + 1)
  else if (associated(f%c)) then
    call c_f_pointer(place, c)
    c = f%c(int(row) + 1, int(col) + 1)
  else if (associated(f%z)) then
    call c_f_pointer(place, z)
    z = f%z(int(row) + 1, int(col) + 1)
  end if
end subroutine
