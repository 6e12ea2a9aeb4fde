"""A run's report.html opens offline in a browser, and draws what the other result files say."""
import csv
import json
import re
from xml.etree import ElementTree

import pytest

from harness import ROOT, SPINDRIFT
from harness.browser import DESKTOP_WIDTH, Chromium
from harness.scenario import run, star, table, workload
from system.pages import (HOSTILE, INCAST, PHONE_WIDTH, RUN_CHARTS, STORAGE, area_under, as_number, cells, change,
                          check_bins, checked_charts, choose, compare, in_one_browser, links, path_of, percentile,
                          saved, saved_rows, saved_texts, show, table_rows, text, texts, tooltip)

pytestmark = pytest.mark.patient


def test_a_run_shows_its_own_figures_and_repeats_to_the_byte(lab, browser):
    result = run(lab, INCAST)
    charts = show(browser, result.folder)
    assert set(charts) == RUN_CHARTS | {"PFC pauses over time"}
    summary = result.summary
    burst = summary["workloads"]["burst"]
    fcts = {point["y"]: point["x"] for point in charts["Flow completion times"]["series"]["burst"]}
    assert [fcts[50], fcts[100]] == pytest.approx([burst["fct_us"]["p50"], burst["fct_us"]["max"]], rel=1e-3)
    assert charts["p99 slowdown by flow size"]["series"]["burst"] == pytest.approx([burst["slowdown"]["p99"]], rel=1e-3)
    assert area_under(charts["Goodput over time"]["series"]["burst"]) * 125 == pytest.approx(3e6, rel=1e-3)
    assert area_under(charts["PFC pauses over time"]["series"]["host → leaf"]) * 1000 == pytest.approx(
        summary["rnic"]["paused_ns"], rel=1e-2)
    assert max(point["y"] for point in charts["Deepest queue over time"]["series"]["leaf → host"]) * 1000 == (
        pytest.approx(max(int(row["queue_bytes"] or 0) for row in result.rows("series.csv"))))

    loads = dict(re.findall(r"(host\d) ↔ leaf0: ([\d.]+)%", " ".join(texts(browser, "path title"))))
    assert 95 < float(loads["host0"]) <= 100
    assert [float(loads[f"host{host}"]) * 3 for host in (1, 2, 3)] == pytest.approx(
        [float(loads["host0"])] * 3, rel=0.01)

    first = (result.folder / "report.html").read_bytes()
    assert b"Chart.js Contributors" in first
    assert (run(lab, INCAST).folder / "report.html").read_bytes() == first


DAMAGES = [
    ("console.error('oops');", "the console"),
    ("noSuchFunction();", "the console"),
    ("document.body.append(Object.assign(new Image(), {src: 'beside.png'}));", "a request"),
    ("Object.values(Chart.instances)[0].hide(0);", "a blank chart"),
]


def test_a_damaged_report_fails_these_checks(lab, browser):
    page = run(lab, INCAST).folder / "report.html"
    unguarded = page.read_text().replace("Content-Security-Policy", "none")
    # Firefox does not tell of requests for files.
    for damage, finding in (each for each in DAMAGES if isinstance(browser, Chromium) or each[1] != "a request"):
        page.write_text(unguarded.replace("</body>", f"<script>{damage}</script></body>"))
        with pytest.raises(AssertionError, match=finding):
            show(browser, page.parent)


@in_one_browser
def test_a_thousand_hosts_are_drawn_in_groups(lab, browser):
    result = run(lab, {"payload": "elided", **table("topology", kind="fat-tree", k=16),
                       **workload("permutation", size="64KB")})
    assert set(show(browser, result.folder)) >= RUN_CHARTS
    assert {"1,024 × host", "128 × leaf", "128 × agg", "64 × core"} <= set(texts(browser, "svg text"))
    assert len(texts(browser, "svg g > title")) == 4 * 32
    bundles = texts(browser, "path title")
    assert sum(int(re.search(r"of (\d+) links", bundle)[1]) for bundle in bundles) == 3 * 1024
    assert (result.folder / "report.html").stat().st_size < 400_000


