"""Address plans, and the switch configs that join two hosts by bridging or by routing."""
from dataclasses import dataclass
from typing import Any

from harness.daemon import Settings
from harness.lab import Link

TOR_MACS = ("02:00:00:00:01:00", "02:00:00:00:02:00")


@dataclass(frozen=True)
class Subnet:
    stem: str
    length: int

    def host(self, number: int) -> str:
        return f"{self.stem}{number}"

    def interface(self, number: int) -> str:
        return f"{self.host(number)}/{self.length}"

    @property
    def gateway(self) -> str:
        return self.host(1)

    @property
    def prefix(self) -> str:
        return self.interface(0)


# By IP version: the subnets below two ToRs, and that of the link between them.
SUBNETS = {4: (Subnet("198.18.0.", 24), Subnet("198.18.1.", 24), Subnet("192.0.2.", 24)),
           6: (Subnet("2001:db8::", 64), Subnet("2001:db8:1::", 64), Subnet("2001:db8:f::", 64))}


def tor(index: int, version: int, *host_devices: str) -> Settings:
    """A switch that bridges ports host0, host1... and is the gateway of their subnet."""
    return {"switch.mac": TOR_MACS[index], "switch.gateway": SUBNETS[version][index].interface(1),
            **{f"port.host{n}.device": device for n, device in enumerate(host_devices)}}


def uplinks(index: int, version: int, *links: Link, resolve_peer: bool = False) -> Settings:
    """Fabric ports up0, up1... to the other ToR, with an equal-cost route to its hosts."""
    other, between = 1 - index, SUBNETS[version][2]
    settings: Settings = {"route.far.prefix": SUBNETS[version][other].prefix,
                          "route.far.ports": [f"up{n}" for n in range(len(links))]}
    for n, link in enumerate(links):
        settings |= {f"port.up{n}.role": "fabric", f"port.up{n}.device": (link.server, link.client)[index]}
        if resolve_peer:
            settings |= {f"port.up{n}.address": between.interface(1 + index),
                         f"port.up{n}.peer": between.host(1 + other)}
        else:
            settings[f"port.up{n}.peer_mac"] = TOR_MACS[other]
    return settings


def host(device: str, subnet: Subnet, number: int) -> Settings:
    return {"port.eth0.device": device, "port.eth0.address": subnet.interface(number),
            "port.eth0.gateway": subnet.gateway}


def stream(to: str, name: str = "bulk", **keys: Any) -> Settings:
    return {f"workload.{name}.{key}": value for key, value in {"kind": "stream", "to": to, **keys}.items()}
