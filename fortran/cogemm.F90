! cogemm for Fortran 2008: products of dense matrices spread over MPI ranks. docs/c-and-fortran.md is the guide, and
! cogemm.h says more about each call.
!
! - Communicators may be the integers of `use mpi` or the type(MPI_Comm) of `use mpi_f08`.
! - Rows, columns and local arrays count from 1; ranks and places in a grid from 0.
! - With `stat`, a failure sets it and cogemm_last_error() gives the cause. Without, it ends the job with the message.
!
! For another compiler, compile this file beside cogemm_*.inc. Define COGEMM_NO_MPI_F08 if the MPI lacks mpi_f08.
module cogemm
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: output_unit
#ifndef COGEMM_NO_MPI_F08
  use mpi_f08, only: MPI_Comm
#endif
  implicit none
  private

  public :: cogemm_version, cogemm_status_text, cogemm_last_error
  public :: cogemm_options_create, cogemm_options_set, cogemm_options_destroy
  public :: cogemm_context_create, cogemm_context_release, cogemm_context_destroy, cogemm_context_stats
  public :: cogemm_release, cogemm_finalize
  public :: cogemm_layout_block_cyclic, cogemm_layout_cyclic, cogemm_layout_blocks, cogemm_layout_native
  public :: cogemm_layout_descriptor, cogemm_layout_row_slabs, cogemm_layout_column_slabs, cogemm_layout_replicated
  public :: cogemm_context_native_layouts, cogemm_layout_destroy, cogemm_local_count, cogemm_local_indices
  public :: cogemm_context_row_slabs, cogemm_context_column_slabs, cogemm_layout_shape
  public :: cogemm_view, cogemm_sub, cogemm_row_major, cogemm_on_device
  public :: cogemm_gemm, cogemm_workspace_bytes, cogemm_redistribute
  public :: cogemm_add, cogemm_gather, cogemm_scatter, cogemm_trace, cogemm_norm, cogemm_dot, cogemm_fill
  public :: cogemm_scale_rows, cogemm_scale_columns, cogemm_column_norms, cogemm_diagonal, cogemm_add_identity
  public :: cogemm_mirror
  public :: cogemm_symm, cogemm_hemm, cogemm_syrk, cogemm_herk, cogemm_syr2k, cogemm_her2k, cogemm_trmm, cogemm_trsm
  public :: cogemm_potrf, cogemm_potri, cogemm_trtri, cogemm_lauum, cogemm_hegst
  public :: cogemm_pgemm, cogemm_psgemm, cogemm_pdgemm, cogemm_pcgemm, cogemm_pzgemm

  integer, parameter, public :: COGEMM_SUCCESS = 0, COGEMM_ERROR_ARGUMENT = 1, COGEMM_ERROR_SETTING = 2, &
    COGEMM_ERROR_BUDGET = 3, COGEMM_ERROR_OUT_OF_MEMORY = 4, COGEMM_ERROR_MISMATCH = 5, COGEMM_ERROR_PEER = 6, &
    COGEMM_ERROR_MPI = 7, COGEMM_ERROR_DEVICE = 8, COGEMM_ERROR_VERIFICATION = 9, COGEMM_ERROR_INTERNAL = 10, &
    COGEMM_ERROR_NOT_POSITIVE_DEFINITE = 11, COGEMM_ERROR_SINGULAR = 12
  integer, parameter, public :: COGEMM_F32 = 1, COGEMM_F64 = 2, COGEMM_C32 = 3, COGEMM_C64 = 4
  integer, parameter, public :: COGEMM_REPLICATED = -1

  integer, parameter :: i64 = c_int64_t

  type, public :: cogemm_options
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: cogemm_context
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: cogemm_layout
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, bind(C), public :: cogemm_matrix
    integer(c_int64_t) :: opaque(20) = 0
  end type

  type, bind(C), public :: cogemm_axis
    integer(c_int64_t) :: length, first_block, block
    integer(c_int) :: processes, source
  end type

  type, bind(C), public :: cogemm_array
    type(c_ptr) :: data
    integer(c_int64_t) :: ld
  end type

  type, bind(C), public :: cogemm_stats
    integer(c_int64_t) :: calls = 0, bytes_held = 0, peak_bytes_held = 0, gpu_bytes_held = 0, peak_gpu_bytes_held = 0
    integer(c_int64_t) :: bytes_sent = 0, bytes_received = 0, messages_sent = 0
    real(c_double) :: seconds_planning = 0, seconds_computing = 0, seconds_packing = 0, seconds_waiting = 0
  end type

  abstract interface
    real(c_float) function element_s(i, j)
      import
      integer, intent(in) :: i, j
    end function

    real(c_double) function element_d(i, j)
      import
      integer, intent(in) :: i, j
    end function

    complex(c_float_complex) function element_c(i, j)
      import
      integer, intent(in) :: i, j
    end function

    complex(c_double_complex) function element_z(i, j)
      import
      integer, intent(in) :: i, j
    end function
  end interface

  ! Carries the caller's function through C.
  type :: formula
    procedure(element_s), pointer, nopass :: s => null()
    procedure(element_d), pointer, nopass :: d => null()
    procedure(element_c), pointer, nopass :: c => null()
    procedure(element_z), pointer, nopass :: z => null()
  end type

  include 'cogemm_c.inc'

  ! (context, comm [, options] [, stat]). Collective.
  interface cogemm_context_create
    module procedure create_on_integer
