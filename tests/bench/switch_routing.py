"""The switch's packet rate on one lcore. Its port replays a capture for ever, and discards what is sent."""
import functools

from bench import testpmd
from bench.benchmark import Benchmark, require
from harness import CPUS
from harness.frames import roce_frame, write_capture
from harness.lab import Lab
from harness.topology import SUBNETS, TOR_MACS

QPS = 1024
FRAME_BYTES = 122
NEAR, FAR, _ = SUBNETS[4]


@functools.cache
def frames() -> list[bytes]:
    made = [roce_frame(TOR_MACS[1], TOR_MACS[0], NEAR.host(10 + qp % 32), FAR.host(10 + qp // 32), qpn=256 + qp)
            for qp in range(QPS)]
    assert {len(frame) for frame in made} == {FRAME_BYTES}
    return made


def looping_port(lab: Lab) -> str:
    return f"net_pcap0,rx_pcap={write_capture(lab.folder / 'loop.pcap', frames())},infinite_rx=1"


def spindrift(lab: Lab, seconds: int) -> float:
    switch = lab.switch("tor", {
        "dpdk.lcores": [CPUS[-1]], "switch.mac": TOR_MACS[0],
        "port.loop.device": looping_port(lab), "port.loop.role": "fabric", "port.loop.peer_mac": TOR_MACS[1],
        "route.far.prefix": FAR.prefix, "route.far.ports": ["loop"],
    }, "--duration", f"{seconds}s")
    counters = switch.finish()["switch"]
    received, sent = counters["rx_packets"], counters["tx_packets"]
    require(not switch.drops, f"the switch dropped frames: {switch.drops}")
    require(sent > QPS and abs(received - sent) <= QPS, f"the switch received {received} frames and sent {sent}")
    return float(sent) / seconds / 1e6


def peer(lab: Lab, seconds: int, burst: int) -> float:
    forwarder = testpmd.start(lab, CPUS[-1], looping_port(lab), burst, "--forward-mode=mac", "--no-flush-rx")
    return testpmd.packets_per_second(forwarder, "Tx", seconds) / 1e6


BENCHMARK = Benchmark(name="switch-routing", title=f"one lcore routes {FRAME_BYTES}-byte RoCEv2 frames of {QPS} QPs",
                      unit="Mpps", target_ratio=0.55, spindrift=spindrift, peers=testpmd.at_each_burst("mac", peer))
