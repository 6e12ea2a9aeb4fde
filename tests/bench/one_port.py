"""One port on two lcores, against the same on one. Two CPUs cannot also hold a peer.

The switch's port loops a capture on each of its queues, and discards what is sent. The RNIC's is an answering stub,
the mirror of tests/doubles, so each lcore does the work of both ends of its QPs.
"""
from bench import looping_port, meter
from bench.benchmark import Benchmark, Contender, Running, require
from bench.looping_port import FAR, FRAME_BYTES, NEAR
from bench.memif_pair import FOR_EVER, GIGABIT
from harness import BUILD, CPUS
from harness.frames import write_capture
from harness.lab import Lab
from harness.scenario import table
from harness.topology import TOR_MACS, host, stream

QPS = 16


def switch_on(cpus: list[int]) -> Contender:
    def start(lab: Lab) -> Running:
        frames = looping_port.frames(NEAR, FAR)
        captures = [write_capture(lab.folder / f"loop{n}.pcap", frames[n::len(cpus)]) for n in range(len(cpus))]
        device = "net_pcap0,infinite_rx=1" + "".join(f",rx_pcap={capture}" for capture in captures)
        return looping_port.forwarding(lab, {
            "dpdk.lcores": cpus, "switch.mac": TOR_MACS[0], **table("route.loop", prefix=FAR.prefix, ports=["loop"]),
            **table("port.loop", device=device, queues=len(cpus), role="fabric", peer_mac=TOR_MACS[1])})
    return start


def rnic_on(cpus: list[int], **variables: str) -> Contender:
    def start(lab: Lab) -> Running:
        lab.environment |= {"LD_PRELOAD": str(BUILD / "tests/doubles/mirror.so"), **variables}
        lab.rnic("host", {
            "dpdk.lcores": cpus, "rnic.path_mtu": 4096, **host("net_null0", NEAR, 10),
            **table("neighbour.mirror", address=NEAR.host(11), mac=TOR_MACS[1]),
            **stream(NEAR.host(11), size="64KiB", qps=QPS, depth=4, duration=FOR_EVER, verify=False)
        }).wait_until_polling()
        meter.wait_for_traffic(lab, "host")

        def check() -> None:
            # It is not shut down, since one lane would hang up on the QPs of the other.
            qps, rows = meter.views(lab, "host", "qps", "counters")
            counters = {row["counter"]: row["value"] for row in rows}
            require(len(qps) == 2 * QPS and counters["qp_errors"] == counters["naks_sent"] == 0
                    and counters["retransmitted_packets"] < 0.01 * counters["data_packets"],
                    f"the RNIC did not serve its own QPs without loss: {counters}")
        return Running(lambda seconds: meter.delivered_bytes_per_second(lab, "host", seconds) / GIGABIT, check)
    return start


BENCHMARKS = [
    Benchmark("switch-two-queues", f"one looping port routes {FRAME_BYTES}-byte frames on two lcores", "Mpps", 1.7,
              switch_on(CPUS[-2:]), {"one lcore": switch_on(CPUS[-1:])}),
    Benchmark("rnic-two-lcores", "an RNIC on two lcores writes 64 KiB messages to itself, by a mirror", "Gb/s", 1.7,
              rnic_on(CPUS[-2:]), {"one lcore": rnic_on(CPUS[-1:])}),
    Benchmark("rnic-crossed-lcores", "the same, with every frame arriving on the other lcore's queue", "Gb/s", None,
              rnic_on(CPUS[-2:], MIRROR_CROSSES="1"), {"one lcore": rnic_on(CPUS[-1:])}),
]
