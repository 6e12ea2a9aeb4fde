"""Debian's programs run between the RNIC and Soft-RoCE, with either as the client."""
import re
from pathlib import Path

import pytest

from harness.examples import build_example
from harness.process import wait_until
from harness.scenario import table
from harness.topology import SUBNETS, tor
from interop.programs import NOTHING_LISTENS, check_perftest, check_pingpong, check_rping
from interop.rnic_host import RnicHost

ROLES = pytest.mark.parametrize("role", ["client", "server"])
LOSSES = pytest.mark.parametrize("is_lossy", [False, True], ids=["lossless", "lossy"])
VERSIONS = pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])


def losses(port):
    """Only early ACKs are lost: these programs leave with their last completion, and could not repeat a late one."""
    return (table(f"fault.{port}_data", kind="loss", port=port, match="data", probability=0.02)
            | table(f"fault.{port}_acks", kind="drop", port=port, match="ack", nth=[2, 9]))


class Pair:
    """A guest and an RNIC below one switch. `role` is the RNIC's."""

    def __init__(self, lab, guests, role, is_lossy=False, version=4, has_tap=True, settings={}):
        self.guest, link, subnet = guests.take(10), lab.memif(), SUBNETS[version][0]
        self.is_lossy = is_lossy
        faults = losses("host0") | losses("host1") if is_lossy else {}
        self.switch = lab.switch("tor0", tor(0, version, self.guest.device, link.server) | faults).wait_until_polling()
        self.rnic = RnicHost(lab, link.client, subnet, has_tap, settings)
        self.guest.join(subnet)
        self.ends = (self.rnic, self.guest) if role == "client" else (self.guest, self.rnic)

    def finish(self, sent=False, received=False):
        """Checks that the RNIC recovered from losses of what it sent or received, and gives its counters."""
        counters = self.rnic.daemon.shut_down()["rnic"]
        assert (counters["icrc_errors"], counters["senseless_responses"], counters["qp_errors"]) == (0, 0, 0)
        assert (self.switch.shut_down()["switch"]["drops"]["fault"] > 0) == self.is_lossy
        if self.is_lossy and sent:
            assert counters["retransmitted_packets"] > 0
        if self.is_lossy and received:
            assert counters["out_of_sequence_packets"] > 0
        return counters


@ROLES
@LOSSES
@VERSIONS
def test_rping(lab, guests, role, is_lossy, version):
    pair = Pair(lab, guests, role, is_lossy, version, has_tap=False)
    check_rping(*pair.ends)
    pair.finish(sent=True, received=True)


@pytest.mark.root
@ROLES
@LOSSES
def test_rc_pingpong(lab, guests, role, is_lossy):
    pair = Pair(lab, guests, role, is_lossy)
    check_pingpong(*pair.ends)
    pair.finish(sent=True, received=True)


@pytest.mark.root
@ROLES
@LOSSES
@pytest.mark.parametrize("operation", ["write", "read", "send", "atomic"])
def test_perftest(lab, guests, operation, role, is_lossy):
    pair = Pair(lab, guests, role, is_lossy)
    check_perftest(*pair.ends, operation)
    is_source = (role == "client") != (operation == "read")
    pair.finish(sent=is_source, received=not is_source)


@pytest.mark.root
@pytest.mark.parametrize("operation", ["write", "read"])
def test_messages_longer_than_the_window(lab, guests, operation):
    """Soft-RoCE acknowledges only when it is asked to."""
    pair = Pair(lab, guests, "client")
    check_perftest(*pair.ends, operation, size=512 * 1024, count=8)
    pair.finish()


@pytest.mark.root
def test_the_rnic_waits_for_a_guest_that_has_no_receive_posted(lab, guests):
    pair = Pair(lab, guests, "client")
    check_perftest(*pair.ends, "send", size=64, options="--rx-depth=2")
    assert pair.finish()["rnr_naks_received"] > 0


