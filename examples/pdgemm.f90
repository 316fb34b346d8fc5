! An ordinary ScaLAPACK program: nothing in it names cogemm. Linked against libcogemm_pxgemm, or run
! with it preloaded, its pdgemm is cogemm's. It checks every entry of the product.
program pdgemm_example
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none
  external :: blacs_pinfo, blacs_get, blacs_gridinit, blacs_gridinfo, blacs_gridexit, blacs_exit
  external :: descinit, pdgemm, igsum2d
  integer, external :: numroc, indxl2g

  integer, parameter :: m = 300, n = 200, k = 250, nb = 32
  integer :: rank, ranks, grid, rows, cols, my_row, my_col, i, j, l, wrong(1)
  integer :: desc_a(9), desc_b(9), desc_c(9)
  real(real64), allocatable :: a(:, :), b(:, :), c(:, :)
  real(real64) :: expected

  call blacs_pinfo(rank, ranks)
  rows = int(sqrt(real(ranks)))
  do while (mod(ranks, rows) /= 0)
    rows = rows - 1
  end do
  call blacs_get(-1, 0, grid)
  call blacs_gridinit(grid, 'R', rows, ranks/rows)
  call blacs_gridinfo(grid, rows, cols, my_row, my_col)

  call create(m, k, a, desc_a)
  call create(k, n, b, desc_b)
  call create(m, n, c, desc_c)

  call pdgemm('N', 'N', m, n, k, 2.0_real64, a, 1, 1, desc_a, b, 1, 1, desc_b, &
              -1.0_real64, c, 1, 1, desc_c)

  wrong = 0
  do j = 1, size(c, 2)
    do i = 1, size(c, 1)
      expected = 2*sum([(element(row(i), l)*element(l, col(j)), l=1, k)]) - element(row(i), col(j))
      ! Written so that NaN counts as wrong.
      if (.not. abs(c(i, j) - expected) < 1e-9_real64) wrong = wrong + 1
    end do
  end do
  call igsum2d(grid, 'All', ' ', 1, 1, wrong, 1, -1, -1)
  if (rank == 0) print '(a, i0, a, i0, a, i0, a)', 'pdgemm on ', rows, ' x ', cols, ' ranks: ', wrong, ' wrong entries'

  call blacs_gridexit(grid)
  call blacs_exit(0)
  if (wrong(1) /= 0) error stop 1

contains

  pure real(real64) function element(global_row, global_col)
    integer, intent(in) :: global_row, global_col
    element = mod(3*global_row + 7*global_col + global_row*global_col, 11) - 5
  end function

  integer function row(local)
    integer, intent(in) :: local
    row = indxl2g(local, nb, my_row, 0, rows)
  end function

  integer function col(local)
    integer, intent(in) :: local
    col = indxl2g(local, nb, my_col, 0, cols)
  end function

  subroutine create(height, width, x, desc)
    integer, intent(in) :: height, width
    real(real64), allocatable, intent(out) :: x(:, :)
    integer, intent(out) :: desc(9)
    integer :: p, q, info

    allocate (x(numroc(height, nb, my_row, 0, rows), numroc(width, nb, my_col, 0, cols)))
    call descinit(desc, height, width, nb, nb, 0, 0, grid, max(1, size(x, 1)), info)
    if (info /= 0) error stop 'descinit failed'
    do q = 1, size(x, 2)
      do p = 1, size(x, 1)
        x(p, q) = element(row(p), col(q))
      end do
    end do
  end subroutine

end program
