"""Daemons start in any order, stop cleanly, survive their peers, and say what went wrong."""
import signal

import pytest

from harness.topology import SUBNETS, host, stream, tor
from system.rack import KIB, MIB, PATIENT, Rack, assert_delivered

PROGRESS = r"bulk.*Gb/s"
ENDLESS = {"size": MIB, "duration": "100s"}
STOP_SIGNALS = pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)
LINKS = pytest.mark.parametrize("link", ["memif", "vhost"])


def busy_sender(rack, **workload):
    sender = rack.start_sender(**ENDLESS | workload)
    sender.wait_for_output(PROGRESS)
    return sender


@STOP_SIGNALS
@pytest.mark.parametrize("node", ["switch", "receiver"])
def test_signal_in_mid_transfer_returns_every_mbuf(lab, node, how):
    rack = Rack(lab)
    # The shaper keeps a queue standing in the switch.
    daemons = {"switch": rack.start_switch({"port.host1.rate": "200Mbps"}), "receiver": rack.start_receiver()}
    busy_sender(rack, depth=2)

    assert daemons[node].shut_down(how)["ok"] is True


@STOP_SIGNALS
def test_interrupted_sender_keeps_its_partial_result(lab, how):
    rack = Rack(lab)
    rack.start_switch()
    rack.start_receiver()
    sender = busy_sender(rack)

    status = sender.stop(how)

    assert status in (0, 1)
    assert sender.finish(status)["workloads"]["bulk"]["bytes"] > 0


def test_duration_ends_a_daemon(lab):
    rack = Rack(lab)
    for daemon in (rack.start_switch({}, "--duration", "200ms"), rack.start_receiver({}, "--duration", "200ms")):
        assert daemon.finish()["ok"] is True


@pytest.mark.parametrize("victim", ["switch", "receiver"])
def test_killed_peer_gives_a_named_error(lab, victim):
    rack = Rack(lab)
    daemons = {"switch": rack.start_switch(), "receiver": rack.start_receiver()}
    sender = busy_sender(rack)

    daemons[victim].kill()

    summary = sender.finish(status=1)
    assert summary["ok"] is False and summary["workloads"]["bulk"]["failed"] > 0
    for mention in ("RETRY_EXC_ERR", "QP", "PSN", "198.18.0.11"):
        assert mention in sender.stderr


@pytest.mark.parametrize("with_switch", [True, False], ids=["no peer", "no link"])
def test_absent_peer_is_given_up_on(lab, with_switch):
    rack = Rack(lab)
    if with_switch:
        rack.start_switch()

    sender = rack.start_sender({"rnic.connect_timeout": "500ms"}, count=1, size=KIB)

    assert sender.finish(status=1)["ok"] is False
    assert "198.18.0.11" in sender.stderr and "connect_timeout" in sender.stderr


@LINKS
def test_clients_may_start_before_their_server(lab, link):
    rack = Rack(lab, make_link=getattr(lab, link))
    sender = rack.start_sender(count=20, size=64 * KIB).wait_until_polling()
    rack.start_receiver().wait_until_polling()
    rack.start_switch()
    assert_delivered(sender, 20, 64 * KIB)


@LINKS
def test_killed_switch_is_replaced_under_a_running_host(lab, link):
    rack = Rack(lab, make_link=getattr(lab, link))
    switch, receiver = rack.start_switch(), rack.start_receiver()
    rack.transfer()

    switch.kill()
    assert rack.links[1].socket.exists(), "the stale socket is part of the test"
    switch = rack.start_switch()

    rack.transfer()
    receiver.shut_down()
    switch.shut_down()


@LINKS
def test_killed_hosts_are_replaced_under_a_running_switch(lab, link):
    rack = Rack(lab, make_link=getattr(lab, link))
    switch, receiver = rack.start_switch(), rack.start_receiver()

    busy_sender(rack).kill()
    rack.transfer()

    sender = busy_sender(rack)
    receiver.kill()
    sender.kill()
    receiver = rack.start_receiver()
    rack.transfer()

    receiver.shut_down()
    switch.shut_down()


def test_second_switch_does_not_take_a_socket_that_is_in_use(lab):
    rack = Rack(lab)
    rack.start_switch()

    intruder = lab.switch("tor1", tor(1, 4, rack.links[0].server))

    assert intruder.wait() in (1, 2)
    assert str(rack.links[0].socket) in intruder.stderr
    rack.start_receiver()
    rack.transfer()


def test_one_receiver_serves_several_senders_at_once(lab):
    links, subnet = [lab.memif() for _ in range(4)], SUBNETS[4][0]
    lab.switch("tor0", tor(0, 4, *(link.server for link in links)))
    receiver = lab.rnic("host0", host(links[0].client, subnet, 10))
    senders = [lab.rnic(f"host{n}", host(links[n].client, subnet, 10 + n) | PATIENT
                        | stream(subnet.host(10), count=20, size=256 * KIB)) for n in (1, 2, 3)]

    for sender in senders:
        assert_delivered(sender, 20, 256 * KIB)
    assert receiver.shut_down()["rnic"]["received_bytes"] >= 3 * 20 * 256 * KIB
