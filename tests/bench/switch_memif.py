"""The switch with full-size frames between two memif ports. A testpmd on the other CPU is both source and sink."""
from bench import looping_port, testpmd
from bench.benchmark import Benchmark, Running, require
from bench.looping_port import FAR, NEAR
from bench.memif_pair import FULL_FRAME_BYTES, RECEIVER_CPU, SENDER_CPU
from harness.frames import roce_frame, write_capture
from harness.lab import Lab, Link
from harness.scenario import table
from harness.topology import TOR_MACS

QPS = 32


def two_links(lab: Lab) -> tuple[Link, Link]:
    return lab.memif(testpmd.BUFFER_BYTES), lab.memif(testpmd.BUFFER_BYTES)


def load(lab: Lab, there: Link, back: Link) -> Running:
    frames = [roce_frame(TOR_MACS[1], TOR_MACS[0], NEAR.host(10), FAR.host(10), qpn=256 + qp, payload=bytes(4096))
              for qp in range(QPS)]
    source = f"net_pcap0,rx_pcap={write_capture(lab.folder / 'loop.pcap', frames)},infinite_rx=1"
    ends = testpmd.start(lab, SENDER_CPU, [source, there.client, back.client, looping_port.null_device(0)], 32,
                         testpmd.JUMBO_MBUFS, "--forward-mode=io", "--no-flush-rx")
    return Running(lambda seconds: testpmd.rates(ends, "Rx", 4, seconds)[2] * FULL_FRAME_BYTES * 8 / 1e9)


def spindrift(lab: Lab) -> Running:
    there, back = two_links(lab)
    settings = {"dpdk.lcores": [RECEIVER_CPU], "switch.mac": TOR_MACS[0],
                **table("route.far", prefix=FAR.prefix, ports=["back"])}
    for name, link in (("there", there), ("back", back)):
        settings |= table(f"port.{name}", device=link.server, role="fabric", peer_mac=TOR_MACS[1])
    switch = lab.switch("tor", settings).wait_until_polling()

    def check() -> None:
        # testpmd obeys no pause, so the buffer may fill while that is descheduled.
        counters = switch.shut_down()["switch"]
        require(counters["tx_packets"] > 0.99 * counters["rx_packets"], f"the switch dropped frames: {switch.drops}")
    return Running(load(lab, there, back).rate, check)


def peer(lab: Lab, burst: int) -> Running:
    there, back = two_links(lab)
    testpmd.start(lab, RECEIVER_CPU, [there.server, back.server], burst, testpmd.JUMBO_MBUFS, "--forward-mode=mac")
    return load(lab, there, back)


BENCHMARKS = [Benchmark("switch-memif", f"one lcore routes {FULL_FRAME_BYTES}-byte frames between memif ports", "Gb/s",
                        None, spindrift, testpmd.at_each_burst("mac", peer), crosses_cpus=True)]
