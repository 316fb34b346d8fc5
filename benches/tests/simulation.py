"""simulation.py FOLDER: tests the simulator in FOLDER on lists whose times can be counted by hand, and on stored ones."""

import sys
import unittest
from dataclasses import replace
from pathlib import Path
from typing import Any

import schedules
from cluster import Cluster
from summa import Summa
from sweep import Sweep

FOLDER, FIXTURES = Path(sys.argv[1]), Path(__file__).parents[2] / "tests/fixtures"
# In the lists below, a G of bytes takes a second on any of these paths, and so does a product of size P.
G, P = 10**9, "1000 1000 1000"
CLUSTER = Cluster(2, 2, 1, 2 * G, G, G, G, 0, gpus_per_node=1, gpu_flops=2 * G, gpu_link_rate=G, gpu_memory_rate=2 * G)


def seconds(text: str, window: int = 99, **changes: Any) -> float:
    """Replays lines that end with semicolons, on ranks 0 and 1 of one node and 2 and 3 of another."""
    lines = [f"{rank} window {window}\n" for rank in range(4)] + [f"{line.strip()}\n" for line in text.split(";")]
    return round(replace(CLUSTER, **changes).replay(lines, text.count(P) * G, FOLDER), 1)


class Executor(unittest.TestCase):
    def test_a_ready_task_overtakes_only_in_a_window_and_from_another_queue(self) -> None:
        lines = f"2 send 0 0 {G} q0; 0 receive 2 0 {G} q0 w1; 0 copy {G} q9 r1; 0 multiply {P} q12"
        self.assertEqual([seconds(lines), seconds(lines, window=0), seconds(lines.replace("q12", "q9"))], [2, 3, 3])

    def test_a_pause_keeps_later_lines_unread(self) -> None:
        lines = f"2 send 0 0 {G} q0; 0 multiply {P} q12; 0 pause DEPTH; 0 receive 2 0 {G} q0"
        self.assertEqual([seconds(lines.replace("DEPTH", depth)) for depth in "01"], [2, 1])

    def test_settling_a_buffer_keeps_later_lines_unread_until_its_tasks_have_ended(self) -> None:
        lines = f"2 send 0 0 {G} q0; 0 receive 2 0 {G} q0 w1; 0 settle BUFFER; 0 multiply {P} q24"
        self.assertEqual([seconds(lines.replace("BUFFER", buffer)) for buffer in "12"], [2, 1])

    def test_a_relay_passes_on_while_it_multiplies(self) -> None:
        relay = f"0 receive 2 0 {G} q3 w1; 0 send 3 0 {G} q0 r1; 0 multiply {P} q12; 0 multiply {P} q12"
        self.assertEqual(seconds(f"2 send 0 0 {G} q0; {relay}; 3 receive 0 0 {G} q0", flops=2.5 * G), 2)

    def test_ranks_share_their_nodes_link_in_each_direction(self) -> None:
        first = f"0 send 2 0 {G} q0; 2 receive 0 0 {G} q0"
        self.assertEqual(seconds(f"{first}; 1 send 3 0 {G} q0; 3 receive 1 0 {G} q0"), 2)
        self.assertEqual(seconds(f"{first}; 3 send 1 0 {G} q0; 1 receive 3 0 {G} q0"), 1)

    def test_a_message_within_a_node_takes_one_core_and_holds_up_a_rank_that_has_heard_of_it(self) -> None:
        send, rest = f"1 send 0 0 {G} q0", f"0 receive 1 0 {G} q0; 0 multiply {P} q12"
        self.assertEqual([seconds(f"{send}; {rest}", threads=count) for count in (1, 10)], [2, 1.1])
        self.assertEqual(seconds(f"{send}; 0 copy {G} q9; {rest}", threads=10), 3)

    def test_workers_on_a_network_get_their_product_before_a_receive_starts(self) -> None:
        lines = f"1 send 0 0 {G} q0; 0 copy {G} q9; 0 receive 1 0 {G} q0; 0 multiply {P} q12"
        self.assertEqual(seconds(lines, threads=10, gpus_per_node=0), 2.1)


