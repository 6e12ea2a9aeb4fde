"""NICs without hardware: null devices that tests/doubles gives a driver's habits, on a cable in shared memory."""
import itertools
import struct

from harness import BUILD
from harness.lab import Lab

# A driver's name, and what its source in DPDK 22.11.11 shows it to do.
IXGBE = "net_ixgbe forwards-pauses"
I40E = "net_i40e forwards-pauses drops-pauses"
HNS3 = "net_hns3 pfc fec"
BNXT = "net_bnxt greedy"
MLX5 = "mlx5_pci"

_serial = itertools.count()


class Cable:
    """Make it before the programs that use it. `a` and `b` are the devices at its ends."""

    def __init__(self, lab: Lab, a: str = IXGBE, b: str | None = None, megabits: int = 1000, mtu: int = 9000) -> None:
        number = next(_serial)
        self._file = lab.folder / f"cable{number}"
        self._file.write_bytes(struct.pack("=II", megabits, mtu))
        self.a, self.b = f"net_null{number}a", f"net_null{number}b"
        lab.environment |= {"LD_PRELOAD": str(BUILD / "tests/doubles/nic_double.so"),
                            f"NIC_DOUBLE_{self.a}": f"{self._file} 0 {a}",
                            f"NIC_DOUBLE_{self.b}": f"{self._file} 1 {b or a}"}

    def set_speed(self, megabits: int) -> None:
        """0 unplugs it."""
        with self._file.open("r+b") as file:
            file.write(struct.pack("=I", megabits))
