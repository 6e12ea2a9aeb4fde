"""Unmodified programs as a scenario's workloads, mostly under the virtual clock."""
import contextlib
import errno
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from harness import ROOT, SPINDRIFT
from harness.daemon import as_toml
from harness.process import wait_until
from harness.scenario import Run, leaf_spine, run, star, table, workload

SOURCES = Path(__file__).with_name("programs")
MIB = 1 << 20
FAST = star(2, rate="400Gbps")
CLOCKS = pytest.mark.parametrize("flags", [(), ("--clock", "live", "--set", "topology.rate=1Gbps")],
                                 ids=["virtual", "live"])


def program(name, hosts, command, **keys):
    return workload("program", name, hosts=hosts, command=command.split() if isinstance(command, str) else command,
                    **keys)


def pair(command, client="{host1}", server="", host=1):
    return program("server", [host], f"{command} {server}") | program("client", [0], f"{command} {client}")


def log(result, name="client", rank=0):
    return (result.folder / name / f"{rank}.log").read_text()


def figures(result):
    """The last row of perftest's table."""
    return [float(cell) for cell in re.findall(r"^ *\d+ +\d+ +\d.*", log(result), re.MULTILINE)[-1].split()]


def build(lab, compiler, source, *flags):
    lab.run(compiler, "-O1", "-Wall", "-Werror", source, "-o", lab.folder / source.stem, *flags)
    return f"./{source.stem}"


@contextlib.contextmanager
def busy_cores(lab):
    loops = [lab.start("timeout", "600", "sh", "-c", "while :; do :; done") for _ in os.sched_getaffinity(0)]
    yield
    for loop in loops:
        loop.stop()


def bandwidth(lab, operation, name="fabric"):
    return figures(run(lab, FAST | pair(f"ib_{operation}_bw -s {MIB} -n 100 --report_gbits"), name=name))[3]


def latency(lab, operation, delay_us=1, name="fabric"):
    return figures(run(lab, FAST | {"topology.delay": f"{delay_us}us"} | pair(f"ib_{operation}_lat -n 200"),
                       name=name))[4]


@pytest.mark.parametrize("operation", ["write", "read", "send"])
def test_perftest_reports_the_bandwidth_of_arithmetic(lab, operation):
    assert bandwidth(lab, operation) == pytest.approx(400 * 1024 / (1024 + 82), rel=0.03)


@pytest.mark.parametrize("delay_us", [1, 5])
@pytest.mark.parametrize("operation", ["send", "write"])
def test_perftest_reports_the_latency_of_the_path(lab, operation, delay_us):
    assert 2 * delay_us < latency(lab, operation, delay_us) < 2 * delay_us + 1


def test_ten_runs_agree_also_on_busy_cores(lab):
    def measure(count):
        return [(bandwidth(lab, "write"), latency(lab, "write")) for _ in range(count)]

    runs = measure(5)
    with busy_cores(lab):
        runs += measure(5)
    assert [max(each) / min(each) < 1.02 for each in zip(*runs)] == [True, True], runs


def test_an_mpi_allreduce_matches_the_collective_and_ranks_the_balancers_as_it_does(lab):
    build(lab, "mpicc", ROOT / "examples/allreduce.c")
    scenario = Path(shutil.copy(ROOT / "examples/allreduce.toml", lab.folder))
    collective = 'workload.job={kind="allreduce",size="64MiB",groups=[[0,4,1,5,2,6,3,7]]}'
    times = {}
    for balancer in ("ecmp", "themis"):
        flags = ("--set", f"switch.load_balancer={balancer}")
        real = re.search(r"on 8 ranks: (\S+) us, 0 wrong sums", log(run(lab, scenario, *flags), "job"))
        built_in = run(lab, scenario, *flags, "--set", collective, name="collective").summary["workloads"]["job"]
        times[balancer] = float(real[1]), built_in["completion_us"]
    assert times["themis"][0] == pytest.approx(times["themis"][1], rel=0.15)
    assert [ecmp > 1.3 * themis for ecmp, themis in zip(times["ecmp"], times["themis"])] == [True, True], times