@pytest.mark.parametrize("scenario, flags, status, words", [
    (star(2, rate="100Mbps"), ["--clock", "live", "--duration", "50ms"], 0,
     ["OK", "had no workload", "paused no port"]),
    (INCAST, ["--duration", "50us"], 0, ["PARTIAL", "0 of 3"]),
    ({**INCAST, **table("fault.cut", kind="down", from_="leaf0", to="host0")}, [], 1,
     ["FAILED", "burst: ", "No message completed"]),
], ids=["idle", "partial", "failed"])
def test_a_run_without_results_says_so(lab, browser, scenario, flags, status, words):
    assert "Spread of link load" in show(browser, run(lab, scenario, *flags, status=status).folder)
    assert [word for word in words if word not in text(browser)] == []


@in_one_browser
def test_many_workloads_are_drawn_a_few_at_a_time(lab, browser):
    scenario = star(2)
    for index in range(70):
        scenario |= workload("stream", f"w{index:02}", from_=0, to=1, size=1000 + index, count=2)
    folder = run(lab, scenario).folder
    assert list(show(browser, folder)["Goodput over time"]["series"]) == [f"w{index:02}" for index in range(6, 14)]
    assert "64 of 70 workloads" in text(browser)
    choose(browser, 0, 7)
    assert "w69" in checked_charts(browser, folder / "report.html")["Goodput over time"]["series"]


def test_names_stay_text_in_the_pages_and_in_every_csv(lab, browser):
    scenario = star(2)
    for name in HOSTILE:
        scenario |= table(f"tenant.{json.dumps(name)}", weight=1)
        scenario |= workload("stream", json.dumps(name), from_=0, to=1, size="64KB", count=4, tenant=name)
    result = run(lab, scenario)
    charts = show(browser, result.folder)
    assert set(HOSTILE[1:]) < set(charts["Tenants' shares over time"]["series"])
    assert [texts(browser, "td").count(name) for name in HOSTILE] == [2] * len(HOSTILE)
    assert len(texts(browser, "script, img")) == 2
    assert set(HOSTILE[1:]) < set(saved_texts(browser)["goodput-over-time"])
    guarded = {"'" + name if name[0] in "=@" else name for name in HOSTILE}
    assert {row["Series"] for row in saved_rows(browser)["goodput-over-time"]} == guarded
    assert {row["workload"] for row in result.rows("flows.csv")} == guarded
    assert {row["tenant"] for row in result.rows("shares.csv")} == guarded
    assert {row["name"] for row in result.rows("series.csv") if row["kind"] == "workload"} == guarded

    values = [f"'{name}'" for name in HOSTILE[:2]]
    folder = compare(lab, scenario, "--vary", f"workload.{json.dumps(HOSTILE[1])}.tenant={','.join(values)}")
    assert "Flow completion times" in show(browser, folder)
    assert {*HOSTILE, *values} <= set(texts(browser, "td"))
    assert len(texts(browser, "script, img")) == 2
    with open(folder / "compare.csv", newline="") as file:
        assert {row["workload"] for row in csv.DictReader(file)} == guarded
    assert HOSTILE[0] in " ".join(saved_texts(browser)["completion-time"])
    browser.open(links(browser, "td a")[0])
    assert f".tenant={values[0]}, seed 1" in text(browser)
    assert len(texts(browser, "script, img")) == 2


@in_one_browser
def test_figures_keep_all_their_whole_digits(lab, browser):
    scenario = star(2, rate="100Mbps") | workload("stream", from_=0, to=1, size=1_513_579, count=1)
    result = run(lab, scenario)
    exact = result.summary["workloads"]["w"]["completion_us"]
    assert exact > 100_000 and round(exact) % 10 != 0
    charts = show(browser, result.folder)
    row = cells(browser, 1)
    assert {row[f"{name} (µs)"] for name in ("Completion", "p50 FCT", "p99 FCT")} == {f"{exact:,.0f}"}
    assert charts["Flow completion times"]["series"]["w"][-1]["x"] == round(exact)

    slower = compare(lab, scenario | {"topology.rate": "1Mbps", "rnic.ack_timeout": "10s"})
    with open(slower / "compare.csv", newline="") as file:
        exact = float(next(csv.DictReader(file))["completion_us"])
    show(browser, slower)
    assert exact > 10_000_000 and cells(browser)["Completion (µs)"] == f"{exact:,.0f}"


