import gristmill as gm
from tests.building import faults
from tests.support import python, start, wait_until


def test_a_killed_build_resumes_with_another_number_of_workers(calls, out, tmp_path):
    script = f"""
import os, sys, time, gristmill as gm
def slow(row):
    print(row["n"], file=open({calls.log!r}, "a"), flush=True)
    time.sleep(0.1 * os.path.exists({str(tmp_path / "slowly")!r}))
    return [row] * (row["n"] % 3)
gm.from_data({{"n": range(500)}}).flat_map(slow).build({str(out)!r}, workers=int(sys.argv[1]))
"""
    (tmp_path / "slowly").touch()
    with start("-c", script, 2) as process:
        wait_until(lambda: len(calls.peek()) >= 70)
        process.kill()
    (tmp_path / "slowly").unlink()
    before = calls.take()
    assert python("-c", script, 3).returncode == 0
    assert len(set(before) & set(calls.take())) <= 2 * 17  # Each worker saves after 1.5 s, which is 15 calls.
    assert [row["n"] for row in gm.open(out)] == [n for n in range(500) for _ in range(n % 3)]


def test_builds_end_exactly_as_undisturbed_ones_whatever_befalls_them():
    assert set(faults.endure(kills=5, seed=0)) == {"SIGKILL", *faults.FAULTS}
