"""check.py FAULTY_LIBRARY COMMAND...: tests the benchmark's checks, tables and picture. It judges no speed."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

FAULTY, RUN = sys.argv[1], sys.argv[2:]
PLOT = Path(__file__).parent.parent / "plot.py"
PUBLISH = PLOT.with_name("publish.py")
FIXTURES = Path(__file__).parents[2] / "tests/fixtures"
RELEASED = FIXTURES / "results.json"


def race(fault: str, cases: list[str], *more: str) -> list[list[str]]:
    """For each case, the cells of cogemm, ScaLAPACK and the faulty peer, with "time" for any figure.

    ScaLAPACK with wide panels is checked by the exit status.
    """
    command = [*RUN, "--peer", f"faulty={FAULTY}", "--set", "rounds=1 seconds=0 block=8", *more]
    command += [f"--case={case}" for case in cases]
    done = subprocess.run(command, env=os.environ | {"FAULT": fault}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if line.startswith("| ")]
    columns = [rows[0].index(name) for name in ("cogemm", "ScaLAPACK", "faulty")]
    assert "ScaLAPACK-256" in rows[0], done.stdout
    return [[re.sub(r"^\d.*?(?= \(wrong|$)", "time", row[i]) for i in columns] for row in rows[2:]]


class Benchmark(unittest.TestCase):
    def test_one_wrong_entry_is_found_in_every_kind_of_task(self) -> None:
        cases = [f"kind={kind} m=40 grid=1x2" for kind in ("gemm", "lu", "inverse", "tran")]
        self.assertEqual(race("off-by-one", cases), [["time", "time", "wrong"]] * 4)

    def test_one_wrong_entry_is_found_in_every_family_of_routines(self) -> None:
        kinds = ["hemm side=R n=27", "syrk op=T k=9 beta=1", "her2k uplo=L k=50", "trmm op=T n=9", "trsm side=R n=27"]
        kinds += ["potrf", "potri type=z uplo=L", "trtri", "lauum", "hegst uplo=L", "gemm op=TN k=70 gram=1"]
        cases = [f"kind={kind} m=40 grid=1x2" for kind in kinds]
        self.assertEqual(race("off-by-one", cases), [["time", "time", "wrong"]] * len(cases))

    def test_a_large_residual_is_given_and_marked(self) -> None:
        cases = [f"kind={kind} m=60 condition=1e12 grid=2x1" for kind in ("trsm side=R", "potrf uplo=L")]
        self.assertEqual(race("off-by-one", cases), [["time", "time", "time (wrong)"]] * 2)

    def test_publishing_replaces_the_tables_that_were_run_and_nothing_else(self) -> None:
        rest = "between\n<!-- bench other -->\nkept\n<!-- end -->\n"
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.md")
            page.write_text(f"before\n<!-- bench own -->\nstale\n<!-- end -->\n{rest}", encoding="utf-8")
            subprocess.run([sys.executable, PUBLISH, RELEASED, page], capture_output=True, check=True)
            text = page.read_text(encoding="utf-8")
        self.assertRegex(text, r"^before\n<!-- bench own -->\nRanks: 2")
        self.assertIn("| m=40 grid=1x2 | 5.24 µs (0.71×) | 3.73 µs |", text)
        self.assertTrue(text.endswith(f"<!-- end -->\n{rest}") and "stale" not in text, text)

    def test_nan_is_wrong_and_a_missing_routine_is_left_out_and_both_are_drawn(self) -> None:
        cases = [
            "m=30 k=9 op=TN grid=2x1",
            "m=20 type=z op=CT beta=1 fresh=1 grid=2x1",
            "kind=gemr2d m=30 grid=1x2 cgrid=2x1",
        ]
        with tempfile.TemporaryDirectory() as folder:
            found = race("nan", cases, "--results", f"{folder}/results.json")
            subprocess.run([sys.executable, PLOT, f"{folder}/results.json", f"{folder}/results.svg"], check=True)
            words = list(ElementTree.parse(f"{folder}/results.svg").getroot().itertext())
        self.assertEqual(found, [["time", "time", "wrong"], ["time", "time", "–"], ["time", "time", "–"]])
        self.assertLessEqual({*cases, "cogemm", "wrong"}, set(words))

    def test_a_peer_that_crashes_does_not_cost_the_others_their_figures(self) -> None:
        self.assertEqual(race("crash", ["m=40 grid=1x2"]), [["time", "time", "failed"]])

    def test_released_results_files_are_drawn_and_survive_loading_and_saving(self) -> None:
        labels = {
            RELEASED: {"m=40 grid=1x2", "kind=tran m=30 grid=2x1"},
            FIXTURES / "results-2.json": {"m=400 grid=1x2", "kind=trsm m=60 condition=1e8 grid=2x1"},
        }
        again = "import sys, results; p = results.Path(sys.argv[1]); results.save(p, results.load(p))"
        for released, cases in labels.items():
            with self.subTest(released.name), tempfile.TemporaryDirectory() as folder:
                results = Path(shutil.copy(released, folder))
                subprocess.run([sys.executable, PLOT, results, f"{folder}/results.svg"], check=True)
                self.assertLessEqual(cases, set(ElementTree.parse(f"{folder}/results.svg").getroot().itertext()))
                subprocess.run([sys.executable, "-c", again, results], cwd=PLOT.parent, check=True)
                self.assertEqual(*(json.loads(file.read_bytes())["tables"] for file in (results, released)))

    def test_stored_lists_of_actions_are_read_whole(self) -> None:
        read = runpy.run_path(str(PLOT.with_name("sim") / "schedules.py"))["read"]
        first, second = (list(read(FIXTURES / name)) for name in ("actions.txt", "actions-2.txt"))
        verbs = {"copy": 24, "multiply": 4, "receive": 16, "send": 16, "fence": 16}
        self.assertEqual(Counter(line.split()[1] for line in first), verbs)
        self.assertEqual(first[0], "0 receive 1 0 4000 q0 r0\n")
        self.assertEqual((len(second), second[1]), (356, "0 receive 1 0 524288 q3 p8 p9\n"))

    def test_slow_motion_holds_every_library_to_the_slow_rate_and_keeps_its_results_right(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            case = ["--slow-motion", "--case", "m=300 block=30 grid=1x2 rounds=1 seconds=0"]
            subprocess.run([*RUN, *case, "--results", f"{folder}/r.json"], stdout=subprocess.DEVNULL, check=True)
            timings = json.loads(Path(folder, "r.json").read_bytes())["tables"][0]["rows"][0]["timings"]
        self.assertEqual(list(timings), ["limit", "cogemm", "ScaLAPACK", "ScaLAPACK-256"])
        for name, timing in timings.items():
            self.assertEqual(timing["status"], "ok", name)
            # A sleep never ends early, so a busy machine cannot fail this.
            self.assertGreater(timing["seconds"], 300**3 / 0.6e9, name)

    def test_slow_motion_refuses_a_product_that_it_has_no_price_for(self) -> None:
        command = [*RUN, "--slow-motion", "--case", "m=40 type=s grid=1x2 rounds=1 seconds=0"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 1)
        self.assertIn("never called dgemm", done.stderr)


unittest.main(argv=sys.argv[:1])
