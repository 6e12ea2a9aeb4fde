"""A Linux guest with a Soft-RoCE device, whose only link is a vhost-user socket. It needs neither root nor KVM."""
import re
from dataclasses import dataclass

from harness.lab import Lab
from harness.topology import Subnet
from interop.image import Image

MEMORY = "256M"
KERNEL_OPTIONS = "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off nokaslr no_timer_check cryptomgr.notests"
# Without offloads the guest sends whole frames with their checksums, as a wire would carry them.
OFFLOADS = ("csum", "gso", "host_tso4", "host_tso6", "host_ufo", "host_ecn",
            "guest_csum", "guest_tso4", "guest_tso6", "guest_ufo", "guest_ecn")


@dataclass(frozen=True)
class Outcome:
    output: str
    status: int


class Guest:
    """It outlives the switches that it is plugged into. Give one `device` as a port, and then call join()."""

    # GID 0 is link-local. With one address on eth0, GID 1 is that address.
    gid_index = 1
    # Of a Soft-RoCE device that has just been made.
    first_qpn = 17

    def __init__(self, lab: Lab, image: Image, number: int) -> None:
        link = lab.vhost()
        self.device = f"{link.server},client=1"
        self.address = ""
        self._number = number
        self._read_up_to = 0
        self._has_booted = self._is_busy = False
        # QEMU 7.2 crashes on vhost-user with MSI-X under software emulation, hence no vectors.
        nic = (f"virtio-net-pci,netdev=link,mac=02:00:00:00:00:{number:02},romfile=,vectors=0,"
               + ",".join(f"{offload}=off" for offload in OFFLOADS))
        self.qemu = lab.start(
            "qemu-system-x86_64", "-accel", "tcg", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
            "-m", MEMORY, "-object", f"memory-backend-memfd,id=ram,size={MEMORY},share=on",
            "-machine", "pc,memory-backend=ram",
            "-kernel", image.kernel, "-initrd", image.initramfs, "-append", KERNEL_OPTIONS,
            "-chardev", f"socket,id=socket,path={link.socket},server=on",
            "-netdev", "vhost-user,id=link,chardev=socket", "-device", nic)
        self.qemu.wait_for_output("waiting for connection")

    @property
    def is_idle(self) -> bool:
        return self.qemu.status is None and not self._is_busy

    def join(self, subnet: Subnet) -> None:
        """Takes an address and a new Soft-RoCE device, and waits until the gateway answers."""
        if not self._has_booted:
            self._read("guest is ready\n")
            self._has_booted = True
        self.address = subnet.host(self._number)
        self.run(f"join {subnet.interface(self._number)} {subnet.gateway}")

    def counter(self, name: str) -> int:
        return int(self.run(f"cat /sys/class/infiniband/rxe0/ports/1/hw_counters/{name}"))

    def attempt(self, command: str) -> Outcome:
        self._type(command)
        return self.result()

    def run(self, command: str) -> str:
        outcome = self.attempt(command)
        assert outcome.status == 0, f"`{command}` ended with status {outcome.status}:\n{outcome.output}"
        return outcome.output

    def serve(self, command: str, listening: str) -> None:
        """Starts a server, and returns once the shell test `listening` holds. Collect it with result()."""
        self._type(f"{command} >/tmp/server 2>&1 & until {listening} || ! kill -0 $!; do sleep 0.1; done;"
                   " echo server is up; wait $!; status=$?; cat /tmp/server; rm /tmp/server; exit $status")
        self._read("server is up\n")

    def result(self) -> Outcome:
        found = self._read(r"(?s)(.*?)exit status (\d+)\n")
        self._is_busy = False
        return Outcome(found[1], int(found[2]))

    def _type(self, command: str) -> None:
        self._is_busy = True
        self.qemu.type(command)

    def _read(self, pattern: str) -> re.Match[str]:
        found = self.qemu.wait_until(lambda: re.compile(pattern).search(self.qemu.stdout, self._read_up_to),
                                     f"the guest to print /{pattern}/")
        self._read_up_to = found.end()
        return found


class Guests:
    """Boots guests when they are first wanted, and again only if a test has left one in mid-command."""

    def __init__(self, lab: Lab, image: Image) -> None:
        self._lab, self._image = lab, image
        self._guests: dict[int, Guest] = {}

    def take(self, number: int) -> Guest:
        if number in self._guests and not self._guests[number].is_idle:
            self._guests.pop(number).qemu.kill()
        if number not in self._guests:
            self._guests[number] = Guest(self._lab, self._image, number)
        return self._guests[number]
