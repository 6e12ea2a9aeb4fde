"""Debian's own RDMA programs, unmodified, between two RNICs through a switch."""
import re
import subprocess
from pathlib import Path

import pytest

from harness import RNIC, SPINDRIFT
from harness.lab import Lab
from harness.namespace import Namespace
from harness.scenario import leaf_spine, star, table
from harness.topology import SUBNETS, host
from harness.verbs import UCX, LiveFabric, free_tcp_port, on, run_pair, wait_for_listener
from system.rack import Rack

SERVER = SUBNETS[4][0].host(11)
PERFTEST = [f"ib_{name}" for name in ("write_bw", "read_bw", "send_bw", "atomic_bw",
                                      "write_lat", "read_lat", "send_lat", "atomic_lat")]


@pytest.fixture(scope="module")
def rack():
    """Real daemons. Afterwards, the switch must have carried what the programs sent."""
    with Lab() as lab:
        rack = Rack(lab)
        switch = rack.start_switch()
        hosts = [lab.rnic(f"host{n}", host(rack.links[n].client, SUBNETS[4][0], 10 + n)).wait_until_polling()
                 for n in range(2)]
        yield lab
        rnics = [each.shut_down()["rnic"] for each in hosts]
        assert switch.shut_down()["switch"]["rx_packets"] >= sum(each["data_packets"] for each in rnics)
        assert [each["icrc_errors"] for each in rnics] == [0, 0]


def over_tcp(lab, *command, flag="-p", prefix=""):
    port = free_tcp_port()
    command = (*command, flag, str(port))
    return run_pair(lab, on(f"{prefix}host1", *command), on(f"{prefix}host0", *command, "127.0.0.1"), port)


def rping(lab, address, *flags, prefix=""):
    common = ("rping", "-V", "-C", "200", *flags)
    client = run_pair(lab, on(f"{prefix}host1", *common, "-s"),
                      on(f"{prefix}host0", *common, "-c", "-v", "-a", address), None)
    assert client.stdout.count("ping data: rdma-ping-") == 200


def allreduce(lab, *variables, prefix=""):
    program = lab.folder / "allreduce"
    lab.run("mpicc", "-Wall", "-Werror", "-o", program, Path(__file__).with_name("programs") / "allreduce.c")
    job = lab.run(*UCX, *variables, "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                  "--mca", "pml", "ucx", "--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any",
                  "--mca", "btl", "self",
                  "-n", "2", "sh", "-c", f'exec "$0" exec --rnic {prefix}host$OMPI_COMM_WORLD_RANK -- "$1"',
                  SPINDRIFT, program)
    assert sorted(job.stdout.splitlines()) == [f"rank {rank} of 2: 0 wrong sums" for rank in range(2)]


def test_devinfo(rack):
    report = rack.run(*on("host1", "ibv_devinfo", "-v")).stdout

    for line in (r"hca_id:\s+spindrift0", r"PORT_ACTIVE", r"link_layer:\s+Ethernet", rf"::ffff:{SERVER}, RoCE v2"):
        assert re.search(line, report)


@pytest.mark.parametrize("command", ["ibv_rc_pingpong -c", "ibv_rc_pingpong -c -e -N", "ibv_ud_pingpong -c",
                                     "ibv_srq_pingpong -c"])
def test_pingpong(rack, command):
    client = over_tcp(rack, *command.split(), "-g", "0", "-n", "200")

    assert "200 iters in" in client.stdout
    assert "invalid data" not in client.stdout


@pytest.mark.parametrize("connection", ["tcp", "cm"])
@pytest.mark.parametrize("tool", PERFTEST)
def test_perftest(rack, tool, connection):
    command = (tool, "-F", "-n", "50")
    if connection == "tcp":
        client = over_tcp(rack, *command)
    else:
        client = run_pair(rack, on("host1", *command, "-R"), on("host0", *command, "-R", SERVER), None)

    assert re.search(r"^ *\d+\s+50\s+\d", client.stdout, re.MULTILINE)


@pytest.mark.parametrize("flags", [(), ("-q",)], ids=["cm-moves-the-qp", "own-qp"])
def test_rping(rack, flags):
    rping(rack, SERVER, *flags)


def test_a_qp_that_its_program_moves_gets_the_recovery_that_was_agreed(lab):
    rack = Rack(lab)
    rack.start_switch()
    hosts = [lab.rnic(f"host{n}", host(rack.links[n].client, SUBNETS[4][0], 10 + n) | {"rnic.recovery": scheme})
             .wait_until_polling() for n, scheme in enumerate(["fasr", "irn"])]
    rping(lab, SERVER, "-q")

    assert [each.shut_down()["rnic"]["recovery_declined"] for each in hosts] == [1, 1]


def test_the_gid_indices_that_users_type_elsewhere_work_in_a_scenario_and_ipv6_is_refused(lab):
    fabric = LiveFabric(lab, star(2, rate="200Mbps"))
    for index in "013":
        assert "1000 iters in" in over_tcp(lab, "ibv_rc_pingpong", "-g", index, prefix="fabric/").stdout
    over_tcp(lab, "ib_write_bw", "-F", "-n", "50", "-x", "1", prefix="fabric/")

    port = free_tcp_port()
    link_local = ("ibv_rc_pingpong", "-g", "2", "-p", str(port))
    server = lab.start(*on("fabric/host1", *link_local))
    wait_for_listener(server, port)
    lab.run(*on("fabric/host0", *link_local, "127.0.0.1"), status=1)
    assert server.wait() == 1 and "carries only IPv4: use GID index 0 or 1" in server.stderr
    fabric.stop()


