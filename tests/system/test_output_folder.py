"""An output folder holds the whole result of one run, and no run costs the user a file."""
import itertools
import json
import os
import shutil
import signal

import pytest

from harness import ROOT, SPINDRIFT, SWITCH
from harness.control import ctl
from harness.daemon import as_toml
from harness.scenario import star, table, workload
from harness.topology import tor
from system.test_faults_and_replay import GOOD, VIRTUAL

SHORT = star(2) | workload("stream", from_=0, to=1, count=2)
CAPTURE = table("capture.x", from_="host0")
ENDLESS = ("--set", "workload.w.count=1000000000", "--set", "workload.w.size=64")
RESULTS = {"config.toml", "flows.csv", "report.html", "series.csv", "shares.csv", "summary.json", "timing.json"}
FLOWS = "src,dst,bytes,start_us,note\n0,1,5000,0,mine\n1,0,7000,3,mine\n"
IDLE_SWITCH = tor(0, 4, "net_null0,no-rx=1")
# Written by version 0.1.0. Its report.html is cut off before the chart library.
RELEASED = ROOT / "tests/system/data/result-0.1.0"


def command(lab, *flags, verb="run", scenario=SHORT):
    return SPINDRIFT, verb, lab.write("s.toml", as_toml(scenario)), *flags


def spindrift(lab, *flags, status=0, **how):
    return lab.run(*command(lab, *flags, **how), status=status)


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def set_aside(folder):
    return {name: content for name, content in files(folder).items() if name.endswith(".changed")}


def start_endless(lab):
    process = lab.start(*command(lab, *ENDLESS, scenario=SHORT | CAPTURE))
    draft = lab.folder / "out/s/.spindrift/drafts/x.pcap"
    process.wait_until(lambda: draft.exists() and draft.stat().st_size > 0, "frames in the capture")
    return process


@pytest.fixture
def out(lab):
    (lab.folder / "out/s").mkdir(parents=True)
    return lab.folder / "out/s"


def test_an_input_is_not_replaced_by_a_result(lab):
    lab.write("flows.csv", FLOWS)
    refusal = spindrift(lab, "--out", ".", scenario=star(2) | workload("flows", file="flows.csv"), status=2)
    assert "flows.csv would be replaced, but it is an input" in refusal.stderr
    assert (lab.folder / "flows.csv").read_text() == FLOWS
    assert not (lab.folder / ".spindrift").exists()


@pytest.mark.parametrize("verb, name", [*(("run", name) for name in sorted(RESULTS | {"x.pcap", ".spindrift"})),
                                        ("compare", "compare.csv"), ("compare", "report.html")])
def test_a_file_with_a_results_name_stops_the_run(lab, out, verb, name):
    (out / name).write_text("mine")
    assert name in spindrift(lab, verb=verb, scenario=SHORT | CAPTURE, status=2).stderr
    assert files(out) == {name: b"mine"}


@pytest.mark.parametrize("target", ["mine", "absent"])
def test_a_link_is_neither_followed_nor_replaced(lab, out, target):
    lab.write("mine", "mine")
    (out / "x.pcap").symlink_to(lab.folder / target)
    spindrift(lab, scenario=SHORT | CAPTURE, status=2)
    assert (out / "x.pcap").is_symlink()
    assert (lab.folder / "mine").read_text() == "mine" and not (lab.folder / "absent").exists()


def test_a_later_run_removes_the_earlier_result_and_nothing_else(lab, out):
    spindrift(lab, scenario=SHORT | CAPTURE | table("capture.edited", from_="host1"))
    mine = {"notes.txt": b"mine", "copy.pcap": (out / "x.pcap").read_bytes(), "edited.pcap": GOOD}
    for name, content in mine.items():
        (out / name).write_bytes(content)
    spindrift(lab)
    assert {name: content for name, content in files(out).items() if name not in RESULTS} == mine


def test_an_edited_result_is_the_users(lab, out):
    spindrift(lab)
    config = out / "config.toml"
    lab.run(SPINDRIFT, "run", config)
    config.write_text(config.read_text().replace("seed = 1", "seed = 2"))
    before = files(out)
    assert "config.toml would be replaced" in spindrift(lab, status=2).stderr
    assert files(out) == before


def test_a_result_that_is_an_input_stays(lab, out):
    spindrift(lab, scenario=SHORT | CAPTURE)
    before = files(out)
    replay = lab.write("replay.toml", as_toml({"port.a.replay": "out/s/x.pcap"}))
    lab.run(SWITCH, "--config", replay, *VIRTUAL, "--out", out)
    assert set(files(out)) == {"config.toml", "summary.json", "x.pcap"} and files(out)["x.pcap"] == before["x.pcap"]

    spindrift(lab)
    again = star(2) | workload("flows", file="out/s/flows.csv")
    before = files(out)
    spindrift(lab, scenario=again, status=2)
    spindrift(lab, verb="compare", scenario=again)
    assert files(out)["flows.csv"] == before["flows.csv"]