def test_every_way_to_wait_takes_the_time_of_the_fabric(lab):
    result = run(lab, FAST | program("client", [0], build(lab, "cc", SOURCES / "clocks.c"), needs_traffic=False))
    waits = {name: (float(one), float(other)) for name, one, other in map(str.split, log(result).splitlines())}
    wanted = {"usleep": 250, "sleep": 600e6, "poll": 3000, "epoll": 7000, "alarm": 2e6, "ualarm": 80, "timerfd": 600,
              "timer": 30e6, "thrd_sleep": 40, "sigtimedwait": 50, "condition": 1e6, "mutex": 2e6, "spin": 500}
    assert waits == {name: pytest.approx((span, span), abs=1.5) for name, span in wanted.items()}
    assert result.summary["workloads"]["client"]["completion_us"] == pytest.approx(sum(wanted.values()), abs=50)


def test_a_signal_of_the_program_ends_its_wait_and_ours_does_not(lab):
    command = build(lab, "cc", SOURCES / "alarms.c")
    result = run(lab, FAST | program("client", [0], command, needs_traffic=False))
    assert dict(map(str.split, log(result).splitlines())) == dict.fromkeys(
        ("pause", "sigsuspend", "read", "poll", "usleep"), "2000")


def test_a_child_with_its_own_environment_has_the_time_of_the_fabric(lab):
    script = "import subprocess; subprocess.run(['/usr/bin/env', '-i', '/bin/sleep', '20'], env={}, timeout=30)"
    result = run(lab, FAST | python("client", 0, script))
    # Python looks for the child's end every 50 ms.
    assert 20e6 <= result.summary["workloads"]["client"]["completion_us"] < 20.051e6


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64's cycle counter traps")
def test_handlers_in_iso_c_may_jump_out_of_a_wait_and_read_the_cycle_counter(lab):
    command = build(lab, "cc", SOURCES / "handlers.c", "-std=c11")
    result = run(lab, FAST | program("client", [0], command, needs_traffic=False))
    assert result.summary["workloads"]["client"]["completion_us"] == pytest.approx(4e6, abs=5)


def test_time_stands_still_while_a_shell_reaps_its_child(lab):
    naps = ["sh", "-c", "for each in $(seq 1000); do sleep 0.001; done"]
    result = run(lab, FAST | program("client", [0], naps, needs_traffic=False)
                 | program("next_timer", [1], "sleep 2", needs_traffic=False))
    assert result.summary["workloads"]["client"]["completion_us"] == pytest.approx(1e6, abs=200)


def test_a_thread_that_begins_to_spin_after_a_long_quiet_gets_its_turns_soon(lab):
    command = build(lab, "cc", SOURCES / "late_spin.c")
    result = run(lab, FAST | program("client", [0], command, needs_traffic=False))
    # After 100 us its turns are 6.4 us apart.
    assert 100 <= result.summary["workloads"]["client"]["completion_us"] - 1e6 < 110


def test_short_stretches_of_work_do_not_add_up_to_a_long_one(lab):
    result = run(lab, FAST | program("client", [0], build(lab, "cc", SOURCES / "work.c"), needs_traffic=False))
    assert "warning" not in result.process.stderr
    assert result.summary["workloads"]["client"]["completion_us"] == pytest.approx(3001 * 10.1, abs=100)


def test_a_loop_of_system_calls_is_work_and_not_a_wait(lab):
    command = ["sh", "-c", "head -c 200000000 /dev/zero | cat | wc -c"]
    result = run(lab, FAST | program("client", [0], command, needs_traffic=False))
    assert log(result) == "200000000\n" and result.summary["workloads"]["client"]["completion_us"] < 1e6


