"""--check warns of what the host lacks, and still prints the config. `./dev pci` has the cases that need a NIC."""
import tomllib

import pytest

from harness import RNIC, ROOT, SPINDRIFT, SWITCH

ABSENT_NIC = "ffff:ff:1f.7"


@pytest.mark.parametrize("program, config, port", [(SWITCH, "tor.toml", "host0"), (RNIC, "rnic.toml", "eth0")])
def test_every_lack_is_a_warning(lab, program, config, port):
    checked = lab.run(program, "--config", ROOT / "configs/bare-metal" / config, "--check",
                      "--set", f"port.{port}.device={ABSENT_NIC}", "--set", f"port.{port}.lcore=1000",
                      "--set", "dpdk.lcores=[2,3,1000]")

    assert f"warning: port {port}: this host has no PCI device {ABSENT_NIC}" in checked.stderr
    assert "warning: dpdk.lcores: CPU 1000 is not available here" in checked.stderr
    assert tomllib.loads(checked.stdout)["port"][port]["device"] == ABSENT_NIC


def test_virtual_ports_need_nothing_but_their_folder(lab):
    def warnings(folder):
        config = (ROOT / "configs/tor0.toml").read_text().replace("/tmp", str(folder))
        return lab.run(SWITCH, "--config", lab.write("tor0.toml", config), "--check").stderr

    assert warnings(lab.folder) == ""
    assert warnings(lab.folder / "absent").count("cannot create") == 2


def test_live_scenario_is_checked_for_its_attached_devices(lab):
    scenario = ROOT / "configs/scenarios/attach.toml"
    name = next(iter(tomllib.loads(scenario.read_text())["attach"]))

    checked = lab.run(SPINDRIFT, "run", scenario, "--clock", "live", "--check",
                      "--set", f"attach.{name}.device={ABSENT_NIC}")

    assert f"warning: port {name}: this host has no PCI device {ABSENT_NIC}" in checked.stderr
