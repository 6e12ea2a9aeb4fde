"""The packet rate of a source ToR under Themis and Gemma: one lcore, a looping host port and four uplinks."""
import time

from bench import looping_port, ovs
from bench.benchmark import Benchmark, require
from bench.looping_port import FAR, NEAR, QPS
from harness import CPUS, control
from harness.daemon import Daemon
from harness.lab import Lab
from harness.scenario import table
from harness.topology import TOR_MACS

UPLINKS = [f"up{n}" for n in range(4)]


def start(lab: Lab, load_balancer: str, *flags: str) -> Daemon:
    settings = {"dpdk.lcores": [CPUS[-1]], "port.hosts.device": looping_port.device(lab),
                **table("switch", mac=TOR_MACS[0], gateway=NEAR.interface(1), load_balancer=load_balancer),
                **table("route.far", prefix=FAR.prefix, ports=UPLINKS)}
    for n, name in enumerate(UPLINKS):
        settings |= table(f"port.{name}", device=f"net_null{n},no-rx=1", role="fabric", peer_mac=TOR_MACS[1])
    return lab.switch("tor", settings, *flags)


def require_balance(sent: list[int]) -> None:
    require(min(sent) > 0.7 * sum(sent) / len(sent), f"the uplinks did not share the frames: {sent}")


def themis(lab: Lab, seconds: float) -> float:
    switch = start(lab, "themis", "--duration", f"{seconds}s")
    sent = looping_port.forwarded(switch)
    counters, ports = switch.summary["switch"], switch.summary["nodes"]["tor"]["ports"]
    require(counters["sprayed_packets"] == counters["rx_packets"], f"not every request was sprayed: {counters}")
    require_balance([ports[name]["tx_packets"] for name in UPLINKS])
    return sent / seconds / 1e6


def gemma(lab: Lab, seconds: float) -> float:
    """No queue grows, so Gemma leaves each flow where it is. Cutting a link afterwards shows that it had them all."""
    switch = start(lab, "gemma").wait_until_polling()
    time.sleep(seconds)
    ports = control.ports(lab, "tor")
    sent = [ports[name]["tx_packets"] for name in UPLINKS]
    require_balance(sent)

    control.ctl(lab, "tor", "link", UPLINKS[0], "down")
    stranded = round(QPS * sent[0] / sum(sent))
    at_cut = control.counters(lab, "tor")["rx_packets"]
    switch.wait_until(lambda: control.counters(lab, "tor")["rx_packets"] > at_cut + QPS, "every QP's next frame")
    moved = switch.shut_down()["switch"]["reroutes"]
    require(abs(moved - stranded) <= 2, f"the cut uplink had {stranded} flows, and Gemma moved {moved}")
    looping_port.forwarded(switch)
    return float(sum(sent) / ports["hosts"]["time_s"] / 1e6)


BALANCERS = (("themis", f"one lcore sprays {QPS} QPs over 4 uplinks", themis),
             ("gemma", f"one lcore scores the paths of {QPS} QPs over 4 uplinks", gemma))
AGAINST_TESTPMD = [Benchmark(name=f"switch-{name}", title=title, unit="Mpps", target_ratio=0.55, spindrift=measure,
                             peers=looping_port.TESTPMD_MAC) for name, title, measure in BALANCERS]
AGAINST_OVS = [Benchmark(name=f"{name}-ovs", title=f"{title}, against OVS-DPDK", unit="Mpps", target_ratio=1.5,
                         spindrift=measure, peers=ovs.ROUTING, obstacle=ovs.obstacle())
               for name, title, measure in BALANCERS]
