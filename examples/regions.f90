! Two regions of products, with cogemm's memory given back in between. Run it on any number of ranks.
program regions
  use mpi_f08
  use cogemm
  implicit none
  integer, parameter :: n = 400
  type(cogemm_context) :: context
  type(cogemm_layout) :: layout
  type(cogemm_stats) :: stats
  double precision, allocatable, target :: a(:, :), c(:, :)
  integer, allocatable :: rows(:), cols(:)
  integer :: rank, ranks, grid(2), region, step, j

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  grid = 0
  call MPI_Dims_create(ranks, 2, grid)

  call cogemm_context_create(context, MPI_COMM_WORLD)
  call cogemm_layout_block_cyclic(layout, shape=[n, n], block=[32, 32], grid=grid)
  call cogemm_local_indices(layout, rank, rows, cols)
  allocate (a(size(rows), size(cols)), c(size(rows), size(cols)))
  do j = 1, size(cols)
    a(:, j) = rows  ! A(i, j) = i
  end do
  c = 0

  do region = 1, 2
    do step = 1, 3
      call cogemm_gemm(context, 'N', 'T', 1d0, cogemm_view(layout, a), cogemm_view(layout, a), &
                       1d0, cogemm_view(layout, c))
    end do
    call cogemm_release()  ! the memory is the program's again
    call cogemm_context_stats(context, stats)
    if (rank == 0) print '(a, i0, a, i0)', 'bytes held: ', stats%bytes_held, ', at the peak: ', stats%peak_bytes_held
  end do

  call cogemm_finalize()
  call MPI_Finalize()

  if (stats%bytes_held /= 0) error stop 'memory was kept'
  do j = 1, size(cols)
    if (.not. all(abs(c(:, j) - 6d0*n*rows*cols(j)) < 0.5d0)) error stop 'wrong product'
  end do
end program