@in_one_browser
def test_the_peak_queue_is_that_of_a_port_as_in_the_chart(lab, browser):
    scenario = star(5) | table("class.other", dscp=10, priority=1) | {"switch.ecn.enabled": False}
    scenario |= workload("incast", "a", from_=[1, 2], to=0, size="300KB")
    scenario |= workload("incast", "b", from_=[3, 4], to=0, size="300KB", class_="other")
    result = run(lab, scenario)
    queues = show(browser, result.folder)["Deepest queue over time"]["series"]
    charted = max(point["y"] for point in queues["leaf → host"])
    port = result.summary["nodes"]["leaf0"]["ports"]["host0"]
    assert max(queue["peak_bytes"] for queue in port["priorities"]) / 1000 < charted
    assert charted <= port["peak_queue_bytes"] / 1000 < charted * 1.2
    assert float(cells(browser)["Peak queue (KB)"].replace(",", "")) == pytest.approx(port["peak_queue_bytes"] / 1000,
                                                                                      rel=1e-3)


def host_loads(browser, folder):
    return [point["y"] for point in show(browser, folder)["Spread of link load"]["series"]["host → leaf"][:-1]]


@in_one_browser
def test_link_load_is_that_of_the_arrivals_and_not_of_the_drain(lab, browser):
    poisson = workload("poisson", cdf=str(ROOT / "configs/cdf/storage.txt"), host_load=0.3, warmup="500us",
                       duration="3ms", start="2ms")
    result = run(lab, {"payload": "elided", **star(16), **poisson})
    payload = result.summary["workloads"]["w"]["goodput_gbps"] / 16
    assert payload == pytest.approx(30, abs=3)
    # Each 1,024 bytes come with 82 of headers and framing, and an ACK of 86.
    assert sum(host_loads(browser, result.folder)) / 16 == pytest.approx(payload * (1024 + 82 + 86) / 1024, abs=1)

    # Host 0 offers 30% for 1 ms, and then another flow drains for a quarter of that.
    steady = "".join(f"0,1,37500,{10 * n}\n" for n in range(100)) + "2,3,3000000,990\n"
    burst = "".join(f"0,1,1000000,{n}\n" for n in range(20))
    for rows, load in ((steady, 32.5), (burst, 99)):
        lab.write("listed.csv", "src,dst,bytes,start_us\n" + rows)
        result = run(lab, star(4) | workload("flows", file="listed.csv", start="5ms"))
        assert host_loads(browser, result.folder)[0] == pytest.approx(load, abs=1)


def test_a_training_job_has_a_timeline_of_its_ranks(lab, browser):
    job = workload("training", pp=2, micro_batches=2, activation_size="64KiB", gradient_size="256KiB")
    result = run(lab, star(4) | job)
    show(browser, result.folder)
    assert "Ranks over time" in text(browser) and texts(browser, "[href='timeline.json']")
    titles = "\n".join(texts(browser, "rect title")).replace(",", "")
    bars = list(re.finditer(r"rank (\d): (.+) ([\d.]+) to ([\d.]+) µs", titles))
    assert {bar[1] for bar in bars} == set("0123")
    assert {bar[2] for bar in bars} == {"compute", "pipeline parallel", "data parallel", "bubble"}
    for activity in ("compute", "bubble"):
        drawn = sum(float(bar[4]) - float(bar[3]) for bar in bars if bar[2] == activity)
        assert drawn / 4 == pytest.approx(result.summary["workloads"]["w"][f"{activity}_us"], rel=0.02)


