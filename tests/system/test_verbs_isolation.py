"""Verbs programs that share one RNIC, misbehave or die. The programs' own checks are in tests/verbs."""
import re
import signal
from pathlib import Path

import pytest

from harness import BUILD, SPINDRIFT
from harness.process import wait_until

CASES = BUILD / "tests/verbs/verbs_cases"
LIBRARY = BUILD / "apps/libspindrift-verbs.so"
# Its programs talk to each other, so its port leads nowhere.
LONE_RNIC = {"port.eth0.device": "net_null0,no-rx=1", "port.eth0.address": "198.18.0.10/24"}


@pytest.fixture
def rnic(lab):
    return lab.rnic("host0", LONE_RNIC | {"rnic.connect_timeout": "100s"}).wait_until_polling()


def start(lab, case, *numbers):
    return lab.start(SPINDRIFT, "exec", "--rnic", "host0", "--", CASES, case, *map(str, numbers))


def run_to_last_child(lab, case, *numbers):
    """The pipe stays open until the last of its processes has ended."""
    return lab.run("sh", "-c", '"$@" | cat', "sh", SPINDRIFT, "exec", "--rnic", "host0", "--", CASES, case,
                   *map(str, numbers))


def assert_passes(program):
    assert program.wait() == 0 and program.stdout.endswith("passed\n"), program.transcript()


def holdings(daemon):
    """How many descriptors it has, and how many mappings of memory that it shares with programs."""
    process = Path(f"/proc/{daemon.pid}")
    return len(list((process / "fd").iterdir())), (process / "maps").read_text().count("/memfd:spindrift ")


def wait_until_freed(daemon, baseline):
    wait_until(lambda: holdings(daemon) == baseline, f"the RNIC to hold {baseline} again")


def finish_neighbour(neighbour):
    neighbour.type("stop")
    assert_passes(neighbour)
    assert int(re.search(r"verified (\d+)", neighbour.stdout)[1]) > 0


def test_a_program_can_use_nothing_of_another(lab, rnic):
    neighbour = start(lab, "neighbour")
    assert_passes(start(lab, "trespass", *neighbour.wait_for_output(r"owns (\d+) (\d+) (\d+)\n").groups()))
    finish_neighbour(neighbour)
    rnic.shut_down()


def test_random_rings_doorbells_and_commands_harm_no_one_else(lab, rnic):
    baseline = holdings(rnic)
    neighbour = start(lab, "neighbour")
    neighbour.wait_for_output("owns")
    assert_passes(start(lab, "noise", 1, 100))
    finish_neighbour(neighbour)
    wait_until_freed(rnic, baseline)
    rnic.shut_down()


def test_a_killed_program_leaves_nothing_behind_and_its_peer_is_told(lab, rnic):
    baseline = holdings(rnic)
    server = start(lab, "serve-until-killed")
    server.wait_for_output("listening")
    client = start(lab, "await-disconnect")
    server.wait_for_output("ESTABLISHED")
    assert all(now > before for now, before in zip(holdings(rnic), baseline))
    assert client.status is None

    server.stop(signal.SIGKILL)
    assert_passes(client)
    wait_until_freed(rnic, baseline)
    assert_passes(start(lab, "cm-no-listener"))
    assert_passes(start(lab, "cm-private-data"))  # on the same port
    rnic.shut_down()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_a_dead_rnic_ends_every_wait_with_an_error(lab, rnic, how):
    program = start(lab, "outlive-rnic")
    program.wait_for_output("waiting")
    rnic.stop(how)
    assert_passes(program)


@pytest.mark.parametrize("case", ["unmapped-memory", "cq-overrun", "destroy-after-close", "shrink-under-requests",
                                  "srq-events", "access-error", "cm-reject",
                                  "cm-datagram-service", "cm-unread-events", "cm-listen-again",
                                  "srq-after-half-a-send", "slots-are-freed-by-polling", "words-land-whole",
                                  "cm-listen-again-much-later", "cm-time-wait", "cm-address-error", "cm-backlog",
                                  "window-grants-only-its-part", "send-invalidates", "bind-keeps-its-turn"])
