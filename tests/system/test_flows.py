"""An RNIC process runs a flow file and Poisson arrivals."""
import csv

from harness.topology import SUBNETS, host
from system.rack import PATIENT, Rack


def test_flows_and_poisson_reach_a_peer(lab):
    flows, cdf = lab.folder / "flows.csv", lab.folder / "sizes.txt"
    flows.write_text("src,dst,bytes,start_us\n198.18.0.10,198.18.0.11,70000,2000000\n"
                     "198.18.0.12,198.18.0.11,5,2000100\n0,1,300,2005000\n")
    later = lab.write("later.txt", "1\n0 1 3 100 2.1\n")
    cdf.write_text("0 0\n20000 1\n")
    workloads = {
        "workload.listed.kind": "flows", "workload.listed.file": str(flows),
        "workload.listed.hosts": ["198.18.0.10", "198.18.0.11"],
        "workload.later.kind": "flows", "workload.later.file": str(later),
        "workload.later.hosts": ["198.18.0.10", "198.18.0.11"],
        "workload.drawn.kind": "poisson", "workload.drawn.cdf": str(cdf), "workload.drawn.to": ["198.18.0.11"],
        "workload.drawn.host_load": 0.05, "workload.drawn.duration": "200ms", "port.eth0.rate": "1Gbps"}
    rack = Rack(lab)
    rack.start_switch()
    rack.start_receiver()
    sender = lab.rnic("host0", host(rack.links[0].client, SUBNETS[4][0], 10) | PATIENT | workloads)

    listed, drawn = (sender.finish()["workloads"][name] for name in ("listed", "drawn"))
    assert (listed["completed"], listed["bytes"], listed["corrupt_bytes"]) == (2, 70300, 0)
    assert 80 < drawn["completed"] == drawn["messages"] < 170
    assert (drawn["corrupt_bytes"], drawn["slowdown"]) == (0, None)
    with open(lab.folder / "out/host0/flows.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 3 + drawn["messages"]
    assert [float(row["start_us"]) >= 120_000 for row in rows if row["workload"] == "later"] == [True]
    assert {(row["src"], row["dst"], row["status"]) for row in rows} == {("198.18.0.10", "198.18.0.11", "ok")}
