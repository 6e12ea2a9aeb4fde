"""`spindrift compare` runs every combination and seed once, and reports what the runs' own folders say."""
import csv
import json
import signal
import statistics
import sys

import pytest

from harness import ROOT, SPINDRIFT

pytestmark = pytest.mark.patient

SCENARIO = """\
seed = 7

[topology]
kind = "star"
hosts = 4

[workload.burst]
kind = "incast"
from = [1, 2]
to = 0
size = "8KiB"
"""
SIZES = ("--vary", "workload.burst.size=4KiB,8KiB")
ENDLESS = """\
[topology]
kind = "star"

[workload.bulk]
kind = "stream"
from = 0
to = 1
duration = "1000s"
"""


def compare(lab, *flags, scenario=SCENARIO, status=0):
    return lab.run(SPINDRIFT, "compare", lab.write("s.toml", scenario).name, *flags, status=status)


def rows(lab):
    with open(lab.folder / "out/s/compare.csv", newline="") as file:
        return list(csv.DictReader(file))


def summary(lab, row):
    return json.loads((lab.folder / "out/s" / row["folder"] / "summary.json").read_text())


def test_every_combination_and_seed_has_a_folder_and_a_row(lab):
    compare(lab, *SIZES, "--vary", "workload.burst.from=[1,2],[1, 2, 3]", "--seeds", "2")
    assert [(row["workload.burst.size"], row["workload.burst.from"], row["seed"], row["bytes"])
            for row in rows(lab)] == [(f"{size}KiB", senders, seed, str(size * 1024 * count))
                                      for size in (4, 8) for senders, count in (("[1,2]", 2), ("[1, 2, 3]", 3))
                                      for seed in "78"]
    for row in rows(lab):
        assert (row["workload"], row["status"]) == ("burst", "ok")
        assert summary(lab, row)["seed"] == int(row["seed"])
        assert summary(lab, row)["workloads"]["burst"]["fct_us"]["p99"] == float(row["fct_p99_us"])


def test_the_table_has_the_mean_and_range_over_seeds(lab):
    lossy = SCENARIO + '[fault.flaky]\nkind = "loss"\nfrom = "leaf0"\nto = "host0"\nprobability = 0.02\n'
    table = compare(lab, "--set", "workload.burst.size=256KiB", "--vary", "seed=1,5,9", scenario=lossy).stdout
    times = [float(row["completion_us"]) for row in rows(lab)]
    _, line = table.splitlines()
    workload, count, status, mean, spread = line.split()[:5]
    assert (workload, count, status) == ("burst", "3", "ok")
    assert min(times) < max(times)
    assert [float(number) for number in (mean, *spread.strip("()").split("-"))] == pytest.approx(
        [statistics.mean(times), min(times), max(times)], rel=2e-3)


def test_a_second_call_runs_only_what_is_new_or_changed(lab):
    first = compare(lab, *SIZES)
    assert {row["folder"] for row in rows(lab)} == {"size=4KiB,seed=7", "size=8KiB,seed=7"}
    again = compare(lab, *SIZES)
    assert again.stdout == first.stdout and "2 of 2 runs are already" in again.stderr and "[1/" not in again.stderr
    assert "2 of 4 runs are already" in compare(lab, *SIZES, "--seeds", "2").stderr
    (lab.folder / "out/s/size=4KiB,seed=7/summary.json").write_text('{"ok": tr')
    assert "1 of 2 runs are already" in compare(lab, *SIZES).stderr
    assert "0 of 2 runs are already" in compare(lab, *SIZES, "--set", "topology.delay=2us").stderr


def test_a_changed_input_file_runs_again(lab):
    scenario = '[topology]\nkind = "star"\n[workload.trace]\nkind = "flows"\nfile = "flows.csv"\n'
    for size in ("1000", "2000"):
        lab.write("flows.csv", f"src,dst,bytes,start_us\n0,1,{size},0\n")
        compare(lab, scenario=scenario)
        assert [row["bytes"] for row in rows(lab)] == [size]


def test_one_invalid_combination_stops_all_before_they_start(lab):
    process = compare(lab, "--vary", "topology.rate=10Gbps,fast", status=2)
    assert "nothing was run: s.toml with topology.rate=fast" in process.stderr
    assert "a rate such as" in process.stderr
    assert not (lab.folder / "out").exists()


