! cogemm_release gives every byte of GPU and pinned memory back, as the stand-in counts them.
! The last product's memory is forgotten, which must be harmless.
program release
  use, intrinsic :: iso_c_binding
  use mpi_f08
  use cogemm
  implicit none
  interface
    real(c_double) function counted(name) bind(C, name='cuda_stand_in_count')
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
  end interface
  integer, parameter :: n = 200
  type(cogemm_context) :: context
  type(cogemm_layout) :: layout
  double precision, allocatable, target :: a(:, :), c(:, :)
  integer, allocatable :: rows(:), cols(:)
  integer :: rank, ranks, region

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call cogemm_context_create(context, MPI_COMM_WORLD)
  call cogemm_layout_block_cyclic(layout, shape=[n, n], block=[16, 16], grid=[ranks, 1])
  call cogemm_local_indices(layout, rank, rows, cols)
  allocate (a(size(rows), size(cols)), source=1d0)
  allocate (c(size(rows), size(cols)), source=0d0)

  do region = 1, 3
    call cogemm_release()
    if (counted('device_bytes'//c_null_char) + counted('pinned_bytes'//c_null_char) > 0) error stop 'memory was kept'
    if (counted('contexts'//c_null_char) > 0) error stop 'the CUDA context was kept'
    call cogemm_gemm(context, 'N', 'N', 1d0, cogemm_view(layout, a), cogemm_view(layout, a), &
                     1d0, cogemm_view(layout, c))
    if (counted('device_bytes'//c_null_char) < 1) error stop 'the GPU was not used'
    if (.not. all(abs(c - region*n) < 0.5d0)) error stop 'wrong product'
  end do
  call MPI_Finalize()
end program
