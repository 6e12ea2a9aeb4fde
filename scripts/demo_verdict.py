"""Sums up one transfer of the demo from its nodes' results, and fails unless every byte arrived intact."""
import json
import sys
from pathlib import Path


def main(folder: Path) -> int:
    sender, switch = (json.loads((folder / node / "summary.json").read_text()) for node in ("host0", "tor0"))
    bulk = sender["workloads"]["bulk"]
    if not sender["ok"] or bulk["completed"] != bulk["messages"] or bulk["corrupt_bytes"] != 0:
        print(f"demo: the transfer did not verify: {bulk}", file=sys.stderr)
        return 1
    print(f"Verified all {bulk['bytes']:,} bytes at a goodput of {bulk['goodput_gbps']:.2f} Gb/s"
          f" ({switch['switch']['drops']['fault']:,} frames lost, {sender['rnic']['retransmitted_packets']:,} resent)")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