def test_an_incast_names_the_port_that_queued(lab, browser):
    result = run(lab, INCAST)
    charts = show(browser, result.folder)
    rows = {row.pop("Worst ports")[0]: [cell for cell, in row.values()] for row in table_rows(browser, "Worst ports")}
    assert list(rows)[0] == "leaf0:host0"
    ports = result.summary["nodes"]["leaf0"]["ports"]
    samples = [row for row in result.rows("series.csv") if row["name"] == "leaf0:host0"]
    fullest = max(samples, key=lambda row: int(row["queue_bytes"]))
    assert [as_number(cell) for cell in rows["leaf0:host0"]] == pytest.approx(
        [ports["host0"]["peak_queue_bytes"] / 1000, float(fullest["time_us"]), 0, 0], rel=1e-3)
    assert as_number(rows["leaf0:host1"][3]) == ports["host1"]["pause_frames"] > 0
    assert sum(as_number(rows[f"host{host}:leaf0"][2]) for host in (1, 2, 3)) * 1000 == pytest.approx(
        result.summary["rnic"]["paused_ns"], rel=1e-2)

    assert re.fullmatch(r"50 µs\|leaf → host: [\d.]+ KB\|Port: leaf0:host0",
                        "|".join(tooltip(browser, "Deepest queue over time", 0, 5)))
    assert re.fullmatch(r"Port: host[123]:leaf0", tooltip(browser, "PFC pauses over time", 0, 10)[-1])
    assert tooltip(browser, "Spread of link load", 1, 0)[-1] == "Port: leaf0:host0"

    queue = {point["y"]: point["x"] * 1000 for point in charts["Queue lengths"]["series"]["leaf0:host0"]}
    lengths = [int(row["queue_bytes"]) for row in samples]
    assert percentile(lengths, 45) <= queue[50] <= percentile(lengths, 55) and queue[100] == max(lengths)

    cells = [row for row in saved_rows(browser)["link-load-over-time"] if row["Port"] == "host1:leaf0"]
    percent_us = sum((float(row["To (µs)"]) - float(row["From (µs)"])) * float(row["Load (% of line rate)"])
                     for row in cells)
    assert percent_us * 125 == pytest.approx(1e6 * (1024 + 82) / 1024, rel=0.02)


@in_one_browser
def test_the_longest_flows_have_their_rates_and_their_numbers(lab, browser):
    lab.write("f.csv", "src,dst,bytes,start_us\n" + "".join(f"1,2,{1000 + n},{n}\n" for n in range(50)) +
              "1,0,1000000,55\n1,0,3000000,73\n")
    scenario = star(5) | workload("flows", file="f.csv")
    scenario |= workload("stream", "x", from_=3, to=4, size="64KB", count=900)
    result = run(lab, scenario | {"series.interval": "2us", "payload": "elided"})
    rates = show(browser, result.folder)["Rates of single flows"]["series"]
    stream, *flows = list(rates)[:3]
    assert re.fullmatch(r"QP \d+: host3 → host4, x", stream)
    assert area_under(rates[stream]) * 125_000 == pytest.approx(900 * 64_000, rel=0.005)
    assert flows == ["flow 52: host1 → host0, w", "flow 51: host1 → host0, w"]
    for name, row in zip(flows, result.rows("flows.csv")[51:49:-1]):
        start, fct = float(row["start_us"]), float(row["fct_us"])
        assert [rates[name][end]["x"] * 1000 for end in (0, -1)] == pytest.approx([start, start + fct])
        assert area_under(rates[name]) * 125_000 == pytest.approx(int(row["bytes"]), rel=1e-3)


def test_the_reader_sets_the_size_bins(lab, browser):
    result = run(lab, STORAGE)
    usual = show(browser, result.folder)["Mean slowdown by flow size"]["series"]["w"]
    bands = result.summary["workloads"]["w"]["slowdown_by_size"]
    assert usual == pytest.approx([band["mean"] for band in bands], rel=1e-3)

    change(browser, "document.querySelector('input')", value="64KiB, 1500,10.5 kb")
    assert "Moved up to the next round size: 10.5 KB" in text(browser)
    browser.reload()
    labels = checked_charts(browser, result.folder / "report.html")["p99 slowdown by flow size"]["labels"]
    assert labels[:3] == ["1.5 KB", "15 KB", "64 KiB"]
    check_bins(browser, result.rows("flows.csv"), [1500, 15_000, 65_536])

    change(browser, "document.querySelector('input')", value="10KB, lots")
    assert '"lots" is no size' in text(browser)
    assert checked_charts(browser, result.folder / "report.html")["Mean slowdown by flow size"]["series"]["w"] == usual


