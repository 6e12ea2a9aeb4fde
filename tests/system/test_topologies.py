"""What a topology promises about a run: its hosts' numbers, and an ideal FCT that the engines reach."""
import csv

import pytest

from harness import SPINDRIFT

pytestmark = pytest.mark.patient

# The hosts are 1, 3 and 4. The slowest link is the first from host 1, and so the last for its ACKs.
TOPOLOGY = """\
6 3 5
0 2 5
1 0 10Gbps 1us 0
0 5 400Gbps 300ns 0
5 2 40Gbps 2us 0
2 3 100Gbps 1us 0
2 4 25Gbps 1us 0
"""


def run(lab, workloads, status=0):
    lab.write("t.txt", TOPOLOGY)
    lab.write("s.toml", '[topology]\nkind = "file"\nfile = "t.txt"\n[switch.ecn]\nenabled = false\n' + workloads)
    return lab.run(SPINDRIFT, "run", "s.toml", status=status)


def flows(lab):
    with open(lab.folder / "out/s/flows.csv", newline="") as file:
        return list(csv.DictReader(file))


def test_hosts_keep_the_numbers_of_their_file(lab):
    lab.write("flows.txt", "1\n4 1 3 1000 0\n")
    run(lab, '[workload.a]\nkind = "flows"\nfile = "flows.txt"\n[workload.b]\nkind = "incast"\nto = 3\n')
    assert sorted((row["workload"], row["src"], row["dst"]) for row in flows(lab)) == [
        ("a", "4", "1"), ("b", "1", "3"), ("b", "4", "3")]
    assert "no host 2; that node is a switch" in run(lab, '[workload.b]\nkind = "incast"\nto = 2\n', status=2).stderr


@pytest.mark.parametrize("op", ["write", "send", "read"])
def test_a_lone_message_takes_its_ideal_time_over_mixed_rates(lab, op):
    cases = [(size, *pair) for size in (1, 1024, 1025, 2049, 100_000) for pair in ((1, 3), (3, 1), (3, 4))]
    run(lab, "".join(f'[workload.w{n}]\nkind = "stream"\nop = "{op}"\nfrom = {source}\nto = {to}\nsize = {size}\n'
                     f'count = 1\nstart = "{n}ms"\n' for n, (size, source, to) in enumerate(cases)))
    assert len(flows(lab)) == len(cases)
    assert [row["fct_us"] for row in flows(lab)] == [row["ideal_us"] for row in flows(lab)]
