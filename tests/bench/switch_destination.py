"""The packet rate of a destination ToR. Themis judges its NAKs, and Gemma looks for moved flows but finds none.

A looping capture would repeat its PSNs, so both contenders' ports follow a script, by the double of that name.
One packet in 16 is overtaken by the next, and the receiver NAKs it.
"""
import functools
from typing import Callable

from scapy.contrib.roce import AETH

from bench import looping_port, testpmd
from bench.benchmark import Benchmark, Running, require
from bench.looping_port import FAR, NEAR, QPS
from bench.switch_balancing import UPLINKS, tor
from harness import BUILD, CPUS
from harness.daemon import Daemon
from harness.frames import roce_frame
from harness.lab import Lab
from harness.scenario import table
from harness.topology import TOR_MACS

PACKETS_PER_LAP = 16  # of each QP, as the double takes it to be
LATE = PACKETS_PER_LAP - 2
HOSTS, HOST_MAC = 32, "02:00:00:00:01:01"
BURST = 32
RC_ACKNOWLEDGE, SEQUENCE_ERROR = 0x11, 0x60
PSN = slice(51, 54)


@functools.cache
def script() -> bytes:
    """Each record is a port, a length and a frame. The hosts' port is 0."""
    ends = [(FAR.host(10 + qp // HOSTS), NEAR.host(10 + qp % HOSTS)) for qp in range(QPS)]
    requests = [roce_frame(TOR_MACS[1], TOR_MACS[0], *ends[qp], qpn=256 + qp) for qp in range(QPS)]
    # Both directions of a QP have one UDP source port.
    naks = [roce_frame(HOST_MAC, TOR_MACS[0], *reversed(ends[qp]), qpn=0x800100 + qp, opcode=RC_ACKNOWLEDGE,
                       payload=bytes(AETH(syndrome=SEQUENCE_ERROR))) for qp in range(QPS)]

    def record(port: int, frame: bytes, psn: int) -> bytes:
        return bytes([port, len(frame)]) + frame[:PSN.start] + (psn % 2**24).to_bytes(3, "big") + frame[PSN.stop:]

    records = []
    for turn in range(PACKETS_PER_LAP):
        by_port: list[list[bytes]] = [[] for _ in range(1 + len(UPLINKS))]
        for qp in range(QPS):
            # The QPs are at different places, so that their NAKs are spread out.
            sent = turn + qp % PACKETS_PER_LAP
            place, in_order = sent % PACKETS_PER_LAP, qp * 0x9e37 + sent
            psn = in_order + (0 if place < LATE else 1 if place == LATE else -1)
            uplink = 1 + (psn + qp // 3) % len(UPLINKS)
            by_port[uplink].append(record(uplink, requests[qp], psn))
            if place == LATE:
                by_port[0].append(record(0, naks[qp], in_order))
        for first in range(0, QPS, BURST):
            records += [each for port in by_port[1:] for each in port[first:first + BURST]]
        records += by_port[0]
    return b"".join(records)


def follow_script(lab: Lab) -> None:
    (lab.folder / "script").write_bytes(script())
    lab.environment |= {"LD_PRELOAD": str(BUILD / "tests/doubles/script.so"), "PORT_SCRIPT": str(lab.folder / "script")}


def check_filtering(switch: Daemon) -> None:
    counters = switch.summary["switch"]
    naks = counters["rx_packets"] / (PACKETS_PER_LAP + 1)
    # Each thaw finds the timers run out, so a few are judged otherwise.
    require(counters["naks_blocked"] > 0.98 * naks, f"too few of {naks:.0f} NAKs were blocked: {counters}")


def destination(load_balancer: str, check: Callable[[Daemon], None], lab: Lab) -> Running:
    follow_script(lab)
    settings = tor(looping_port.null_device(0), load_balancer)
    for n in range(HOSTS):
        settings |= table(f"neighbour.host{n}", address=NEAR.host(10 + n), mac=HOST_MAC, port="hosts")
    return looping_port.forwarding(lab, settings, check)


def peer(lab: Lab, burst: int) -> Running:
    follow_script(lab)
    devices = [looping_port.null_device(n) for n in range(1 + len(UPLINKS))]
    return testpmd.forwarding(lab, CPUS[-1], devices, burst, "--port-topology=chained")


def check_delivery(switch: Daemon) -> None:
    delivered = switch.summary["nodes"]["tor"]["ports"]["hosts"]["tx_packets"]
    require(delivered > 0.94 * switch.summary["switch"]["rx_packets"], f"only {delivered} frames reached the hosts")


BENCHMARKS = [
    Benchmark("switch-themis-filtering", f"one lcore tracks {QPS} QPs, and blocks a NAK for every 16 packets", "Mpps",
              0.6, functools.partial(destination, "themis", check_filtering), testpmd.at_each_burst("mac", peer)),
    Benchmark("switch-gemma-destination", f"one lcore under Gemma takes {QPS} QPs down to 32 hosts", "Mpps",
              0.6, functools.partial(destination, "gemma", check_delivery), testpmd.at_each_burst("mac", peer)),
]