@pytest.mark.parametrize("flags, message", [
    (["--vary", "seed"], "expected KEY=A,B,C"),
    (["--vary", "a=1,,2"], "a value is empty"),
    (["--vary", "a=1,1"], "1 is there twice"),
    (["--vary", "a=[1,2"], "has no partner"),
    (["--vary", "a=1", "--vary", "a=2"], "given twice"),
    (["--vary", "a=1", "2"], "separated by commas"),
    (["--vary", "a=1,2", "--seeds", "60000"], "more than 100000 runs"),
    (["--jobs", "0"], "from 1 to 1024"),
    (["--seed", "3"], "did you mean --seeds?"),
])
def test_bad_usage_is_explained(lab, flags, message):
    assert message in compare(lab, *flags, status=2).stderr


def test_a_failed_run_is_shown_and_not_averaged(lab):
    cut = SCENARIO + '[fault.cut]\nkind = "down"\nfrom = "leaf0"\nto = "host3"\n'
    process = compare(lab, "--vary", "fault.cut.to=host3,host1", scenario=cut, status=1)
    assert [row["status"] for row in rows(lab)] == ["ok", "failed"]
    assert process.stdout.splitlines()[2].split() == ["host1", "burst", "1", "failed", "-", "-", "-", "-"]


def test_printed_commands_run_anywhere_and_keep_text_as_text(lab):
    names = ["=it's $HOME; a.txt", "=it's $HOME: a.txt", "long" * 60]
    for name in names:
        lab.write(name, "5 1 4\n4\n" + "".join(f"{host} 4 10Gbps 1us 0\n" for host in range(4)))
    scenario = SCENARIO.replace('"star"\nhosts = 4', '"file"')
    flags = ("--vary", "topology.file=" + ",".join(names))
    commands = compare(lab, *flags, "--print-commands", scenario=scenario).stdout.splitlines()
    assert len(commands) == 3 and not (lab.folder / "out").exists()

    for command in commands[:2]:
        lab.run("env", "-C", "/", "sh", "-c", command)
    compare(lab, *flags, "--collect", scenario=scenario, status=1)
    assert [(row["topology.file"], row["status"]) for row in rows(lab)] == [
        ("'" + names[0], "ok"), ("'" + names[1], "ok"), (names[2], "missing")]

    assert compare(lab, *flags, "--print-commands", scenario=scenario).stdout.splitlines() == commands[2:]
    lab.run("sh", "-c", commands[2])
    compare(lab, *flags, "--collect", scenario=scenario)
    assert all(len(row["folder"]) < 200 for row in rows(lab))


def test_collecting_the_runs_of_another_build_keeps_their_table(lab):
    compare(lab, "--seeds", "2")
    before = rows(lab)
    for timing in lab.folder.glob("out/*/*/timing.json"):
        timing.write_text('{"fingerprint": "ad2c3d05afa18531"}')

    assert "stay as they are" in compare(lab, "--seeds", "2", "--collect", status=1).stderr
    assert rows(lab) == before and before[0]["status"] == "ok"


def test_an_interrupt_ends_the_runs_and_leaves_them_unfinished(lab):
    process = lab.start(SPINDRIFT, "compare", lab.write("s.toml", ENDLESS), "--seeds", "3", "--jobs", "2")
    process.wait_until(lambda: len(list(lab.folder.glob("out/s/*/run.log"))) == 2, "two runs")
    assert process.stop(signal.SIGINT) == 1
    statuses = [row["status"] for row in rows(lab)]
    assert set(statuses[:2]) <= {"partial", "crashed"} and statuses[2] == "missing"
    assert len(compare(lab, "--seeds", "3", "--print-commands", scenario=ENDLESS).stdout.splitlines()) == 3


def test_the_example_loads_a_comparison_into_pandas_and_plots_it(lab):
    compare(lab, *SIZES, "--seeds", "2")
    printed = lab.run("env", f"MPLCONFIGDIR={lab.folder}", "MPLBACKEND=agg", sys.executable,
                      ROOT / "examples/plot_comparison.py", "out/s", "completion_us").stdout
    assert {row["setting"]: float(row["mean"]) for row in csv.DictReader(printed.splitlines())} == pytest.approx({
        f"{size}, burst": statistics.mean(float(row["completion_us"]) for row in rows(lab)
                                          if row["workload.burst.size"] == size) for size in ("4KiB", "8KiB")})
    words = lab.run("pdftotext", "out/s/comparison.pdf", "-").stdout
    assert words.count("8KiB, burst") == 2 and "completion_us" in words
