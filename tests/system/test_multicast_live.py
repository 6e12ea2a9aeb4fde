"""Cepheus in real processes: host0 broadcasts to three members through tor0, over memif."""
import os

import pytest

from harness import CPUS
from harness.frames import read_capture
from harness.scenario import table, workload
from harness.topology import SUBNETS, host, tor
from system.judges import assert_icrcs_are_valid
from system.rack import KIB, PATIENT
from system.two_racks import TWO_CPUS

SUBNET = SUBNETS[4][0]
COUNT, SIZE, MTU = 4, 64 * KIB, 1024
PACKETS = COUNT * SIZE // MTU
MEMBERS = ", ".join(f'{{address = "{SUBNET.host(10 + n)}", qpn = {100 + n}, va = {n + 1 << 32}, rkey = {700 + n}}}'
                    for n in range(4))
DECLARATION = ("--set", "multicast.g.address=198.19.0.9", "--set", f"multicast.g.members=[{MEMBERS}]")


def broadcast(lab, is_declared, lcores=(), runs=1):
    """Checks the broadcast, and gives the receivers' captures. One at the switch would make its copies whole."""
    links = [lab.memif() for _ in range(4)]
    flags = DECLARATION if is_declared else ()
    layout = {f"port.host{n}.lcore": CPUS[lcore] for n, lcore in enumerate(lcores)}
    switch = lab.switch("tor0", tor(0, 4, *(link.server for link in links)) | layout, *flags).wait_until_polling()
    # A process that loses its CPU must not look like a lost packet.
    hosts = [host(link.client, SUBNET, 10 + n) | PATIENT | table("rnic", ack_timeout="30s", path_mtu=MTU)
             for n, link in enumerate(links)]
    receivers = [lab.rnic(f"host{n}", hosts[n] | {"capture.wire.port": "eth0"}, *flags) for n in (1, 2, 3)]
    for receiver in receivers:
        receiver.wait_until_polling()
    group = {"multicast": "g"} if is_declared else {"to": [SUBNET.host(n) for n in (11, 12, 13)]}
    traffic = workload("broadcast", size=SIZE, count=COUNT, depth=1, fallback=False, **group)

    for _ in range(runs):
        result = lab.rnic("host0", hosts[0] | traffic, *flags).finish()["workloads"]["w"]
        assert (result["completed"], result["bytes"], result["corrupt_bytes"]) == (COUNT, COUNT * SIZE, 0)
    for receiver in receivers:
        assert receiver.shut_down()["rnic"]["icrc_errors"] == 0
    counters = switch.shut_down()["switch"]
    assert counters["multicast_copies"] == 3 * PACKETS * runs
    # A declared group's first copies wait for ARP, and are whole since their ports are not known yet.
    if lab.run("pkg-config", "--modversion", "libdpdk").stdout.startswith("22."):
        assert counters["multicast_shared_copies"] >= 3 * (PACKETS - PACKETS // COUNT * is_declared)
    else:
        assert counters["multicast_shared_copies"] == 0 and "cannot send segments" in switch.stderr
    return [lab.folder / f"out/{receiver.name}/wire.pcap" for receiver in receivers]


@pytest.mark.parametrize("is_declared", [False, True], ids=["registered", "declared"])
@pytest.mark.parametrize("lcores", [pytest.param((), id="one_lcore"),
                                    pytest.param((0, 0, 1, 1), id="sender_on_the_first", marks=TWO_CPUS),
                                    pytest.param((1, 0, 0, 1), id="sender_on_the_second", marks=TWO_CPUS)])
@pytest.mark.lcores
def test_three_members_get_every_byte(lab, request, is_declared, lcores):
    captures = broadcast(lab, is_declared, lcores)

    for capture in captures:
        assert sum(len(frame) > MTU for frame in read_capture(capture)) == PACKETS
    if os.environ.get("SPINDRIFT_TEST_DATA"):
        assert_icrcs_are_valid(lab, request.getfixturevalue("test_data"), *captures)


def test_a_declared_group_carries_a_second_run_of_its_sender(lab):
    for capture in broadcast(lab, is_declared=True, runs=2):
        assert sum(len(frame) > MTU for frame in read_capture(capture)) == 2 * PACKETS