@pytest.mark.parametrize("test", ["tag_bw", "ucp_get", "ucp_fadd"])
def test_ucx_perftest(rack, test):
    size = "8" if test == "ucp_fadd" else "100000"
    without_mpi = ("-P", "0") if "MPI mode" in subprocess.getoutput("ucx_perftest -h") else ()
    assert re.search(r"Final:\s+200 ", over_tcp(rack, *UCX, "ucx_perftest", *without_mpi, "-t", test, "-s", size,
                                                "-n", "200", "-w", "10").stdout)


@pytest.mark.parametrize("endpoint", ["msg", "rdm", "dgram"])
def test_fi_pingpong(rack, endpoint):
    port = free_tcp_port()
    command = ("fi_pingpong", "-p", "verbs", "-e", endpoint, "-c", "-I", "20", "-S", "1024")
    client = run_pair(rack, on("host1", *command, "-B", str(port)),
                      on("host0", *command, "-P", str(port), "127.0.0.1"), port)

    assert re.search(r"^1k\s+20\s+=20", client.stdout, re.MULTILINE)


def test_mpi_allreduce(rack):
    allreduce(rack)


def rping_in_fabric(lab, address):
    rping(lab, address, "-S", "32768", prefix="fabric/")


def mpi_in_fabric(lab, address):
    """By default UCX moves long messages with READs, whose responses get no NAKs."""
    allreduce(lab, prefix="fabric/")
    allreduce(lab, "UCX_RNDV_SCHEME=put_zcopy", prefix="fabric/")


PROGRAMS = pytest.mark.parametrize("program", [rping_in_fabric, mpi_in_fabric], ids=["rping", "mpi"])


@PROGRAMS
def test_fasr_resends_selectively_at_one_percent_loss(lab, program):
    fabric = LiveFabric(lab, star(2, rate="5Gbps") | {"rnic.recovery": "fasr"}
                        | table("fault.lossy", kind="loss", from_="leaf0", to="host*", probability=0.01))
    program(lab, "198.18.0.11")

    summary = fabric.stop()
    lost = summary["switch"]["drops"]["fault"]
    assert lost > 20 and summary["rnic"]["selective_naks_sent"] > 20
    # Going back would cost half a message, or 16 packets, for each loss.
    assert 0 < summary["rnic"]["retransmitted_packets"] < 5 * lost
    assert summary["rnic"]["recovery_declined"] == 0


@PROGRAMS
def test_themis_blocks_the_naks_of_spraying(lab, program):
    fabric = LiveFabric(lab, leaf_spine(2, 2, 1, rate="5Gbps")
                        | {"rnic.recovery": "nic-sr", "switch.load_balancer": "themis"}
                        | table("fault.slow", kind="delay", from_="spine1", to="leaf*", by="50us"))
    program(lab, "198.18.1.10")

    summary = fabric.stop()
    assert summary["switch"]["sprayed_packets"] > 1000
    assert summary["switch"]["naks_blocked"] > 20


def test_tenants_weights_hold_between_programs(lab):
    fabric = LiveFabric(lab, star(2, rate="50Mbps")
                        | {"rnic.scheduler": "palos", "tenant.light.weight": 1, "tenant.heavy.weight": 3})
    clients = {}
    for tenant, qps in (("light", 4), ("heavy", 1)):
        port = free_tcp_port()
        # Each keeps 2 MiB posted, which lasts while it waits for a CPU.
        command = ("ib_write_bw", "-F", "-D", "4", "-s", "8192", "-t", str(256 // qps), "-Q", "4", "-q", str(qps),
                   "-p", str(port))
        server = lab.start(*on("fabric/host1", *command))
        wait_for_listener(server, port)
        clients[tenant] = [SPINDRIFT, "exec", "--rnic", "fabric/host0", "--tenant", tenant, "--", *command, "127.0.0.1"]
    started = {tenant: lab.start(*command) for tenant, command in clients.items()}

    assert [client.wait() for client in started.values()] == [0, 0]
    light, heavy = (int(re.search(r"^ *8192\s+(\d+)", client.stdout, re.MULTILINE)[1]) for client in started.values())
    assert heavy / light == pytest.approx(3, rel=0.2)
    fabric.stop()


@pytest.mark.root
def test_a_tap_carries_the_side_channel_across_the_wire(lab):
    rack = Rack(lab)
    switch = rack.start_switch()
    spaces = [Namespace(lab) for _ in range(2)]
    hosts = [lab.daemon([*space.enter, RNIC], f"host{n}", host(rack.links[n].client, SUBNETS[4][0], 10 + n)
                        | {"port.eth0.tap": "rnic0"}).wait_until_polling() for n, space in enumerate(spaces)]
    command = ("ibv_rc_pingpong", "-c", "-g", "0", "-n", "100")

    run_pair(lab, [*spaces[1].enter, *on("host1", *command)], [*spaces[0].enter, *on("host0", *command, SERVER)], 18515)

    assert "DUP" not in spaces[0].run(f"ping -c 2 -i 0.2 {SERVER}").stdout
    assert all(each.shut_down()["rnic"]["data_packets"] >= 400 for each in hosts)
    switch.shut_down()