#ifndef COGEMM_NO_MPI_F08
    module procedure create_on_f08
#endif
  end interface

  ! (layout, array): a two-dimensional array or section, which must be a target or a pointer.
  ! (layout, address, ld): from a c_ptr. (layout, arrays): from a list of cogemm_array, one for each local array.
  interface cogemm_view
    module procedure view_s, view_d, view_c, view_z, view_address, view_arrays
  end interface

  ! (context, transa, transb, alpha, a, b, beta, c [, workspace] [, stat]). The type is alpha's. Collective.
  interface cogemm_gemm
    module procedure gemm_s, gemm_d, gemm_c, gemm_z
  end interface

  ! (context, a, root, whole [, stat]). Off the root, whole may be empty. Collective.
  interface cogemm_gather
    module procedure gather_s, gather_d, gather_c, gather_z
  end interface

  ! (context, root, whole, a [, stat]). Likewise.
  interface cogemm_scatter
    module procedure scatter_s, scatter_d, scatter_c, scatter_z
  end interface

  ! (context, a, element [, stat]), where element(i, j) is a function of the matrix's type.
  interface cogemm_fill
    module procedure fill_s, fill_d, fill_c, fill_z
  end interface

contains

  ! ---- Statuses and text ----

  subroutine finish(status, stat)
    integer(c_int), intent(in) :: status
    integer, intent(out), optional :: stat
    integer :: ignored
    if (present(stat)) then
      stat = status
    else if (status /= COGEMM_SUCCESS) then
      flush (output_unit, iostat=ignored)
      call c_check(status)
    end if
  end subroutine

  function from_c(address) result(text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: i
    call c_f_pointer(address, letters, [c_strlen(address)])
    allocate (character(size(letters)) :: text)
    do i = 1, size(letters)
      text(i:i) = letters(i)
    end do
  end function

  ! As in the BLAS, 'Transpose' means 'T'. It goes to C as a byte: gfortran 12 can pass a character by value wrongly.
  integer(c_signed_char) function initial(word)
    character(*), intent(in) :: word
    initial = transfer(word//' ', initial)
  end function

  function cogemm_version() result(text)
    character(:), allocatable :: text
    text = from_c(c_version())
  end function

  function cogemm_status_text(stat) result(text)
    integer, intent(in) :: stat
    character(:), allocatable :: text
    text = from_c(c_status_text(stat))
  end function

  function cogemm_last_error() result(text)
    character(:), allocatable :: text
    text = from_c(c_last_error())
  end function

  ! ---- Options ----

  subroutine cogemm_options_create(options, stat)
    type(cogemm_options), intent(out) :: options
    integer, intent(out), optional :: stat
    call finish(c_options_create(options%handle), stat)
  end subroutine

  subroutine cogemm_options_set(options, name, value, stat)
    type(cogemm_options), intent(in) :: options
    character(*), intent(in) :: name, value
    integer, intent(out), optional :: stat
    call finish(c_options_set(options%handle, trim(name)//c_null_char, trim(value)//c_null_char), stat)
  end subroutine

  subroutine cogemm_options_destroy(options, stat)
    type(cogemm_options), intent(in) :: options
    integer, intent(out), optional :: stat
    call finish(c_options_destroy(options%handle), stat)
  end subroutine

  ! ---- Contexts ----

  subroutine create_on_integer(context, comm, options, stat)
    type(cogemm_context), intent(out) :: context
    integer, intent(in) :: comm
    type(cogemm_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    type(cogemm_options) :: chosen
    if (present(options)) chosen = options
    call finish(c_context_create_fortran(comm, chosen%handle, context%handle), stat)
  end subroutine

#ifndef COGEMM_NO_MPI_F08
  subroutine create_on_f08(context, comm, options, stat)
    type(cogemm_context), intent(out) :: context
    type(MPI_Comm), intent(in) :: comm
    type(cogemm_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    call create_on_integer(context, comm%MPI_VAL, options, stat)
  end subroutine
#endif

  subroutine cogemm_context_release(context, stat)
    type(cogemm_context), intent(in) :: context
    integer, intent(out), optional :: stat
    call finish(c_context_release(context%handle), stat)
  end subroutine

  ! Collective.
  subroutine cogemm_context_destroy(context, stat)
    type(cogemm_context), intent(in) :: context
    integer, intent(out), optional :: stat
    call finish(c_context_destroy(context%handle), stat)
  end subroutine

  subroutine cogemm_context_stats(context, stats, stat)
    type(cogemm_context), intent(in) :: context
    type(cogemm_stats), intent(out) :: stats
    integer, intent(out), optional :: stat
    call finish(c_context_stats(context%handle, stats, c_sizeof(stats)), stat)
  end subroutine

  ! ---- Layouts ----

  ! shape, block and grid are [rows, columns]. order is 'R', the default, or 'C'.
  subroutine cogemm_layout_block_cyclic(layout, shape, block, grid, order, stat)
    type(cogemm_layout), intent(out) :: layout
    integer, intent(in) :: shape(2), block(2), grid(2)
    character(*), intent(in), optional :: order
    integer, intent(out), optional :: stat
    integer(c_signed_char) :: letter
    letter = initial('R')
    if (present(order)) letter = initial(order)
    call finish(c_layout_block_cyclic(int(shape(1), i64), int(shape(2), i64), int(block(1), i64), int(block(2), i64), &
                                      grid(1), grid(2), letter, layout%handle), stat)
  end subroutine

  ! ranks(i, j) is the rank in the grid's i-th row and j-th column, as in BLACS_GRIDMAP.
  subroutine cogemm_layout_cyclic(layout, rows, cols, ranks, stat)
    type(cogemm_layout), intent(out) :: layout
    type(cogemm_axis), intent(in) :: rows, cols
    integer, intent(in), optional :: ranks(rows%processes, cols%processes)
    integer, intent(out), optional :: stat
    integer(c_int), allocatable, target :: by_rows(:, :)
    type(c_ptr) :: list
    list = c_null_ptr
    if (present(ranks)) then
      by_rows = transpose(ranks)
      if (size(by_rows) > 0) list = c_loc(by_rows)
    end if
    call finish(c_layout_cyclic(rows, cols, list, layout%handle), stat)
  end subroutine

  ! The descriptor's BLACS context decides. grid and order serve only where it names no grid of this process.
  subroutine cogemm_layout_descriptor(layout, descriptor, grid, order, stat)
    type(cogemm_layout), intent(out) :: layout
    integer, intent(in) :: descriptor(*)
    integer, intent(in), optional :: grid(2)
    character(*), intent(in), optional :: order
    integer, intent(out), optional :: stat
    integer(c_signed_char) :: letter
    letter = initial('R')
    if (present(order)) letter = initial(order)
    if (present(grid)) then
      call finish(c_layout_descriptor(descriptor, grid(1), grid(2), letter, layout%handle), stat)
    else
      call finish(c_layout_blacs(descriptor, layout%handle), stat)
    end if
  end subroutine

  subroutine cogemm_layout_row_slabs(layout, shape, ranks, stat)
    type(cogemm_layout), intent(out) :: layout
    integer, intent(in) :: shape(2), ranks
    integer, intent(out), optional :: stat
    call finish(c_layout_row_slabs(int(shape(1), i64), int(shape(2), i64), ranks, layout%handle), stat)
  end subroutine

  subroutine cogemm_layout_column_slabs(layout, shape, ranks, stat)
    type(cogemm_layout), intent(out) :: layout
    integer, intent(in) :: shape(2), ranks
    integer, intent(out), optional :: stat
    call finish(c_layout_column_slabs(int(shape(1), i64), int(shape(2), i64), ranks, layout%handle), stat)
  end subroutine

  ! Collective. shape is that of this rank's own part.
  subroutine cogemm_context_row_slabs(context, layout, shape, stat)
    type(cogemm_context), intent(in) :: context
    type(cogemm_layout), intent(out) :: layout
    integer, intent(in) :: shape(2)
    integer, intent(out), optional :: stat
    call finish(c_context_row_slabs(context%handle, int(shape(1), i64), int(shape(2), i64), layout%handle), stat)
  end subroutine

  subroutine cogemm_context_column_slabs(context, layout, shape, stat)
    type(cogemm_context), intent(in) :: context
    type(cogemm_layout), intent(out) :: layout
    integer, intent(in) :: shape(2)
    integer, intent(out), optional :: stat
    call finish(c_context_column_slabs(context%handle, int(shape(1), i64), int(shape(2), i64), layout%handle), stat)
  end subroutine

  subroutine cogemm_layout_replicated(layout, shape, ranks, stat)
    type(cogemm_layout), intent(out) :: layout
    integer, intent(in) :: shape(2), ranks
    integer, intent(out), optional :: stat
    call finish(c_layout_replicated(int(shape(1), i64), int(shape(2), i64), ranks, layout%handle), stat)
  end subroutine

  ! Block (i, j) has the rows row_cuts(i) + 1 to row_cuts(i + 1), and columns likewise, and lives on owners(i, j).
  subroutine cogemm_layout_blocks(layout, row_cuts, col_cuts, owners, stat)
    type(cogemm_layout), intent(out) :: layout
    integer, intent(in) :: row_cuts(:), col_cuts(:), owners(:, :)
    integer, intent(out), optional :: stat
    integer(c_int), allocatable :: by_rows(:, :)
    if (any(shape(owners) /= [size(row_cuts), size(col_cuts)] - 1)) then
      call finish(c_internal_refuse('cogemm_layout_blocks'//c_null_char, 'owners'//c_null_char, &
                                   'its shape must be [size(row_cuts) - 1, size(col_cuts) - 1]'//c_null_char), stat)
      return
    end if
    allocate (by_rows, source=transpose(owners))
    call finish(c_layout_blocks(size(owners, 1, i64), int(row_cuts, i64), size(owners, 2, i64), int(col_cuts, i64), &
                                by_rows, layout%handle), stat)
  end subroutine

  subroutine cogemm_layout_native(a, b, c, m, n, k, ranks, stat)
    type(cogemm_layout), intent(out) :: a, b, c
    integer, intent(in) :: m, n, k, ranks
    integer, intent(out), optional :: stat
    call finish(c_layout_native(int(m, i64), int(n, i64), int(k, i64), ranks, a%handle, b%handle, c%handle), stat)
  end subroutine

  subroutine cogemm_context_native_layouts(context, a, b, c, m, n, k, stat)
    type(cogemm_context), intent(in) :: context
    type(cogemm_layout), intent(out) :: a, b, c
    integer, intent(in) :: m, n, k
    integer, intent(out), optional :: stat
    call finish(c_context_native_layouts(context%handle, int(m, i64), int(n, i64), int(k, i64), &
                                         a%handle, b%handle, c%handle), stat)
  end subroutine

  subroutine cogemm_layout_destroy(layout, stat)
    type(cogemm_layout), intent(in) :: layout
    integer, intent(out), optional :: stat
    call finish(c_layout_destroy(layout%handle), stat)
  end subroutine

  subroutine cogemm_layout_shape(layout, shape, stat)
    type(cogemm_layout), intent(in) :: layout
    integer, intent(out) :: shape(2)
    integer, intent(out), optional :: stat
    integer(i64) :: wide(2)
    wide = 0
    call finish(c_layout_shape(layout%handle, wide(1), wide(2)), stat)
    shape = int(wide)
  end subroutine

  subroutine cogemm_local_count(layout, rank, count, stat)
    type(cogemm_layout), intent(in) :: layout
    integer, intent(in) :: rank
    integer, intent(out) :: count
    integer, intent(out), optional :: stat
    integer(i64) :: wide
    wide = 0
    call finish(c_local_count(layout%handle, rank, wide), stat)
    count = int(wide)
  end subroutine

  ! The global rows and columns of a rank's local array, by default its first. Their sizes are that array's shape.
  subroutine cogemm_local_indices(layout, rank, rows, cols, array, stat)
    type(cogemm_layout), intent(in) :: layout
    integer, intent(in) :: rank
    integer, allocatable, intent(out) :: rows(:), cols(:)
    integer, intent(in), optional :: array
    integer, intent(out), optional :: stat
    integer(i64), allocatable :: wide_rows(:), wide_cols(:)
    integer(i64) :: which, height, width
    integer(c_int) :: status
    which = 0
    if (present(array)) which = array - 1_i64
    height = 0
    width = 0
    status = c_local_shape(layout%handle, rank, which, height, width)
    allocate (wide_rows(height), wide_cols(width))
    if (status == COGEMM_SUCCESS) status = c_local_indices(layout%handle, rank, which, wide_rows, wide_cols)
    rows = int(wide_rows) + 1
    cols = int(wide_cols) + 1
    call finish(status, stat)
  end subroutine

  ! ---- Views ----

  include 'cogemm_types.inc'

  ! From the addresses of an array's first element and of its neighbours below and to the right, where it has them.
  type(cogemm_matrix) function view_strided(layout, element_type, bits, extent, corner)
    type(cogemm_layout), intent(in) :: layout
    integer, intent(in) :: element_type, bits
    integer(i64), intent(in) :: extent(2)
    type(c_ptr), intent(in) :: corner(3)
    integer(c_intptr_t) :: address(3)
    integer(i64) :: ld
    address = transfer(corner, address)
    ld = extent(1)
    if (all(extent > 0)) then
      if (extent(2) > 1) ld = (address(3) - address(1))/(bits/8)
      if (extent(2) > 1 .and. mod(address(3) - address(1), int(bits/8, c_intptr_t)) /= 0) ld = -1
      if (extent(1) > 1 .and. address(2) - address(1) /= bits/8) ld = -1
    end if
    view_strided = c_view_checked(layout%handle, corner(1), ld, element_type, ld*(extent(2) - 1) + extent(1))
  end function

  type(cogemm_matrix) function view_address(layout, address, ld)
    type(cogemm_layout), intent(in) :: layout
    type(c_ptr), intent(in) :: address
    integer, intent(in) :: ld
    view_address = c_view(layout%handle, address, int(ld, i64))
  end function

  type(cogemm_matrix) function view_arrays(layout, arrays)
    type(cogemm_layout), intent(in) :: layout
    type(cogemm_array), pointer, contiguous, intent(in) :: arrays(:)
    type(c_ptr) :: first
    first = c_null_ptr
    if (size(arrays) > 0) first = c_loc(arrays)
    view_arrays = c_view_arrays(layout%handle, first, size(arrays, kind=i64))
  end function

  ! matrix(row : row + rows - 1, col : col + cols - 1), in global indices.
  type(cogemm_matrix) function cogemm_sub(matrix, row, col, rows, cols)
    type(cogemm_matrix), intent(in) :: matrix
    integer, intent(in) :: row, col, rows, cols
    cogemm_sub = c_sub(matrix, row - 1_i64, col - 1_i64, int(rows, i64), int(cols, i64))
  end function

  ! ---- Operations ----

  integer(c_int) function gemm_in(workspace, context, element_type, transa, transb, alpha, a, b, beta, c)
    integer(c_int8_t), contiguous, target, intent(inout) :: workspace(:)
    type(cogemm_context), intent(in) :: context
    integer, intent(in) :: element_type
    character(*), intent(in) :: transa, transb
    type(c_ptr), intent(in) :: alpha, beta
    type(cogemm_matrix), intent(in) :: a, b, c
    gemm_in = c_gemm_with_workspace(context%handle, element_type, initial(transa), initial(transb), alpha, a, b, beta, &
                                    c, workspace, size(workspace, kind=c_size_t))
  end function

  subroutine cogemm_workspace_bytes(context, element_type, transa, transb, a, b, c, bytes, stat)
    type(cogemm_context), intent(in) :: context
    integer, intent(in) :: element_type
    character(*), intent(in) :: transa, transb
    type(cogemm_matrix), intent(in) :: a, b, c
    integer(c_size_t), intent(out) :: bytes
    integer, intent(out), optional :: stat
    bytes = 0
    call finish(c_workspace_bytes(context%handle, element_type, initial(transa), initial(transb), a, b, c, bytes), stat)
  end subroutine

  ! Collective.
  subroutine cogemm_redistribute(context, element_type, trans, a, c, stat)
    type(cogemm_context), intent(in) :: context
    integer, intent(in) :: element_type
    character(*), intent(in) :: trans
    type(cogemm_matrix), intent(in) :: a, c
    integer, intent(out), optional :: stat
    call finish(c_redistribute(context%handle, element_type, initial(trans), a, c), stat)
  end subroutine

  include 'cogemm_operations.inc'
  include 'cogemm_between.inc'

end module