def test_a_second_run_is_refused_and_a_killed_one_leaves_the_earlier_result(lab, out):
    spindrift(lab, scenario=SHORT | CAPTURE)
    before = files(out)
    first = start_endless(lab)
    for verb in ("run", "compare"):
        assert "in use by another run" in spindrift(lab, verb=verb, status=2).stderr
    assert lab.switch("tor0", IDLE_SWITCH, "--out", out).wait() == 2
    first.kill()
    assert files(out) == before

    spindrift(lab)
    assert set(files(out)) == RESULTS and not list(out.rglob("*.pcap"))


@pytest.mark.parametrize("call", ["unlink", "rename"])
def test_a_kill_while_results_change_places_mixes_no_runs(lab, out, call):
    def result(seed):
        spindrift(lab, "--set", f"workload.w.count={seed}", scenario=SHORT | CAPTURE)
        return {name: content for name, content in files(out).items() if name != "timing.json"}

    later = result(3)
    for nth in itertools.count(1):
        earlier = result(2)
        status = lab.start("strace", "-o", "/dev/null", "-e", f"inject=/^{call}:signal=KILL:when={nth}",
                           *command(lab, "--set", "workload.w.count=3", scenario=SHORT | CAPTURE)).wait()
        left = {name: content for name, content in files(out).items() if name != "timing.json"}
        assert left.items() <= earlier.items() or left.items() <= later.items()
        assert "summary.json" not in left or left in (earlier, later)
        if status == 0:
            break
    assert nth > len(RESULTS)


def test_a_file_that_appears_during_the_run_stays(lab, out):
    process = start_endless(lab)
    (out / "flows.csv").write_text("mine")
    assert process.stop(signal.SIGINT) == 1
    assert files(out) == {"flows.csv": b"mine"}
    assert "results are in out/s/.spindrift/drafts" in process.stderr
    assert json.loads((out / ".spindrift/drafts/summary.json").read_text())["partial"]


def test_run_and_compare_take_turns_in_one_folder(lab, out):
    spindrift(lab, scenario=SHORT | CAPTURE)
    spindrift(lab, verb="compare")
    assert set(files(out)) == {"compare.csv", "report.html"}
    spindrift(lab)
    assert set(files(out)) == RESULTS
    assert "1 of 1 runs are already" in spindrift(lab, "--collect", verb="compare").stderr


def test_compare_keeps_the_users_files_in_a_runs_folder(lab, out):
    (out / "seed=1").mkdir()
    (out / "seed=1/run.log").write_text("mine")
    (out / "seed=1/x.pcap").write_bytes(GOOD)  # with the log, what a killed run of 0.1.0 leaves
    spindrift(lab, "--seeds", "2", verb="compare", scenario=SHORT | CAPTURE)
    assert set_aside(out / "seed=1") == {"run.log.changed": b"mine", "x.pcap.changed": GOOD}

    log = b"my notes\n" + files(out / "seed=2")["run.log"]
    assert b"results are in" in log
    (out / "seed=2/run.log").write_bytes(log)
    (out / "seed=2/flows.csv").write_text("mine")
    for count in (3, 4):
        spindrift(lab, "--set", "seed=2", "--set", f"workload.w.count={count}", verb="compare")
        assert set_aside(out / "seed=2") == {"run.log.changed": log, "flows.csv.changed": b"mine"}


def test_a_printed_command_mends_a_damaged_result(lab, out):
    spindrift(lab, verb="compare")
    (out / "seed=1/summary.json").write_text("{")
    lab.run("sh", "-c", spindrift(lab, "--print-commands", verb="compare").stdout)
    assert set_aside(out / "seed=1") == {"summary.json.changed": b"{"}
    assert "1 of 1 runs are already" in spindrift(lab, "--collect", verb="compare").stderr


@pytest.mark.parametrize("flags", [(), ("--make-way",)])
def test_the_scenario_is_an_input(lab, out, flags):
    spindrift(lab)
    before = files(out)
    refusal = lab.run(SPINDRIFT, "run", out / "config.toml", "--set", "workload.w.count=9", *flags, status=2)
    assert "config.toml would be replaced, but it is an input" in refusal.stderr and files(out) == before


def test_a_daemons_config_is_an_input(lab, out):
    (lab.folder / "in.pcap").write_bytes(GOOD)
    replay = lab.write("replay.toml", as_toml({"port.a.replay": "in.pcap"}))
    for config in (replay, out / "config.toml"):
        lab.run(SWITCH, "--config", config, *VIRTUAL, "--out", out)
    before = files(out)
    lab.run(SWITCH, "--config", out / "config.toml", *VIRTUAL, "--out", out, "--set", "seed=9", status=2)
    assert files(out) == before


def test_a_result_that_was_an_input_is_still_ours(lab, out):
    spindrift(lab)
    lab.run(SPINDRIFT, "compare", out / "config.toml", "--out", out)
    spindrift(lab)
    assert set(files(out)) == RESULTS


