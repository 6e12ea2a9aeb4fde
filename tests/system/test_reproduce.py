"""`spindrift reproduce` runs what a paper's file needs, and judges its claims by the runs' own results."""
import csv
import json

import pytest

from harness import ROOT, SPINDRIFT
from harness.daemon import as_toml
from harness.scenario import star, workload

pytestmark = pytest.mark.patient

# 1,000 or 4,000 bytes from each of two hosts, and ten times the latter with --full.
PAPER = """\
title = "A | paper"
scaled_text = "It is smaller."

[base]
scenario = "s.toml"
figure = "workloads/*/bytes"

[part]
small = { set = "workload.burst.size=1000" }
large = { set = "workload.burst.size=40000", scaled = "workload.burst.size=4000", label = "Large" }
kb = { factor = 0.001 }
"""
SCENARIO = star(3) | workload("incast", "burst", to=0)


def claim(name="c", **keys):
    keys = {"text": name, "of": "large", "published": 1} | keys
    return f"[claim.{name}]\n" + "".join(f"{key.rstrip('_')} = {json.dumps(value)}\n" for key, value in keys.items())


def reproduce(lab, text, *flags, status=0):
    lab.write("s.toml", as_toml(SCENARIO))
    return lab.run(SPINDRIFT, "reproduce", lab.write("p.toml", PAPER + text).name, *flags, status=status)


def rows(lab):
    with open(lab.folder / "out/reproduce/reproduce.csv", newline="") as file:
        return list(csv.reader(file))


def test_each_form_and_verdict(lab):
    cases = {
        "near": ({"published": 8800}, ["8800", "8000", "reproduced"]),
        "far": ({"published": 9000}, ["9000", "8000", "differs"]),
        "better": ({"published": 9000, "better": "lower"}, ["9000", "8000", "exceeded"]),
        "worse": ({"published": 9000, "better": "higher", "cause": "Because."}, ["9000", "8000", "differs"]),
        "inside": ({"of": ["large", "kb"], "published": [2, 8]}, ["2 to 8", "8", "reproduced"]),
        "outside": ({"of": ["large", "kb"], "published": [2, 7.9]}, ["2 to 7.9", "8", "differs"]),
        "ratio": ({"as_": "ratio", "against": "small", "published": 4}, ["4", "4", "reproduced"]),
        "percent": ({"as_": "percent", "against": "small"}, ["1", "400", "differs"]),
        "more": ({"as_": "percent-more", "against": "small"}, ["1", "300", "differs"]),
        "less": ({"as_": "percent-less", "against": "small"}, ["1", "-300", "differs"])}
    output = reproduce(lab, "".join(claim(name, **keys) for name, (keys, _) in cases.items())).stdout

    assert rows(lab) == [["paper", "claim", "published", "measured", "verdict"],
                         *(["p", name, *row] for name, (_, row) in cases.items())]
    assert "differs [1]" in output and "[1] Because." in output and "scaled down" in output
    assert len(list(lab.folder.glob("out/reproduce/p/*/summary.json"))) == 2 * 3


def test_both_sizes_keep_their_runs_and_resume(lab):
    reproduce(lab, claim())
    assert "scaled down" not in reproduce(lab, claim(), "--full").stdout
    assert rows(lab)[1][3] == "80000"
    assert "3 of 3 runs are already finished" in reproduce(lab, claim()).stderr
    assert "0 of 3 runs are already finished" in reproduce(lab, claim(), "--set", "topology.hosts=4").stderr
    assert rows(lab)[1][3] == "12000"


def test_a_range_is_that_of_the_seeds(lab):
    lossy = """[part.lossy]
set = 'fault.f={kind="loss",from="*",to="*",probability=0.05}'
figure = "rnic/retransmitted_packets"
seeds = 4
"""
    output = reproduce(lab, lossy + claim(of=["large", "lossy"]), "--full").stdout
    resent = [json.loads(file.read_text())["rnic"]["retransmitted_packets"]
              for file in lab.folder.glob("out/reproduce/p-full/*/summary.json")]

    assert len(resent) == 4 and float(rows(lab)[1][3]) == sum(resent) / 4
    assert f"({min(resent)} to {max(resent)})" in output


def test_a_plot_is_a_table_of_the_results_page(lab):
    reproduce(lab, """[plot.p]
title = "Bytes"
x = ["small", "large"]
x_label = "Size"
y_label = "KB"
series = "kb"
published.kb.values = [3]
""")
    page = (lab.folder / "out/reproduce/results.md").read_text()
    assert "## A \\| paper\n\nIt is smaller." in page
    assert "| Size | kb | kb, published |\n| --- | --- | --- |\n| small | 2 | 3 |\n| Large | 8 | - |" in page


def test_a_failed_run_gives_no_verdict(lab):
    reproduce(lab, claim(), "--set", 'fault.f={kind="loss",from="*",to="*",probability=1}', status=1)
    assert rows(lab)[1] == ["p", "c", "1", "", ""]


def test_a_mistyped_figure_costs_only_its_claim(lab):
    errors = reproduce(lab, '[part.f]\nfigure = "rnic/nak"\n' + claim(of="f") + claim("d"), status=1).stderr
    assert '"rnic/nak" matches no number' in errors
    assert [row[3] for row in rows(lab)[1:]] == ["", "8000"]


@pytest.mark.parametrize("text, flags, cause", [
    (claim(of="huge"), [], 'claim.c.of: there is no part named "huge"'),
    (claim(published=[2, 1]), [], "the low and then the high end"),
    (claim(as_="ratio"), [], "against"),
    ("", [], "at least one [claim.NAME]"),
    ('[part."../up"]\n' + claim(), [], "it names folders"),
    (claim(), ["--set", "topology.host=2"], "did not pass its check"),
    (claim(), ["temis"], "there is no paper named"),
])
def test_bad_input_is_named(lab, text, flags, cause):
    assert cause in reproduce(lab, text, *flags, status=2).stderr


def test_cepheus_and_palos_keep_their_verdicts(lab):
    """Those two take seconds. The others' mechanisms have tests of their own."""
    lab.run(SPINDRIFT, "reproduce", "cepheus", "Palos")
    page = (ROOT / "docs/reference/measurements.md").read_text()
    unscaled = [row for row in rows(lab)[1:] if "large group" not in row[1]]

    assert len(unscaled) == 15
    for _, text, published, measured, verdict in unscaled:
        assert f"| {text} | {published} | {float(measured):.3g} | {verdict} |" in page