def test_a_program_hears_what_became_of_its_requests(lab, rnic, case):
    assert_passes(start(lab, case))
    rnic.shut_down()


def test_a_refused_call_names_its_argument_and_the_rule_once(lab, rnic):
    program = start(lab, "make-mistakes")
    assert_passes(program)
    assert re.sub(r"0x\w{6}", "N", program.stderr).replace("spindrift verbs: ", "").splitlines() == [
        "ibv_modify_qp: QP N cannot go from RESET to RTS; the order is RESET, INIT, RTR, RTS",
        "ibv_modify_qp: from RESET to INIT, attr_mask needs IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX",
        "ibv_modify_qp: port_num is 2, and must be from 1 to 1",
        "ibv_reg_mr: access is 0x2; REMOTE_WRITE and REMOTE_ATOMIC need IBV_ACCESS_LOCAL_WRITE too",
        "ibv_destroy_cq: a QP or an SRQ still uses it"]


def test_ctl_shows_a_programs_qps_in_hex_with_its_pid(lab, rnic):
    neighbour = start(lab, "neighbour")
    neighbour.wait_for_output("owns")
    assert re.search(rf"0x[0-9a-f]{{6}} +{neighbour.pid} +rc +rts", lab.run(SPINDRIFT, "ctl", "host0", "qps").stdout)
    finish_neighbour(neighbour)


def test_an_oversized_datagram_is_dropped_and_counted(lab, rnic):
    assert_passes(start(lab, "oversized-datagrams"))
    assert rnic.shut_down()["rnic"]["drops"]["oversized_datagram"] == 2


@pytest.mark.parametrize("case", ["fork-own-bytes", "fork-at-once", "fork-objects-go", "daemonise",
                                  "fork-polls-earlier-data", "cm-child-accepts-and-ends"])
def test_a_forked_child_uses_the_device_with_its_own_memory(lab, rnic, case):
    baseline = holdings(rnic)
    program = run_to_last_child(lab, case)
    assert program.stdout.endswith("passed\n"), program.transcript()
    wait_until_freed(rnic, baseline)
    rnic.shut_down()


@pytest.mark.parametrize("is_shared", [0, 1], ids=["private", "shared"])
def test_a_completion_succeeds_only_in_a_process_that_has_its_data(lab, rnic, is_shared):
    program = start(lab, "fork-polls-for-parent", is_shared)
    assert_passes(program)
    assert program.stderr.count("its data went to the private memory of process") == (0 if is_shared else 5)
    rnic.shut_down()


@pytest.mark.parametrize("is_shared", [0, 1], ids=["private", "shared"])
def test_a_child_is_told_once_that_peers_reach_its_parent(lab, rnic, is_shared):
    program = start(lab, "fork-uses-inherited-region", is_shared)
    assert_passes(program)
    assert program.stderr.count("a forked child uses an inherited region") == (0 if is_shared else 1)
    rnic.shut_down()


@pytest.mark.parametrize("calls_daemon", [0, 1], ids=["fork", "daemon"])
def test_peers_reach_a_daemon_that_makes_no_call(lab, rnic, calls_daemon):
    baseline = holdings(rnic)
    program = run_to_last_child(lab, "daemonise-as-target", calls_daemon)
    assert program.stdout.endswith("passed\n") and not program.stderr, program.transcript()
    wait_until_freed(rnic, baseline)
    rnic.shut_down()


def test_a_child_that_has_closed_the_device_is_told_so(lab, rnic):
    program = run_to_last_child(lab, "daemonise-and-close-all")
    assert program.stdout.endswith("passed\n"), program.transcript()
    assert "a forked child cannot use the device: the device is no longer open" in program.stderr
    rnic.shut_down()


def test_a_listener_hears_only_the_addresses_that_it_is_bound_to(lab):
    addresses = ["198.18.0.10/24", "198.18.0.11/24", "2001:2::10/64"]
    rnic = lab.rnic("host0", LONE_RNIC | {"port.eth0.address": addresses}).wait_until_polling()
    assert_passes(start(lab, "cm-bound-listeners"))
    rnic.shut_down()