def test_a_preload_of_the_user_joins_ours(lab):
    result = run(lab, FAST | program("client", [0], "ibv_devices", env=["LD_PRELOAD=libm.so.6"], needs_traffic=False))
    assert "spindrift0" in log(result)


def python(name, host, script):
    return program(name, [host], ["/usr/bin/python3", "-c", f"from socket import *; {script}"], needs_traffic=False)


def test_tcp_comes_from_the_address_of_its_host(lab):
    result = run(lab, FAST | python("server", 1, "print(create_server(('', 900)).accept()[1][0])")
                 | python("client", 0, "create_connection(('{host1}', 900))"))
    assert log(result, "server") == "198.18.0.10\n"


def test_each_host_has_its_own_tcp_ports(lab):
    asks = "print([socket().connect_ex((each, 900)) for each in ('{host1}', '{host0}', '127.0.0.1')])"
    result = run(lab, FAST
                 | python("server", 1, f"import time; s = create_server(('', 900)); {asks}; time.sleep(9)")
                 | python("client", 0, asks))
    refused = errno.ECONNREFUSED
    assert (log(result, "server"), log(result)) == (f"[0, {refused}, 0]\n", f"[0, {refused}, {refused}]\n")
    twice = python("server", 1, "s = create_server(('', 900)); create_server(('', 900))")
    assert "Address already in use" in run(lab, FAST | twice, status=1).process.stderr


@pytest.mark.parametrize("server, client", [("ib_send_lat -n 10", "ib_send_lat -n 10 {host1}"),
                                            ("rping -s -C 1", "rping -c -C 1 -a {host1}")], ids=["tcp", "cm"])
def test_a_client_waits_for_a_server_that_is_slow_to_listen(lab, server, client):
    result = run(lab, FAST | program("server", [1], ["sh", "-c", f"sleep 1; exec {server}"])
                 | program("client", [0], client))
    assert result.summary["workloads"]["client"]["completion_us"] > 1e6


def test_loopback_is_that_of_each_host(lab):
    lab.write("loop.py", """
for family, kind, listens, asks in ((AF_INET6, SOCK_STREAM, "::", "::1"),
                                    (AF_INET6, SOCK_STREAM, "::", "::ffff:127.0.0.1"),
                                    (AF_INET, SOCK_STREAM, "127.0.0.1", "127.0.0.1"),
                                    (AF_INET, SOCK_DGRAM, "", "127.0.0.1")):
    server, client = socket(family, kind), socket(family, kind)
    server.bind((listens, port := port + 1))
    time.sleep(1)
    if kind == SOCK_STREAM:
        server.listen()
        client.connect((asks, port))
        server = server.accept()[0]
    client.sendto(rank, (asks, port))
    print(server.recv(1).decode(), end="")
""")
    job = python("job", 0, "import time; port, rank = 900, b'{rank}'; exec(open('loop.py').read())")
    result = run(lab, FAST | job | {"workload.job.hosts": [0, 1]})
    assert [log(result, "job", rank) for rank in (0, 1)] == ["0000", "1111"]


def test_a_loop_that_watches_memory_and_the_clock_sees_each_write_in_time(lab):
    result = run(lab, FAST | pair(build(lab, "cc", SOURCES / "one_way.c", "-lrdmacm", "-libverbs") + " {host1}",
                                  client="client", server="server"))
    seen, worst_us = log(result, "server").split()
    assert int(seen) == 200 and 2 < float(worst_us) < 3


def test_an_mpi_job_whose_ranks_wait_for_each_other_fails(lab):
    source = lab.write("wait.c", "#include <mpi.h>\nint main(int n, char** words) { MPI_Init(&n, &words); "
                                 "MPI_Recv(&n, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }")
    job = program("job", [0, 1], build(lab, "mpicc", source), mpi=True)
    assert "every program waited" in run(lab, FAST | job, status=1).process.stderr


