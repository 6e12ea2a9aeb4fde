"""Links flap and peers die under verified traffic, round after round. SPINDRIFT_SOAK_SECONDS asks for a long run.

Two ToRs, two spines and up to four RNICs, on memif links shaped to 10 Mb/s. The long streams are WRITEs under Themis
and nic-sr, SENDs under Gemma and go-back-N, and READs under ECMP and fasr. Each is a tenant under Palos. Guests
multicast too. A flapped link stays down until it has cost a frame.
The five daemons that ran throughout are compared with their state before the first round.
"""
import os
import re
import time
from pathlib import Path

import pytest

from harness import control
from system.busy_fabric import CLASSES, ENDLESS, QPS_EACH, BusyFabric, multicast_to, poll, streams_to
from system.rack import KIB
from system.two_racks import TWO_CPUS

SECONDS = float(os.environ.get("SPINDRIFT_SOAK_SECONDS", "0"))
SURVIVORS = ("host0", "host1", "tor0", "tor1", "spine0")
# For QPs that are meant to fail, so that they soon do.
DOOMED = {"rnic.ack_timeout": "30ms"}
# In KiB for each lcore. An mbuf becomes resident when a queue first needs it, and is not part of the heap.
MOST_GROWTH = {"RssAnon": 512, "VmRSS": 2048}
# host0 keeps a row of flows.csv for each message, in a vector that doubles.
KIB_PER_MESSAGE = 1 / 8


def flap(fabric, switch, port):
    """The link stays down until it has cost a frame."""
    def lost():
        return sum(row["frames"] for row in control.view(fabric.lab, switch, "drops"))
    before = lost()
    control.ctl(fabric.lab, switch, "link", port, "down")
    poll(lambda: lost() > before, "the flap to lose a frame")
    control.ctl(fabric.lab, switch, "link", port, "up")


def flap_a_host_link(fabric):
    flap(fabric, "tor1", "host0")


def flap_a_trunk(fabric):
    flap(fabric, "spine0", "right0")


def replace_a_spine(fabric):
    fabric.nodes["spine1"].kill()
    fabric.start_switch("spine1")
    for port in ("left0", "right0"):
        fabric.wait_for_frames("spine1", port, 5)


def complete_a_visit(fabric):
    brief = {"count": QPS_EACH, "size": 16 * KIB}
    again = fabric.start_rnic("guest0", streams_to("guest1", **brief) | streams_to("host1", **brief)
                              | multicast_to("guest1", "host1", **brief))
    results = [(result["bytes"], result["corrupt_bytes"]) for result in again.finish()["workloads"].values()]
    assert results == [(QPS_EACH * 16 * KIB, 0)] * (2 * len(CLASSES) + 1)


def cut_a_multicasts_tree(fabric):
    """The link stays down until the members have had more by another."""
    lab = fabric.lab

    def wait_for_more(switch, counter, count):
        enough = control.counters(lab, switch)[counter] + count
        return lambda: poll(lambda: control.counters(lab, switch)[counter] >= enough, f"{counter} at {switch}")

    has_begun, is_repaired = wait_for_more("tor1", "multicast_copies", 8), wait_for_more("tor0", "multicast_repairs", 1)
    # The cut can lose a resume, and a pause lasts 3.4 s at this rate. Four timeouts must outlast that.
    guest = fabric.start_rnic("guest0", multicast_to("guest1", "host1", count=1_000_000, size=16 * KIB)
                              | {"rnic.ack_timeout": "400ms"})
    has_begun()
    ([link],) = (group["links"] for group in control.view(lab, "tor0", "groups"))
    control.ctl(lab, "tor0", "link", link, "down")
    is_repaired()
    wait_for_more("tor1", "multicast_acks_sent", 8)()
    control.ctl(lab, "tor0", "link", link, "up")
    result = guest.shut_down()["workloads"]["multicast"]
    assert result["completed"] > 0 and (result["failed"], result["corrupt_bytes"]) == (0, 0)


def start_doomed_guest(fabric, peer):
    guest = fabric.start_rnic("guest0", streams_to(peer, **ENDLESS) | DOOMED)
    fabric.wait_for_frames("tor0", "guest", 60)
    # A QP that is still connecting would reach the peer's successor, and live on.
    poll(lambda: sum(qp["state"] == "rts" for qp in control.view(fabric.lab, "guest0", "qps")) ==
         len(CLASSES) * QPS_EACH, "all of the guest's QPs")
    return guest


