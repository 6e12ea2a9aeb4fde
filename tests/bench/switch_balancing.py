"""The packet rate of a source ToR under Themis and Gemma, and of Gemma's spine: one lcore, and a looping port.

Under Themis every frame must count as sprayed. Under both, the four uplinks must share the frames.
"""
from bench import looping_port, meter, ovs
from bench.benchmark import Benchmark, Running, require
from bench.looping_port import FAR, NEAR, QPS
from harness import CPUS, control
from harness.daemon import Daemon, Settings
from harness.lab import Lab
from harness.scenario import table
from harness.topology import TOR_MACS

UPLINKS = [f"up{n}" for n in range(4)]


def tor(host_device: str, load_balancer: str) -> Settings:
    settings = {"dpdk.lcores": [CPUS[-1]], "port.hosts.device": host_device,
                **table("switch", mac=TOR_MACS[0], gateway=NEAR.interface(1), load_balancer=load_balancer),
                **table("route.far", prefix=FAR.prefix, ports=UPLINKS)}
    for n, name in enumerate(UPLINKS):
        settings |= table(f"port.{name}", device=looping_port.null_device(1 + n), role="fabric", peer_mac=TOR_MACS[1])
    return settings


def require_balance(sent: list[int]) -> None:
    require(min(sent) > 0.7 * sum(sent) / len(sent), f"the uplinks did not share the frames: {sent}")


def themis(lab: Lab) -> Running:
    def check(switch: Daemon) -> None:
        counters, ports = switch.summary["switch"], switch.summary["nodes"]["tor"]["ports"]
        require(counters["sprayed_packets"] == counters["rx_packets"], f"not every request was sprayed: {counters}")
        require_balance([ports[name]["tx_packets"] for name in UPLINKS])
    return looping_port.forwarding(lab, tor(looping_port.device(lab), "themis"), check)


def gemma(lab: Lab) -> Running:
    """No queue grows, so Gemma leaves each flow where it is. Cutting a link afterwards shows that it had them all."""
    switch = lab.switch("tor", tor(looping_port.device(lab), "gemma")).wait_until_polling()

    def check() -> None:
        ports = control.ports(lab, "tor")
        sent = [ports[name]["tx_packets"] for name in UPLINKS]
        require_balance(sent)
        control.ctl(lab, "tor", "link", UPLINKS[0], "down")
        stranded = round(QPS * sent[0] / sum(sent))
        at_cut = control.counters(lab, "tor")["rx_packets"]
        switch.wait_until(lambda: control.counters(lab, "tor")["rx_packets"] > at_cut + QPS, "every QP's next frame")
        moved = looping_port.forwarded(switch)["reroutes"]
        require(abs(moved - stranded) <= 2, f"the cut uplink had {stranded} flows, and Gemma moved {moved}")
    return Running(lambda seconds: meter.switch_rate(lab, "tor", "rx_packets", seconds) / 1e6, check)


def gemma_spine(lab: Lab) -> Running:
    def check(switch: Daemon) -> None:
        counters = switch.summary["switch"]
        require(counters["control_frames"] == counters["rx_packets"] // 10, f"not one report in ten: {counters}")

    settings = {"dpdk.lcores": [CPUS[-1]], **table("switch", mac=TOR_MACS[0], load_balancer="gemma")}
    for name, device, subnet in (("near", looping_port.device(lab), NEAR), ("far", looping_port.null_device(0), FAR)):
        settings |= table(f"port.{name}", device=device, role="fabric", peer_mac=TOR_MACS[1])
        settings |= table(f"route.{name}", prefix=subnet.prefix, ports=[name])
    return looping_port.forwarding(lab, settings, check)


BALANCERS = (("themis", f"one lcore sprays {QPS} QPs over 4 uplinks", themis),
             ("gemma", f"one lcore scores the paths of {QPS} QPs over 4 uplinks", gemma))
BENCHMARKS = [
    *(Benchmark(f"switch-{name}", title, "Mpps", 0.7, start, looping_port.TESTPMD_TO_NULL)
      for name, title, start in BALANCERS),
    Benchmark("switch-gemma-spine", "one lcore forwards, and reports its queue for every tenth packet", "Mpps", 0.6,
              gemma_spine, looping_port.TESTPMD_TO_NULL),
    *(Benchmark(f"{name}-ovs", f"{title}, against OVS-DPDK", "Mpps", 1.5, start, ovs.ROUTING, obstacle=ovs.obstacle())
      for name, title, start in BALANCERS),
]