@pytest.mark.parametrize("delays", [(2000, 0), (0, 6000)], ids=["server", "client"])
def test_a_peer_waits_for_a_program_that_is_slow_to_answer(lab, delays):
    rnic = lab.rnic("host0", LONE_RNIC | {"rnic.connect_timeout": "1s"}).wait_until_polling()
    assert_passes(start(lab, "cm-slow-programs", *delays))
    rnic.shut_down()


def test_a_connection_to_nobody_times_out(lab):
    rnic = lab.rnic("host0", LONE_RNIC | {"rnic.connect_timeout": "200ms", "neighbour.gone.address": "198.18.0.99",
                                          "neighbour.gone.mac": "02:00:00:00:00:99"}).wait_until_polling()
    assert_passes(start(lab, "cm-timeout"))
    rnic.shut_down()


def test_exec_names_what_is_wrong_and_otherwise_gives_the_status_of_the_program(lab, rnic):
    for words, complaint in [
        (["--rnic", "host9", "--", "true"], "host9"),
        (["--rnic", "host0", "--tenant", "nobody", "--", "true"], 'no tenant named "nobody"'),
        (["--rnic", "host0", "--weight", "0", "--", "true"], "--weight"),
        (["--rnic", "host0", "--", "./absent"], 'cannot run "./absent": No such file or directory'),
        (["--rnic", "host0", "true"], "go after --"),
        (["--", "true"], "--rnic NODE is required"),
    ]:
        assert complaint in lab.run(SPINDRIFT, "exec", *words, status=2).stderr
    lab.run(SPINDRIFT, "exec", "--rnic", "host0", "--", "sh", "-c", "exit 7", status=7)


# What the real libraries may go on doing, by the reason why that is safe.
PASS_THROUGHS = {
    "they only convert values": """
        ibv_event_type_str ibv_node_type_str ibv_port_state_str ibv_wc_status_str rdma_event_str
        ibv_rate_to_mbps ibv_rate_to_mult mbps_to_ibv_rate mult_to_ibv_rate ibv_copy_ah_attr_from_kern
        ibv_copy_path_rec_from_kern ibv_copy_path_rec_to_kern ibv_copy_qp_attr_from_kern""",
    "they only read sysfs": "ibv_get_sysfs_path ibv_read_sysfs_file",
    "they are for providers, and see none of our objects": "ibv_dofork_range ibv_dontfork_range ibv_register_driver",
    "they are rsockets, which librdmacm builds on our calls": """
        rsocket
        raccept rbind rclose rconnect rfcntl rgetpeername rgetsockname rgetsockopt riomap riounmap riowrite rlisten
        rpoll rread rreadv rrecv rrecvfrom rrecvmsg rselect rsend rsendmsg rsendto rsetsockopt rshutdown rwrite
        rwritev""",
}


def functions(lab, library, *flags):
    """As name@version, if they have one."""
    return set(re.findall(r"^\w+ [Tt] (\S+)$", lab.run("nm", "--defined-only", *flags, library).stdout, re.MULTILINE))


def test_every_public_call_of_rdma_core_is_ours_or_safe_to_pass_through(lab):
    real = re.findall(r"lib(?:ibverbs|rdmacm)\.so\.1 => (\S+)", lab.run("ldd", CASES).stdout)
    assert len(real) == 2
    public = {symbol.split("@")[0] for library in real for symbol in functions(lab, library, "--dynamic")
              if "PRIVATE" not in symbol}
    assert public - functions(lab, LIBRARY, "--dynamic") == set(" ".join(PASS_THROUGHS.values()).split())


def test_every_call_that_the_library_defines_is_exported(lab):
    # One that lacks C linkage shows as ours by its demangled name.
    defined = lab.run("nm", "--defined-only", "--demangle", LIBRARY).stdout
    calls = set(re.findall(r"^\w+ [Tt] (?:spindrift::rnic::verbs::)?(_?(?:ibv|rdma)_\w+)(?:\(|$)", defined,
                           re.MULTILINE))
    assert {"ibv_open_device", "rdma_connect", "ibv_attach_mcast"} <= calls
    assert calls - functions(lab, LIBRARY, "--dynamic") == set()