@pytest.mark.parametrize("flags", [(), ("--set", "workload.w.count=20")], ids=["report", "capture"])
def test_a_file_that_does_not_fit_leaves_the_earlier_result(lab, out, flags):
    spindrift(lab, scenario=SHORT | CAPTURE)
    before = files(out)
    limit = 1_000_000 if flags else 200_000
    failed = lab.run("prlimit", f"--fsize={limit}", *command(lab, *flags, scenario=SHORT | CAPTURE), status=1)
    assert "File too large" in failed.stderr and "verified" in failed.stdout
    assert files(out) == before and not (out / ".spindrift/drafts").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small disk, which needs root")
@pytest.mark.parametrize("size", ["8k", "16k", "100k", "600k"])
def test_compare_names_a_full_disk(lab, out, size):
    process = lab.start("unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size={size} none out && exec "$@"', "sh",
                        *command(lab, "--seeds", "3", verb="compare", scenario=SHORT | CAPTURE))
    assert process.wait() == 1
    crashes = [line for line in process.stderr.splitlines() if ": crashed" in line]
    assert crashes and all("No space left on device" in line for line in crashes)


@pytest.mark.parametrize("has_list", [False, True])
def test_a_result_of_the_release_is_ours(lab, out, has_list):
    if has_list:
        spindrift(lab)
    shutil.copytree(RELEASED, out, dirs_exist_ok=True, copy_function=shutil.copy)
    (out / "mine.pcap").write_bytes(GOOD)
    spindrift(lab)
    assert set(files(out)) == RESULTS | {"mine.pcap"}


@pytest.mark.parametrize("name, old, new", [("config.toml", "[log]", "# my notes\n[log]"),
                                            ("config.toml", "seed = 1", "seed = 1  # mine"),
                                            ("flows.csv", ",ok", ",ok,mine"), ("flows.csv", ",100,", ",200,"),
                                            ("flows.csv", "0,4.04544", "0,5"),
                                            ("flows.csv", "w,0,1,100,0.00000,4.04544,4.04544,ok\n", "")])
def test_an_edit_in_a_copied_result_of_the_release_stays(lab, out, name, old, new):
    shutil.copytree(RELEASED, out, dirs_exist_ok=True, copy_function=shutil.copy)
    (out / name).write_text((out / name).read_text().replace(old, new))
    before = files(out)
    assert name in spindrift(lab, status=2).stderr and files(out) == before


@pytest.mark.parametrize("name, is_late", [("flows.csv", False), ("config.toml", True)])
def test_the_users_file_in_a_result_of_the_release_is_not(lab, out, name, is_late):
    shutil.copytree(RELEASED, out, dirs_exist_ok=True, copy_function=shutil.copy)
    if is_late:
        os.utime(out / name, (0, (out / name).stat().st_mtime + 60))
    else:
        (out / name).write_text(FLOWS)
    assert name in spindrift(lab, status=2).stderr


@pytest.mark.parametrize("port, flags", [({"replay": "in.pcap", "record": "sent.pcap"}, VIRTUAL),
                                         ({"device": "net_pcap0,tx_pcap=sent.pcap"}, ("--duration", "10ms"))],
                         ids=["record", "tx_pcap"])
def test_a_ports_file_replaces_only_its_own_earlier_one(lab, port, flags):
    def switch():
        return lab.switch("tor0", table("port.a", **port), *flags).wait()

    sent = lab.folder / "sent.pcap"
    for file in (lab.folder / "in.pcap", sent):
        file.write_bytes(GOOD)
    assert switch() == 2 and sent.read_bytes() == GOOD
    sent.write_bytes(b"")
    assert [switch(), switch()] == [0, 0]
    shutil.rmtree(lab.folder / "out/tor0/.spindrift")
    assert lab.run(SWITCH, "--config", "tor0.toml", *flags) and sent.read_bytes() not in (b"", GOOD)
    sent.write_bytes(GOOD)
    assert switch() == 2 and sent.read_bytes() == GOOD


def test_a_live_capture_waits_for_the_end_unless_someone_asks_for_one(lab):
    def start():
        config = lab.write("tor0.toml", as_toml(IDLE_SWITCH | {"capture.x.port": "host0"}))
        process = lab.start(SWITCH, "--config", config)
        process.wait_for_output("polling")
        return process

    out = lab.folder / "out/tor0"
    switch = start()
    assert set(files(out)) == {"x.pcap"}
    assert switch.stop() == 0
    before = files(out)
    start().kill()
    assert files(out) == before

    switch = start()
    for _ in range(2):
        ctl(lab, "tor0", "capture", "start", "look", "host0")
        ctl(lab, "tor0", "capture", "stop", "look")
    assert set(files(out)) == {"x.pcap", "look.pcap"}
    assert switch.stop() == 0
    assert set(files(out)) == {"x.pcap", "look.pcap", "config.toml", "summary.json"}
    assert start().stop() == 0
    assert set(files(out)) == set(before)
