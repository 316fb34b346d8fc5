! The inverse square root of an overlap matrix, as Loewdin's orthogonalisation needs it, by Newton-Schulz steps.
! Run it on any number of ranks.
module basis
  implicit none
contains
  ! Gaussians on a line, one unit apart.
  double precision function overlap(i, j)
    integer, intent(in) :: i, j
    overlap = exp(-min(0.7d0*(i - j)**2, 50d0))
  end function

  double precision function identity(i, j)
    integer, intent(in) :: i, j
    identity = merge(1, 0, i == j)
  end function
end module

program inverse_root
  use mpi_f08
  use cogemm
  use basis
  implicit none
  integer, parameter :: n = 200
  type(cogemm_context) :: context
  type(cogemm_layout) :: layout
  type(cogemm_matrix) :: s, z, sz, error
  double precision, allocatable, target :: storage(:, :, :)
  double precision :: distance, squares, trace
  integer, allocatable :: rows(:), cols(:)
  integer :: rank, ranks, grid(2), step

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  grid = 0
  call MPI_Dims_create(ranks, 2, grid)
  call cogemm_context_create(context, MPI_COMM_WORLD)
  call cogemm_layout_block_cyclic(layout, shape=[n, n], block=[16, 16], grid=grid)
  call cogemm_local_indices(layout, rank, rows, cols)
  allocate (storage(size(rows), size(cols), 4))
  s = cogemm_view(layout, storage(:, :, 1))
  z = cogemm_view(layout, storage(:, :, 2))
  sz = cogemm_view(layout, storage(:, :, 3))
  error = cogemm_view(layout, storage(:, :, 4))

  call cogemm_fill(context, s, overlap)
  call cogemm_fill(context, z, identity)
  do step = 1, 50
    ! E := I - Z' S Z. Every rank gets the same norm, so all leave the loop together.
    call cogemm_fill(context, error, identity)
    call cogemm_symm(context, 'L', 'U', 1d0, s, z, 0d0, sz)
    call cogemm_gemm(context, 'T', 'N', -1d0, z, sz, 1d0, error)
    call cogemm_norm(context, COGEMM_F64, error, distance)
    if (distance < 1d-12) exit
    ! Z := Z + Z E / 2
    call cogemm_gemm(context, 'N', 'N', 0.5d0, z, error, 0d0, sz)
    call cogemm_add(context, 'N', 1d0, sz, 1d0, z)
  end do

  ! Z Z' is the inverse of S, whose trace the Cholesky factor gives too.
  call cogemm_dot(context, z, z, squares)
  call cogemm_potrf(context, COGEMM_F64, 'U', s)
  call cogemm_potri(context, COGEMM_F64, 'U', s)
  call cogemm_trace(context, s, trace)
  if (rank == 0) print '(i0, a, 2f16.9)', step, ' steps; the trace of the inverse, both ways:', squares, trace

  call cogemm_finalize()
  call MPI_Finalize()
  if (.not. (distance < 1d-12 .and. abs(squares - trace) < 1d-10*trace)) error stop 'no convergence'
end program