@ROLES
def test_fasr_gives_way_to_go_back_n(lab, guests, role):
    pair = Pair(lab, guests, role, is_lossy=True, has_tap=False, settings={"rnic.recovery": "fasr"})
    check_rping(*pair.ends)
    counters = pair.finish(sent=True, received=True)
    assert (counters["recovery_declined"], counters["selective_naks_sent"]) == (1, 0)


@pytest.mark.parametrize("check", [check_rping, pytest.param(check_pingpong, marks=pytest.mark.root)],
                         ids=["by-cm", "without-cm"])
@pytest.mark.parametrize("settings", [table("rnic", congestion_control="hpcc"),
                                      table("rnic", congestion_control="nscc", entropy="reps")], ids=["hpcc", "reps"])
def test_a_newer_transport_gives_way_to_plain_roce(lab, guests, settings, check):
    pair = Pair(lab, guests, "client", has_tap=check is check_pingpong, settings=settings)
    check(*pair.ends)
    counters = pair.finish()
    assert (counters["receipts_declined"], counters["receipts_sent"]) == (1, 0)


@pytest.mark.root
@ROLES
def test_ud_pingpong(lab, guests, role):
    pair = Pair(lab, guests, role)
    check_pingpong(*pair.ends, service="ud", size=1000)
    counters = pair.finish()
    assert counters["datagrams_sent"] == counters["datagrams_received"] > 0


@pytest.mark.root
@ROLES
def test_uc_pingpong(lab, guests, role):
    pair = Pair(lab, guests, role)
    check_pingpong(*pair.ends, service="uc")
    counters = pair.finish()
    assert counters["received_messages"] == 100 and counters["acks_sent"] == 0


CM_LISTENS = "rdma resource show cm_id | grep -q LISTEN"


@ROLES
def test_a_memory_window_and_a_send_that_invalidates_it(lab, guests, role):
    pair = Pair(lab, guests, role, has_tap=False)
    client, server = pair.ends
    programs = {pair.rnic: build_example("windows", lab.folder, Path(__file__).parent), pair.guest: "windows"}
    server.serve(f"{programs[server]} server {server.address}", CM_LISTENS if role == "client" else "listening")
    for end in (client.attempt(f"{programs[client]} client {server.address}"), server.result()):
        assert "the window worked, and then was closed" in end.output, end.output


@ROLES
def test_rstream(lab, guests, role):
    pair = Pair(lab, guests, role, has_tap=False)
    client, server = pair.ends
    command = "rstream -S 20000 -C 10 -T v -T b"
    server.serve(f"{command} -b {server.address}", CM_LISTENS if role == "client" else "")
    asking = f"{command} -s {server.address}"
    report = wait_until(lambda: re.search(r"custom +19k +10 +1 ", client.attempt(asking).output),
                        "rstream's server to listen")
    assert report[0] in server.result().output


@ROLES
def test_multicast(lab, guests, role):
    pair = Pair(lab, guests, role, has_tap=False)
    sender, member = pair.ends
    command = "mckey -m 239.1.2.3 -C 10 -S 500 -b"
    member.serve(f"{command} {member.address}", "sleep 3" if role == "client" else "receiving data")
    assert "test complete" in sender.attempt(f"{command} {sender.address} -s").output
    assert "test complete" in member.result().output
    assert pair.finish()["datagrams_sent" if role == "client" else "datagrams_received"] == 10


@VERSIONS
def test_rnic_answers_a_ping_and_each_rejects_a_service_it_lacks(lab, guests, version):
    pair = Pair(lab, guests, "client", version=version, has_tap=False)

    pair.guest.run(f"ping -c 1 -w 60 {pair.rnic.address}")
    for client, server in (pair.ends, reversed(pair.ends)):
        assert NOTHING_LISTENS in client.attempt(f"rping -c -a {server.address} -C 1").output

    pair.finish()