def test_a_socket_with_a_timeout_is_not_interrupted(lab):
    result = run(lab, FAST | program("client", [0], build(lab, "cc", SOURCES / "echo.c"), needs_traffic=False))
    assert log(result) == "0 errors\n"


def test_long_computing_gets_a_warning(lab):
    busy = python("client", 0, "sum(range(2 * 10**8))")
    assert "has computed for half a second" in run(lab, FAST | busy).process.stderr


def test_each_mpi_job_has_a_folder_of_its_own_that_goes_with_the_run(lab):
    command = ["sh", "-c", "cd $PMIX_SERVER_TMPDIR/.. && pwd"]
    result = run(lab, FAST | program("a", [0], command, mpi=True, needs_traffic=False)
                 | program("b", [1], command, mpi=True, needs_traffic=False))
    folders = {Path(log(result, name).strip()) for name in "ab"}
    assert [folder.exists() for folder in folders] == [False, False]


def test_a_comma_in_the_run_directory_does_not_make_mpi_delete_another_folder(lab):
    (lab.folder / "mine").mkdir()
    kept = lab.write("mine/file", "")
    lab.environment["SPINDRIFT_RUN_DIR"] = str(lab.folder / "mine,run")
    result = run(lab, FAST | program("job", [0, 1], build(lab, "mpicc", ROOT / "examples/allreduce.c"), mpi=True),
                 status=1)
    assert kept.exists() and "whose path has a comma" in result.process.stderr


def test_the_rank_that_fails_an_mpi_job_is_named(lab):
    job = program("job", [0, 1], ["sh", "-c", "if [ {rank} = 1 ]; then echo no luck; exit 3; fi; sleep 9"], mpi=True)
    assert ("rank 1 ended with status 3; see job/1.log, which ends: no luck"
            in run(lab, FAST | job, status=1).process.stderr)


@CLOCKS
@pytest.mark.parametrize("sanitizer", [(), ("-fsanitize=address",)], ids=["plain", "asan"])
def test_a_program_that_loads_libibverbs_as_nccl_does(lab, flags, sanitizer):
    command = build(lab, "cc", SOURCES / "like_nccl.c", *sanitizer) + " {rank} {host1}"
    result = run(lab, FAST | program("job", [0, 1], command), *flags)
    assert log(result, "job", 1) == f"received and checked {MIB} bytes\n"
    assert result.summary["workloads"]["job"]["bytes"] == MIB + 16 + 1


def test_gloo(lab):
    (lab.folder / "store").mkdir()
    command = build(lab, "c++", SOURCES / "gloo_allreduce.cc", "-lgloo", "-Wno-error") + " {rank} {size} store"
    result = run(lab, star(4) | program("job", [0, 1, 2, 3], command))
    assert [log(result, "job", rank) for rank in range(4)] == ["65536 right sums\n"] * 4


@CLOCKS
@pytest.mark.parametrize("command", ["ibv_uc_pingpong", "ibv_xsrq_pingpong", "ibv_rc_pingpong -t"])
def test_the_pingpongs_of_the_other_services(lab, command, flags):
    output = log(run(lab, FAST | pair(f"{command} -g 0 -n 100"), *flags))
    assert ("success" if "xsrq" in command else "100 iters in") in output
    assert ("Max receive completion clock cycles" in output) == command.endswith("-t")


@CLOCKS
def test_multicast_reaches_each_member_once_across_the_spines(lab, flags):
    mckey = "mckey -m 239.1.2.3 -C 20 -S 500 -b"
    members = {}
    for host in (1, 2, 5):
        members |= program(f"member{host}", [host], f"{mckey} {{host{host}}}")
    sender = program("sender", [0], mckey + " {host0} -s", start="10ms")
    result = run(lab, leaf_spine(3, 2, 2) | members | sender, *flags)
    received = [result.summary["nodes"][f"host{host}"]["datagrams_received"] for host in range(1, 6)]
    assert received == [20, 20, 0, 0, 20]