def kill_a_sender(fabric):
    """host1 has to notice by itself. The next trouble starts this guest again."""
    start_doomed_guest(fabric, "host1").kill()


def replace_a_receiver(fabric):
    sender = start_doomed_guest(fabric, "guest1")
    fabric.nodes["guest1"].kill()
    fabric.start_rnic("guest1")

    results = sender.finish(status=1)["workloads"].values()
    assert all(result["errors"] and not result["corrupt_bytes"] for result in results)
    complete_a_visit(fabric)


TROUBLES = (kill_a_sender, replace_a_receiver, flap_a_host_link, flap_a_trunk, cut_a_multicasts_tree,
            replace_a_spine)


def wait_until_guests_are_forgotten(fabric):
    lab = fabric.lab
    poll(lambda: control.ports(lab, "tor0")["guest"]["link"] == "down", "guest0's link to be gone")
    poll(lambda: len(control.view(lab, "host1", "qps")) == len(CLASSES) * QPS_EACH, "host1 to have only host0's QPs")
    for tor in ("tor0", "tor1"):
        poll(lambda: control.counters(lab, tor)["themis_qps"] <= QPS_EACH, f"{tor} to track only host0's QPs")
        poll(lambda: control.counters(lab, tor)["hold_queues_in_use"] == 0, f"{tor} to hold no packet")
        poll(lambda: control.counters(lab, tor)["multicast_groups"] == 0, f"{tor} to have no group")


def footprint(fabric, name):
    process = Path(f"/proc/{fabric.nodes[name].pid}")
    status = (process / "status").read_text()
    return {**{key: int(re.search(rf"{key}:\s*(\d+) kB", status)[1]) for key in MOST_GROWTH},
            "descriptors": len(os.listdir(process / "fd")),
            "memif regions": (process / "maps").read_text().count("memif_region"),
            "neighbours": len(control.view(fabric.lab, name, "neighbours"))}


def footprints_at_rest(fabric):
    wait_until_guests_are_forgotten(fabric)
    return {name: footprint(fabric, name) for name in SURVIVORS}


@pytest.mark.parametrize("lcores", [1, pytest.param(2, marks=TWO_CPUS)], ids=["one_lcore", "two_lcores"])
def test_soak(lab, lcores):
    fabric = BusyFabric(lab, lcores)
    complete_a_visit(fabric)
    warm = footprints_at_rest(fabric)

    rounds, end = 0, time.monotonic() + SECONDS
    while rounds == 0 or time.monotonic() < end:
        for trouble in TROUBLES:
            trouble(fabric)
            fabric.wait_for_progress()
        rounds += 1

    last = footprints_at_rest(fabric)
    summaries = {name: fabric.nodes[name].shut_down() for name in ("guest1", *SURVIVORS, "spine1")}
    streams, served = summaries["host0"]["workloads"], summaries["host1"]["nodes"]["host1"]["served"]
    resent = summaries["host0"]["rnic"]["retransmitted_packets"]
    print(f"\n{rounds} rounds; host0 moved {sum(each['bytes'] for each in streams.values())} bytes"
          f" and resent {resent} packets; host1 served {served['flows']} QPs, of which {served['failed_flows']} failed")
    for name in SURVIVORS:
        print(name, ", ".join(f"{key} {warm[name][key]} to {value}" for key, value in last[name].items()))

    for result in streams.values():
        assert result["bytes"] > 0 and (result["failed"], result["corrupt_bytes"]) == (0, 0)
    assert served["corrupt_bytes"] == 0
    assert resent > 0 and served["failed_flows"] >= rounds, "the troubles missed the traffic"
    for name in ("host0", "host1", "guest1"):
        assert summaries[name]["rnic"]["icrc_errors"] == summaries[name]["rnic"]["recovery_gaps_open"] == 0
    assert summaries["tor1"]["switch"]["themis_qps_peak"] > QPS_EACH and summaries["tor0"]["switch"]["reroutes"] > 0
    for name in SURVIVORS:
        rows = KIB_PER_MESSAGE * sum(result["completed"] for result in summaries[name]["workloads"].values())
        for key, value in last[name].items():
            most = MOST_GROWTH[key] * lcores + rows if key in MOST_GROWTH else 0
            # Lcores share a ring of mbufs, which goes through all of them in turn. Their count is checked at the end.
            assert value - warm[name][key] <= most or (key, lcores) == ("VmRSS", 2), f"{name} has grown in {key}"