def test_every_figure_saves_as_it_is_shown_and_legends_take_keys(lab, browser):
    job = workload("training", "job", pp=2, micro_batches=2, activation_size="64KiB", gradient_size="256KiB")
    result = run(lab, INCAST | job)
    show(browser, result.folder)
    assert {path_of(link) for link in links(browser, "body > p a")} == {
        str(file) for file in result.folder.glob("[a-z]*") if file.name != "report.html"}

    browser.evaluate("document.querySelector('.legend button').focus()")
    browser.press("Tab")
    browser.press("Enter")
    assert texts(browser, "figure:first-child [aria-pressed=false]") == ["job"]
    assert "Gb/s" in tooltip(browser, "Goodput over time", 0, 2)[1]

    drawings, rows = saved(browser, "svg"), saved_rows(browser)
    assert len(drawings) == len(rows) == len(texts(browser, "figure")) >= len(RUN_CHARTS) + 2
    for name, words in saved_texts(browser).items():
        assert re.fullmatch(r"fabric, seed 1; workloads? (burst, )?job", words[1]), name
        assert any(re.search(r"\(.+\)", word) for word in words) and "<title" not in drawings[name], name
        assert rows[name] and any(re.search(r"\(.+\)", heading) for heading in rows[name][0]), name
    goodput = saved_texts(browser)["goodput-over-time"]
    assert "burst" in goodput and "job" not in goodput and not any("burst:" in word for word in goodput)
    assert {row["Series"] for row in rows["goodput-over-time"]} == {"burst"}
    line = ElementTree.fromstring(drawings["goodput-over-time"]).find(".//*[@stroke='#0072b2'][@stroke-width='1.5']")
    assert line.get("d").count("L") >= len(rows["goodput-over-time"]) > 20


# The cells that are cut off, or whose heading is neither above them nor in them.
LOST_CELLS = """[...document.querySelectorAll("td")].filter(cell => {
    const box = cell.getBoundingClientRect(), table = cell.closest("table");
    const heading = table.tHead.rows[0].cells[cell.cellIndex];
    const isNamed = heading.offsetWidth > 0 || getComputedStyle(cell, "::before").content !== "none";
    return !isNamed || box.width === 0 || box.right > table.parentElement.getBoundingClientRect().right + 1;
}).map(cell => cell.dataset.heading)"""


@pytest.mark.parametrize("page", ["run", "compare"])
def test_no_column_is_lost_on_a_phone_or_on_paper(lab, browser, page):
    flags = ("--vary", "topology.delay=" + ",".join(f"{n}us" for n in range(1, 10)), "--vary", "rnic.path_mtu=512,1024")
    small = INCAST | {"workload.burst.size": "8KB"}
    folder = run(lab, INCAST).folder if page == "run" else compare(lab, small, *flags)
    show(browser, folder)
    headings, row_count = texts(browser, "th"), len(texts(browser, "tbody tr"))
    assert browser.evaluate(LOST_CELLS) == []

    (lab.folder / "page.pdf").write_bytes(browser.print_on_a4())
    printed = "".join(lab.run("pdftotext", "-raw", "page.pdf", "-").stdout.split())
    assert [heading for heading in headings if "".join(heading.split()) not in printed] == []
    assert page == "run" or printed.count("Dropped(packets)") == row_count == 18

    try:
        browser.resize(PHONE_WIDTH)
        show(browser, folder)
        assert browser.evaluate(LOST_CELLS) == []
    finally:
        browser.resize(DESKTOP_WIDTH)


def test_the_page_of_an_explanation(lab, browser):
    result = run(lab, INCAST | workload("allreduce", "ring", size="1MB"))
    flow = 1 + next(index for index, row in enumerate(result.rows("flows.csv"))
                    if (row["workload"], row["dst"]) == ("ring", "0"))
    story = json.loads(lab.run(SPINDRIFT, "explain", result.folder, "--flow", str(flow), "--json").stdout)
    page = result.folder / f"explain-{flow}.html"
    browser.open(page)
    charts = checked_charts(browser, page)
    assert set(charts) == {"Time lost so far", "How long its packets waited", "Time lost on the critical path so far"}
    lost = {cause: points[-1]["y"] for cause, points in charts["Time lost so far"]["series"].items()}
    assert sum(lost.values()) == pytest.approx(story["fct_us"] - story["ideal_us"], rel=0.01)
    assert "The port that cost it most is leaf0:host0." in text(browser)
