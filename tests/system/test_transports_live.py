"""Each of the newer transports moves verified data between two RNIC processes, through a switch process."""
import pytest

from harness.scenario import table
from system.rack import KIB, Rack
from system.transports import CONTROLS, TRIMMING

COUNT, SIZE = 8, 128 * KIB
# A process that loses its CPU must not look like a lost packet, nor like a queue that Swift answers with its least
# window, which is one packet in 1,000 round trips.
CALM = {"rnic.ack_timeout": "10s", "rnic.swift.base_target": "100ms"}


def transfer(lab, rnic, switch={}, op="write", receiver=None):
    """The counters of the sender, the switch and the receiver."""
    rack = Rack(lab)
    tor, peer = rack.start_switch(switch), rack.start_receiver(CALM | (rnic if receiver is None else receiver))
    sender = rack.transfer(COUNT, SIZE, CALM | rnic, op=op).summary["rnic"]
    served = peer.shut_down()["rnic"]
    assert served["icrc_errors"] == 0
    return sender, tor.shut_down()["switch"], served


@pytest.mark.parametrize("op", ["write", "read"])
@pytest.mark.parametrize("key, scheme", [*(("congestion_control", each) for each in CONTROLS),
                                         ("entropy", "oblivious"), ("entropy", "reps")])
def test_a_scheme_moves_data(lab, key, scheme, op):
    sender, _, served = transfer(lab, {f"rnic.{key}": scheme}, op=op)

    assert (sender if op == "read" else served)["receipts_sent"] >= COUNT * SIZE // KIB
    assert sender["receipts_declined"] == served["receipts_declined"] == 0


def test_a_slow_port_trims_and_all_arrives(lab):
    sender, switch, served = transfer(lab, table("rnic", congestion_control="nscc", trimmed_priorities=[3]),
                                      TRIMMING | {"port.host1.rate": "200Mbps", "switch.trim.depth": "16KiB"})

    assert 0 < served["trimmed_packets"] <= switch["trimmed"]
    assert sender["retransmitted_packets"] > 0


def test_a_peer_without_receipts_gets_plain_roce(lab):
    sender, _, served = transfer(lab, {"rnic.congestion_control": "hpcc"}, receiver={})

    assert (sender["receipts_declined"], served["receipts_sent"], served["drops"]["bad_opcode"]) == (1, 0, 0)
