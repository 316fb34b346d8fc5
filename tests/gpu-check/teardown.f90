! cogemm_release and cogemm_finalize give the GPU's memory back, by the driver's own count of free bytes.
! That count covers the whole card, so it is read while all ranks stand still, and nothing else may use the card.
program teardown
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use mpi_f08
  use cogemm
  implicit none
  interface
    integer(c_int) function cuInit(flags) bind(C, name='cuInit')
      import
      integer(c_int), value :: flags
    end function
    integer(c_int) function cuDevicePrimaryCtxRetain(gpu, device) bind(C, name='cuDevicePrimaryCtxRetain')
      import
      type(c_ptr), intent(out) :: gpu
      integer(c_int), value :: device
    end function
    integer(c_int) function cuDevicePrimaryCtxRelease(device) bind(C, name='cuDevicePrimaryCtxRelease_v2')
      import
      integer(c_int), value :: device
    end function
    integer(c_int) function cuCtxSetCurrent(gpu) bind(C, name='cuCtxSetCurrent')
      import
      type(c_ptr), value :: gpu
    end function
    integer(c_int) function cuMemGetInfo(free, total) bind(C, name='cuMemGetInfo_v2')
      import
      integer(c_size_t), intent(out) :: free, total
    end function
  end interface
  integer, parameter :: side = 2048, depth = 16
  ! The driver rounds allocations, and keeps pages for itself. This much is allowed for each rank.
  integer(c_size_t), parameter :: slack = 4*2**20
  character(*), parameter :: endings(3) = [character(15) :: 'cogemm_release', 'cogemm_release', 'cogemm_finalize']
  type(cogemm_context) :: context
  type(cogemm_layout) :: left, right, whole
  type(cogemm_stats) :: stats
  type(c_ptr) :: gpu
  double precision, allocatable, target :: a(:, :), b(:, :), c(:, :)
  integer(c_size_t) :: first, during, after
  integer :: rank, ranks, region, turn

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call demand(cuInit(0) == 0, 'CUDA does not start')
  call demand(cuDevicePrimaryCtxRetain(gpu, 0) == 0, 'there is no CUDA context')
  call demand(cuCtxSetCurrent(gpu) == 0, 'the CUDA context cannot be made current')

  call cogemm_context_create(context, MPI_COMM_WORLD)
  call cogemm_layout_replicated(left, [side, depth], ranks)
  call cogemm_layout_column_slabs(right, [depth, side*ranks], ranks)
  call cogemm_layout_column_slabs(whole, [side, side*ranks], ranks)
  allocate (a(side, depth), b(depth, side), source=1d0)
  allocate (c(side, side), source=0d0)

  first = 0
  do region = 1, size(endings)
    call cogemm_gemm(context, 'N', 'N', 1d0, cogemm_view(left, a), cogemm_view(right, b), 1d0, cogemm_view(whole, c))
    call demand(all(abs(c - region*depth) < 0.5d0), 'the product is wrong')
    call cogemm_context_stats(context, stats)
    call demand(stats%gpu_bytes_held > 0, 'the GPU was not used')
    ! Ranks release in turn, so that what one frees cannot cover for another. They finalize together.
    do turn = 0, merge(ranks - 1, 0, region < size(endings))
      during = free_bytes()
      if (region < size(endings) .and. turn == rank) call cogemm_release()
      if (region == size(endings)) call cogemm_finalize()
      after = free_bytes()
      if (turn /= rank) cycle
      print '(a,i0,3a,2(i0,a))', 'rank ', rank, ': ', trim(endings(region)), ' freed ', after - during, &
        ' bytes of the card, where its tiles took ', stats%gpu_bytes_held
      call demand(after - during >= stats%gpu_bytes_held - min(slack, stats%gpu_bytes_held/2), &
                  trim(endings(region))//' freed less than the tiles took')
    end do
    ! The first region also loads cuBLAS's kernels, which stay with the program's CUDA context.
    if (region == 1) first = after
    call demand(after >= first - slack*ranks, trim(endings(region))//' left less free than the first release did')
  end do
  call demand(cuDevicePrimaryCtxRelease(0) == 0, 'the CUDA context was taken from the program')
  call MPI_Finalize()

contains

  subroutine demand(condition, fault)
    logical, intent(in) :: condition
    character(*), intent(in) :: fault
    if (condition) return
    write (error_unit, '(a,i0,2a)') 'FAILED on rank ', rank, ': ', fault
    call MPI_Abort(MPI_COMM_WORLD, 1)
  end subroutine

  integer(c_size_t) function free_bytes() result(free)
    integer(c_size_t) :: total
    call MPI_Barrier(MPI_COMM_WORLD)
    call demand(cuMemGetInfo(free, total) == 0, 'the driver does not tell its free memory')
    call MPI_Barrier(MPI_COMM_WORLD)
  end function
end program
