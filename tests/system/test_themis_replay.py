"""configs/themis-replay.toml shows what its comments say, and the same bytes every time."""
import sys

from harness import ROOT, SWITCH
from system.feedback import roce_in
from system.judges import assert_icrcs_are_valid, assert_tshark_accepts

PORTS = ("host0", "up0", "up1")


def replay(lab, out="out", *flags):
    lab.run(SWITCH, "--config", ROOT / "configs/themis-replay.toml", "--clock", "virtual", "--out", out, *flags)
    return [lab.folder / out / f"{port}.pcap" for port in PORTS]


def feedback(*captures):
    return [(each.time_ns // 1000, "nak" if each.is_nak else "ack", each.psn)
            for each in roce_in(*captures) if each.is_feedback]


def test_one_nak_is_blocked_one_passed_and_one_generated(lab):
    host, *uplinks = replay(lab)

    assert feedback(host) == [(2, "ack", 1), (5, "nak", 3), (8, "ack", 5), (11, "nak", 6), (14, "ack", 9),
                              (17, "nak", 11), (20, "ack", 13)]
    assert feedback(*uplinks) == [(2, "ack", 1), (5, "ack", 2), (8, "ack", 5), (11, "nak", 6), (14, "ack", 9),
                                  (17, "ack", 10), (18, "nak", 11), (20, "ack", 13)]
    original, generated = ([each for each in roce_in(*side) if each.is_nak][-1] for side in ([host], uplinks))
    assert generated.likeness() == original.likeness(hops=1)
    assert generated.frame[-4:] == original.frame[-4:], "its ICRC is the one that scapy gave the receiver's"
    for capture in uplinks:
        assert_tshark_accepts(lab, capture)


def test_under_ecmp_every_nak_passes(lab):
    host, *uplinks = replay(lab, "out", "--set", "switch.load_balancer=ecmp")
    assert feedback(*uplinks) == feedback(host)


def test_icrcs_are_valid(lab, test_data):
    assert_icrcs_are_valid(lab, test_data, *replay(lab))


def test_output_repeats(lab):
    first, second = ([capture.read_bytes() for capture in replay(lab, out)] for out in ("first", "second"))
    assert first == second


def test_inputs_are_what_their_script_makes(lab):
    lab.run(sys.executable, ROOT / "scripts/themis_captures.py", "made")
    for name in (f"{port}.pcap" for port in PORTS):
        assert (lab.folder / "made" / name).read_bytes() == (ROOT / "configs/themis-replay" / name).read_bytes()