class Card(unittest.TestCase):
    def test_ranks_share_a_cards_arithmetic_and_each_way_of_its_link(self) -> None:
        for task in (f"gpu-multiply {P}", f"upload {G}", f"download {G}", f"gpu-copy {G}"):
            lines = f"0 {task} q9; 1 {task} q9"
            self.assertEqual([seconds(lines), seconds(lines, gpus_per_node=2)], [2, 1], task)
        self.assertEqual(seconds(f"0 upload {G} q9; 1 download {G} q9; 0 gpu-half {P} q12; 0 gpu-half {P} q12"), 1)

    def test_staging_takes_the_cores_and_the_link_at_once(self) -> None:
        for way in ("upload", "download"):
            staged = f"0 staged-{way} {G} q9"
            self.assertEqual([seconds(staged, **{rate: G / 2}) for rate in ("copy_rate", "gpu_link_rate")], [2, 2])
            self.assertEqual([seconds(f"0 {verb}{way} {G} q9; 0 copy {G} q10") for verb in ("", "staged-")], [1, 2])

    def test_streams_keep_the_order_of_a_slots_uses(self) -> None:
        for verb in ("upload", "staged-upload"):
            step = f"0 {verb} {G} q9 WSLOT; 0 gpu-multiply {P} q12 RSLOT"
            times = [seconds(f"{step.replace('SLOT', '1')}; {step.replace('SLOT', slot)}") for slot in "12"]
            self.assertEqual(times, [4, 3], verb)

    def test_an_upload_that_waits_for_its_slot_holds_up_only_others_that_are_not_staged(self) -> None:
        lines = f"0 gpu-multiply {P} q12 R1; 0 upload {G} q9 W1; 0 VERB {G} q10 W2"
        self.assertEqual([seconds(lines.replace("VERB", verb)) for verb in ("upload", "staged-upload")], [3, 2])

    def test_a_send_waits_for_its_download(self) -> None:
        lines = f"0 gpu-multiply {P} q12 W1; 0 download {G} q5 R1 w2; 0 send 2 0 {G} q5 r2; 2 receive 0 0 {G} q0"
        self.assertEqual(seconds(lines), 3)


class Lists(unittest.TestCase):
    def test_summa_pays_for_each_panel_and_hides_them_if_it_looks_ahead(self) -> None:
        # Each of two ranks multiplies for 2 s, and receives for 1 s. A GPU also takes in 3 s and gives back 1 s.
        product, half = schedules.Product(1024, 1024, 1024, 16), 8 * 1024 * 512
        rates = {"flops": 1024**3 / 2, "gpu_flops": 1024**3 / 2, "link_rate": half, "gpu_link_rate": half}
        cluster = replace(CLUSTER, ranks_per_node=1, copy_rate=1e15, **rates)
        cases = [(False, 0), (False, 3), (True, 0), (True, 3)]
        times = [cluster.replay(Summa(product, 2, *case).lines(), product.terms(), FOLDER) for case in cases]
        # Without look-ahead the two owners take turns, so the link carries one way at a time.
        for time, expected in zip(times, [4, 2, 7, 4]):
            self.assertAlmostEqual(time, expected, delta=0.05 * expected, msg=times)

    def test_a_sweep_with_free_messages_keeps_all_ranks_busy(self) -> None:
        for solver in (schedules.Solver(routine, 4096, 32) for routine in ("potrf", "trsm")):
            cluster = Cluster(4, 1, 1, solver.terms() / 2, 1e15, 1e15, 1e15, 0)
            time = cluster.replay(Sweep(solver, 4).lines(), solver.terms(), FOLDER, leeway=1e-3)
            self.assertAlmostEqual(time, 1, delta=0.04, msg=solver)

    def test_a_stored_list_of_version_1_is_replayed_in_order(self) -> None:
        # Each rank copies 22,528 bytes and then multiplies.
        cluster = Cluster(4, 1, 1, 2 * 16 * 16 * 64, 22528, G, G, 0)
        self.assertAlmostEqual(cluster.replay(schedules.read(FIXTURES / "actions.txt"), 32 * 32 * 64, FOLDER), 2, 3)

    def test_a_stored_list_of_version_2_is_replayed_with_half_the_arithmetic(self) -> None:
        terms = 1024 * 1024 * 16384
        cluster = Cluster(2, 2, 1, G, 1e12, 1e12, 1e12, 0, 1, terms, 1e12, 1e12)
        self.assertAlmostEqual(cluster.replay(schedules.read(FIXTURES / "actions-2.txt"), terms, FOLDER), 0.5, 2)

    def test_a_bad_list_is_refused_with_its_cause(self) -> None:
        for lines, words in [
            ("0 jump 3 q0", "in '0 jump 3 q0': the action is unknown"),
            ("4 flush", "4 is not below 4"),
            ("0 copy 8", "no queue"),
            ("0 copy many q0", "'many' stands where a number belongs"),
            ("0 copy 8 q0 x1", "'x1' is left over"),
            ("0 send 2 0 8 q0", "from rank 0 has only one end"),
            ("0 send 2 0 8 q0; 2 receive 0 0 9 q0", "disagree on the size"),
            ("0 receive 2 0 8 q0 w1; 0 send 2 0 8 q0 r1; 2 receive 0 0 8 q0 w1; 2 send 0 0 8 q0 r1", "waits for ever"),
            ("0 multiply 2 2 2 q12", "has 8 multiply-adds"),
            ("0 upload 8 q9", "the cluster has none"),
        ]:
            with self.subTest(lines), self.assertRaisesRegex((RuntimeError, ValueError), words):
                seconds(lines, gpus_per_node=0)


unittest.main(argv=sys.argv[:1])