@CLOCKS
def test_rstream(lab, flags):
    result = run(lab, FAST | pair("rstream -S 65536 -C 20 -T v", "-s {host1}"), *flags)
    assert re.search(r"^custom +64k +20 +1 ", log(result), re.MULTILINE)


def test_qperf_uses_one_address_for_tcp_and_for_rdma(lab):
    result = run(lab, star(2, rate="1Gbps") | program("server", [1], "qperf", background=True)
                 | program("client", [0], "qperf -cm1 -t 1 -ub -e 5 {host1} rc_bw"))
    assert float(re.search(r"bw += +(\S+) Mb/sec", log(result))[1]) == pytest.approx(1000 * 1024 / 1106, rel=0.03)


def test_fio(lab):
    fio = "fio --name=job --ioengine=rdma --port=8998 --bs=64k --size=4m --iodepth=4"
    result = run(lab, FAST | pair(fio, "--rw=write --verb=write --hostname={host1}", "--rw=read"))
    assert result.summary["workloads"]["client"]["bytes"] == pytest.approx(4 * MIB, abs=20_000)


def test_programs_on_two_hosts_can_listen_on_one_port_and_see_no_other_network(lab):
    second = program("other", [2], "ib_send_lat -n 20") | program("asker", [3], "ib_send_lat -n 20 {host2}")
    look = program("look", [0], "ip -oneline link", needs_traffic=False)
    result = run(lab, star(4) | pair("ib_send_lat -n 10") | second | look)
    assert re.search(r"remote address.*\n GID: .*:198:18:00:12$", log(result, "asker"), re.MULTILINE)
    assert re.findall(r"^\d+: (\w+): <.*UP", log(result, "look"), re.MULTILINE) == ["lo"]


@pytest.mark.root
def test_it_needs_no_root(lab):
    # The build folder may be closed to others.
    for file in (SPINDRIFT, *SPINDRIFT.parent.glob("libspindrift-*.so")):
        shutil.copy(file, lab.folder)
    lab.folder.chmod(0o777)
    file = lab.write("user.toml", as_toml(FAST | pair("ib_send_lat -n 10")))
    lab.run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", lab.folder / "spindrift", "run", file)


@CLOCKS
def test_a_failure_fails_the_run_and_ends_the_other_programs(lab, flags):
    result = run(lab, FAST | program("server", [1], ["sh", "-c", "echo $$ > pid; exec ib_write_bw"])
                 | program("client", [0], ["sh", "-c", "echo 'no luck'; exit 3"]), *flags, status=1)
    assert "client: rank 0 ended with status 3; see client/0.log, which ends: no luck" in result.process.stderr
    assert 'server: it was ended, because "client" failed' in result.process.stderr
    assert not Path("/proc", (lab.folder / "pid").read_text().strip()).exists()


def test_a_program_whose_traffic_never_crosses_the_fabric_fails(lab):
    for idle in (program("client", [0], "true"), pair("ib_write_bw -n 5", "{host0}", host=0)):
        assert ": none of its traffic crossed the fabric" in run(lab, FAST | idle, status=1).process.stderr


@pytest.mark.parametrize("command", ["ib_write_bw", "mckey -m 239.1.2.3 -b {host1}"], ids=["blocks", "polls"])
def test_programs_that_wait_for_ever_end_the_run(lab, command):
    assert "every program waited" in run(lab, FAST | program("server", [1], command), status=1).process.stderr


def test_a_duration_ends_the_programs(lab):
    result = run(lab, FAST | program("client", [0], "sleep 100"), "--duration", "2s")
    assert "PARTIAL: stopped early after 2000.0" in result.process.stdout


