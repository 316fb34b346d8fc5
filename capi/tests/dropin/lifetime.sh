#!/bin/bash
# The drop-in's state is made and ended in every order.
# shellcheck source=capi/tests/dropin/common.bash
. "$(dirname "$0")/common.bash"

# The last scenario takes seconds on a quiet machine, and minutes where ranks must wait for a core.
export LAUNCH_SECONDS=400
while read -r ranks scenario; do
    promise "${scenario//_/ }"
    succeeds launch "$ranks" "$programs/lifetime" "$scenario"
done <<'SCENARIOS'
2 finalize_may_come_first_twice_and_before_a_product
2 mpi_finalize_ends_what_is_left
2 the_libraries_share_one_state
3 overlapping_grids_end_in_any_order
3 a_reused_handle_finds_no_stale_state
3 release_is_local
2 release_gives_memory_back_to_the_system
2 idle_grids_do_not_each_keep_a_pool
2 a_small_call_on_another_grid_takes_no_pool_away
2 ten_thousand_grids_leak_nothing
SCENARIOS

promise 'the summary says, once, that the drop-in was never called'
succeeds launch 2 COGEMM_SUMMARY=1 "$programs/lifetime" no_product_is_made
[ "$(grep -c 'loaded and never called' output)" = 1 ] || fail 'not exactly one notice'

promise 'there is no such notice unasked, after a call, or from a shell'
succeeds launch 2 "$programs/lifetime" no_product_is_made
never_prints 'never called'
succeeds launch 2 COGEMM_SUMMARY=1 "$programs/pdgemm"
never_prints 'never called'
succeeds env COGEMM_SUMMARY=1 LD_BIND_NOW=1 LD_PRELOAD="$BUILD/lib/libcogemm_pxgemm.so" ls
never_prints 'cogemm|preload'
