"""Checks that a folder includes only folders that come before it, so that no two can form a ring."""
from pathlib import Path

from sources import included_headers


def under(top: str, folders: str) -> list[str]:
    return [str(Path(top, folder)) for folder in folders.split()]


COMMON = under("common", """os wire core net config capture scheme
                            driver driver/dpdk driver/virtual driver/replay""")
SWITCH = under("switch", """api buffer config queueing forwarding
                            balance balance/schemes/gemma balance/schemes/themis balance/schemes multicast pipeline""")
RNIC = under("rnic_emu", """api config memory qp recovery recovery/schemes/fasr recovery/schemes
                            congestion congestion/schemes entropy entropy/schemes
                            scheduler scheduler/schemes/palos scheduler/schemes
                            transport port objects cm device group verbs verbs/clock verbs/library verbs/service""")
APPS = under("apps", """cli output input keys topology traffic workload graph workload/kinds/stream workload/kinds/flows
                        workload/kinds/poisson workload/kinds/collective workload/kinds/broadcast
                        workload/kinds/trace workload/kinds/training workload/kinds
                        host programs results control scenario fabric
                        daemon report batch compare reproduce explain probe cmd""")
ORDER = [*COMMON, *SWITCH, *RNIC, *APPS]
UNRESTRICTED = ("examples", "tests")


def may_include(folder: str, other: str) -> bool:
    if other not in ORDER or ORDER.index(other) > ORDER.index(folder):
        return False
    # An engine does no I/O, and knows nothing of the other.
    if folder in (*SWITCH, *RNIC) and (other.startswith(("common/driver", "common/capture"))
                                       or (folder in RNIC and other in SWITCH)):
        return False
    # Nothing but its own list knows a scheme or a kind of workload.
    return all(seam in folder for seam in ("/schemes", "/kinds") if seam in other)


def violations(file: Path) -> list[str]:
    folder = str(file.parent)
    if file.parts[0] in UNRESTRICTED:
        return []
    if folder not in ORDER:
        return [f"{file}: in no layer; add its folder to scripts/layers.py"]
    return [f"{file}:{line}: {folder} may not include {header}"
            for line, header in included_headers(file, [Path(".")])
            if not may_include(folder, str(header.parent))]


def check(files: list[Path]) -> bool:
    found = [violation for file in files for violation in violations(file)]
    for violation in found:
        print(violation)
    return not found