def test_a_killed_run_leaves_no_program(lab):
    running = Run(lab, FAST | program("client", [0], ["sh", "-c", "echo $$ > next; mv next pid; exec sleep 100"]),
                  "--clock", "live")
    running.process.wait_until((lab.folder / "pid").exists, "its program")
    status = Path("/proc", (lab.folder / "pid").read_text().strip(), "status")
    running.process.kill()
    wait_until(lambda: not status.exists() or "zombie" in status.read_text(), "the program's end")


def test_a_cut_link_names_the_qp_and_its_owner(lab):
    cut = table("fault.cut", kind="loss", from_="leaf0", to="host1", match="data", probability=1)
    result = run(lab, FAST | pair("ib_write_bw -n 10") | cut, status=1)
    assert re.search(r"warning: host0: QP 0x\w{6} of ib_write_bw \(pid \d+\), to QP 0x\w{6} at 198.18.0.11, failed: "
                     r"IBV_WC_RETRY_EXC_ERR: ", result.process.stderr)
    assert "\n1 QP failed\n" in result.process.stdout and result.summary["rnic"]["qp_errors"] == 1


def test_a_refused_call_says_why(lab):
    result = run(lab, FAST | pair("ibv_rc_pingpong"), status=1)
    assert "is_global 0, and RoCE needs a GID" in log(result, "server")


@pytest.mark.parametrize("address", ["198.18.0.99", "198.18.1.99"])
def test_an_absent_host_is_an_address_error(lab, address):
    result = run(lab, leaf_spine(2, 1, 1) | program("client", [0], f"rping -c -a {address}"), status=1)
    assert "RDMA_CM_EVENT_ADDR_ERROR" in log(result)


def test_sysfs_has_the_state_and_the_counters(lab):
    port = "/sys/class/infiniband/spindrift0/ports/1"
    look = program("look", [0], ["sh", "-c", f"cat {port}/state; grep -r . {port}/counters {port}/hw_counters"],
                   after=["client"], needs_traffic=False)
    result = run(lab, FAST | pair("ib_write_bw -n 10") | look)
    values = dict(re.findall(r"/(\w+):(\d+)$", log(result, "look"), re.MULTILINE))
    own = result.summary["nodes"]["host0"]
    assert log(result, "look").startswith("4: ACTIVE\n") and values["local_ack_timeout_err"] == "0"
    assert int(values["port_xmit_packets"]) == own["tx_packets"] >= 640
    assert int(values["port_xmit_data"]) == own["tx_bytes"] // 4


def test_logs_are_results_that_the_next_run_replaces_but_a_file_of_the_user_stays(lab):
    def say(name, status=0):
        return run(lab, FAST | program(name, [0], f"echo {name}", needs_traffic=False), status=status)

    first = say("one")
    assert log(say("two"), "two") == "two\n" and not (first.folder / "one").exists()
    (first.folder / "two/0.log").write_text("my notes")
    assert "0.log would be replaced" in say("two", status=2).process.stderr
    assert log(say("one"), "two") == "my notes"


def test_compare_varies_a_key_under_a_program(lab):
    file = lab.write("pair.toml", as_toml(FAST | pair("ib_send_lat -n 50")))
    lab.run(SPINDRIFT, "compare", file, "--vary", "topology.delay=1us,3us")
    assert len(list(lab.folder.glob("out/pair/*/client/0.log"))) == 2


@pytest.mark.parametrize("keys, complaint", [
    (program("p", [0], "./absent"), 'there is no program "./absent"'),
    (program("p", [0], "ping {host7}"), "there is no host 7"),
    (program("p", [0], "true", env=["A B"]), "expected NAME=VALUE"),
    (program("p", [0], "true") | {"payload": "elided"}, "payloads cannot be elided"),
    (program("p", [0], "true", mpi=True, mpirun=["absent"]), 'there is no program "absent" in PATH'),
])
def test_bad_keys_are_refused(lab, keys, complaint):
    assert complaint in run(lab, FAST | keys, status=2).process.stderr
