"""hosts.py COMMAND...: tests the pretend hosts, and the benchmark's count of their bytes. It needs root."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

RUN = sys.argv[1:]
TEST_HOSTS = str(Path(__file__).parents[2] / "scripts/test-hosts")


class Hosts(unittest.TestCase):
    def test_ranks_fill_one_host_after_the_other_and_two_runs_share_no_name(self) -> None:
        command = [TEST_HOSTS, "2", "2", "1gbit", "sh", "-c", "echo $OMPI_COMM_WORLD_RANK $(hostname)"]
        runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
        names = [line.split()[1] for run in runs for line in sorted(run.communicate()[0].splitlines())]
        self.assertEqual([names.index(name) for name in names], [0, 0, 2, 2, 4, 4, 6, 6])

    def test_a_bad_rate_is_named(self) -> None:
        done = subprocess.run([TEST_HOSTS, "2", "1", "fast", "true"], capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 2)
        self.assertIn("the rate 'fast'", done.stderr)

    def test_only_the_bytes_from_other_hosts_are_counted(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            case = ["--case", "kind=tran m=1000 block=50 grid=2x2 seconds=0", "--ranks", "4", "--hosts", "2"]
            subprocess.run([*RUN, *case, "--results", f"{folder}/r.json"], stdout=subprocess.DEVNULL, check=True)
            timings = json.loads(Path(folder, "r.json").read_bytes())["tables"][0]["rows"][0]["timings"]
        # A host is a row of the grid, and needs a quarter of the matrix's 8 MB from the other.
        for name in ("cogemm", "ScaLAPACK"):
            self.assertAlmostEqual(timings[name]["host_mb"], 2, delta=0.1)


unittest.main(argv=sys.argv[:1])
