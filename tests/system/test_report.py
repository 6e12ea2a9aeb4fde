"""report.html opens offline in a browser, and draws what the other result files say."""
import csv
import json
import math
import re
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

import pytest

from harness import ROOT, SPINDRIFT
from harness.browser import DESKTOP_WIDTH, Chromium, Firefox
from harness.daemon import as_toml
from harness.lab import Lab
from harness.scenario import leaf_spine, run, star, table, workload

INCAST = {**star(4), "switch.ecn.enabled": False, "switch.buffer": "1MiB",
          **workload("incast", "burst", from_=[1, 2, 3], to=0, size="1MB")}
HOSTILE = ["</script><img src=x onerror=alert(1)>", "<!--<script>", '=1+1,"a"', "@DATA@ &amp; é"]
RUN_CHARTS = {"Goodput over time", "Flow completion times", "Mean slowdown by flow size", "p99 slowdown by flow size",
              "Spread of link load", "Deepest queue over time", "Queue lengths", "Link load over time",
              "Rates of single flows"}
STORAGE = {"payload": "elided", **leaf_spine(2, 2, 2),
           **workload("poisson", cdf=str(ROOT / "configs/cdf/storage.txt"), host_load=0.5, duration="1ms")}
PHONE_WIDTH = 360

# `ink` counts the coloured pixels inside the axes, where the grid is grey.
CHARTS = """[...document.querySelectorAll("canvas")].map(canvas => {
    const chart = Chart.getChart(canvas), {left, top, width, height} = chart.chartArea;
    const area = [left - 2, top - 2, width + 4, height + 4].map(length => length * chart.currentDevicePixelRatio);
    const pixels = chart.ctx.getImageData(...area).data;
    let ink = 0;
    for (let i = 0; i < pixels.length; i += 4) ink += Math.abs(pixels[i] - pixels[i + 2]) > 30;
    return {title: chart.options.plugins.title.text, ink, labels: chart.data.labels,
            axes: [chart.options.scales.x.title.text, chart.options.scales.y.title.text],
            series: Object.fromEntries(chart.data.datasets.map(each => [each.label, each.data])),
            ranges: chart.data.datasets.map(each => each.ranges)};
})"""


@pytest.fixture(scope="module", params=[Chromium, Firefox])
def browser(request):
    with Lab() as lab:
        browser = request.param(lab)
        yield browser
        browser.close()


# For tests of the figures that go into a page, which no browser changes.
in_one_browser = pytest.mark.parametrize("browser", [Chromium], indirect=True)


def checked_charts(browser, page):
    charts = {chart["title"]: chart for chart in browser.evaluate(CHARTS)}
    assert set(browser.requests()) <= {page.as_uri()}, "a request"
    # Reading pixels back makes Chromium advise on speed.
    assert [each for each in browser.complaints() if "willReadFrequently" not in each] == [], "the console"
    for title, chart in charts.items():
        assert chart["ink"] > 100, f"a blank chart: {title}"
        assert chart["axes"][0] and re.search(r"\(.+\)", chart["axes"][1])
    assert not re.search(r"\b(NaN|undefined|null|Infinity)\b", text(browser))
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return charts


def show(browser, folder):
    browser.open(folder / "report.html")
    return checked_charts(browser, folder / "report.html")


def text(browser):
    return browser.evaluate("document.body.innerText")


def texts(browser, selector):
    return browser.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(each => each.textContent)")


def choose(browser, menu, option):
    change(browser, f'document.querySelectorAll("select")[{menu}]', selectedIndex=option)


def change(browser, element, **properties):
    browser.evaluate(f'Object.assign({element}, {json.dumps(properties)}).dispatchEvent(new Event("change"))')


def links(browser, selector):
    return browser.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(link => link.href)")


def path_of(link):
    return unquote(urlparse(link).path)


def saved(browser, kind):
    """What each figure's link would save, by the file's stem."""
    files = browser.evaluate(f"""[...document.querySelectorAll("a[download$={kind}]")].map(link => {{
        link.addEventListener("click", event => event.preventDefault(), {{once: true}});
        link.click();
        return [link.download, link.href];
    }})""")
    return {name.removesuffix(f".{kind}"): unquote(url.partition(",")[2]) for name, url in files}


def saved_rows(browser):
    return {name: list(csv.DictReader(file.splitlines())) for name, file in saved(browser, "csv").items()}


def saved_texts(browser):
    return {name: list(ElementTree.fromstring(file).itertext()) for name, file in saved(browser, "svg").items()}


def tooltip(browser, title, series, point):
    return browser.evaluate(f"""(chart => {{
        chart.tooltip.setActiveElements([{{datasetIndex: {series}, index: {point}}}], {{x: 0, y: 0}});
        return [...chart.tooltip.title, ...chart.tooltip.body.flatMap(({{lines, after}}) => [...lines, ...after])];
    }})(Chart.getChart(document.querySelector('canvas[aria-label="{title}"]')))""")


def table_rows(browser, first_heading):
    """Each cell as its lines."""
    headings, *rows = browser.evaluate(f"""[...[...document.querySelectorAll("table")]
        .find(table => table.rows[0].cells[0].textContent === {json.dumps(first_heading)}).rows]
        .map(row => [...row.cells].map(cell => [...cell.childNodes].map(line => line.textContent)))""")
    return [{heading: cell for (heading,), cell in zip(headings, row)} for row in rows]


def as_number(shown):
    return float(shown.replace(",", "").rstrip("×"))


def percentile(values, percent):
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def rows_of(file):
    with open(file, newline="") as text:
        return list(csv.DictReader(text))


def compare(lab, scenario, *flags, status=0):
    lab.run(SPINDRIFT, "compare", lab.write("s.toml", as_toml(scenario)), *flags, status=status)
    return lab.folder / "out/s"


def area_under(points):
    return sum((after["x"] - before["x"]) * after["y"] for before, after in zip(points, points[1:]))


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


def test_a_comparison_puts_the_schemes_side_by_side(lab, browser):
    scenario = {**leaf_spine(2, 2, 4), **workload("permutation", size="200KB")}
    flags = ("--vary", "switch.load_balancer=ecmp,letflow", "--seeds", "3")
    assert show(browser, compare(lab, scenario, *flags, "--collect", status=1)) == {}
    assert "6 missing" in text(browser)

    folder = compare(lab, scenario, *flags)
    charts = show(browser, folder)
    with open(folder / "compare.csv", newline="") as file:
        times = [float(row["completion_us"]) for row in csv.DictReader(file) if row["switch.load_balancer"] == "ecmp"]
    assert min(times) < max(times)
    bars = charts["Completion time"]
    assert bars["labels"] == list(charts["Flow completion times"]["series"]) == ["ecmp", "letflow"]
    assert [bars["series"]["w"][0], *bars["ranges"][0][0]] == pytest.approx(
        [sum(times) / 3, min(times), max(times)], rel=1e-4)
    assert [path_of(link) for link in links(browser, "td a")] == [
        str(folder / f"load_balancer={scheme},seed={seed}/report.html") for scheme in ("ecmp", "letflow")
        for seed in (1, 2, 3)]
    assert "lowest seed to the highest" in text(browser)
    ecmp, letflow = (row["Completion (µs)"] for row in table_rows(browser, "load_balancer"))
    assert as_number(letflow[1]) == pytest.approx(as_number(letflow[0]) / as_number(ecmp[0]), rel=0.01)
    assert [as_number(each) for each in ecmp[1].split("–")] == pytest.approx([min(times), max(times)], rel=1e-3)

    first = (folder / "report.html").read_bytes()
    assert (compare(lab, scenario, *flags, "--collect") / "report.html").read_bytes() == first
    for run_name in ("ecmp,seed=1", "ecmp,seed=2", "ecmp,seed=3", "letflow,seed=2"):
        (folder / f"load_balancer={run_name}/report.html").write_text("<html>")
    charts = show(browser, compare(lab, scenario, *flags, "--collect"))
    assert list(charts["Flow completion times"]["series"]) == ["letflow"]
    assert "letflow has 2 of 3 seeds" in text(browser)


@in_one_browser
def test_a_comparison_of_many_values_has_lines_and_menus_and_shows_failures(lab, browser):
    scenario = {**INCAST, **table("fault.cut", kind="down", from_="leaf0"), "workload.burst.from": [1, 2]}
    flags = ("--vary", "workload.burst.size=" + ",".join(f"{size}KB" for size in range(1, 14)),
             "--vary", "topology.delay=1us,2us", "--vary", "fault.cut.to=host3,host1")
    folder = compare(lab, scenario, *flags, status=1)
    lines = show(browser, folder)["Completion time"]
    assert "26 failed, 26 ok" in text(browser)
    assert len(lines["labels"]) == 13
    assert all(near < far for near, far in zip(lines["series"]["1us"], lines["series"]["2us"], strict=True))
    choose(browser, 0, 1)
    assert checked_charts(browser, folder / "report.html") == {}
    assert "No run of these succeeded" in text(browser)


def cells(browser, table_index=0):
    """The first row of a table, by heading."""
    headings, row = browser.evaluate(f"""[...document.querySelectorAll("table")[{table_index}].rows].slice(0, 2)
                                         .map(row => [...row.cells].map(cell => cell.textContent))""")
    return dict(zip(headings, row))


@pytest.mark.parametrize("page", ["run", "compare"])
def test_menus_and_charts_agree_after_back_and_reload(lab, browser, page):
    scenario = star(2)
    for index in range(10):
        scenario |= workload("stream", f"w{index}", from_=0, to=1, size=1000, count=1 + index)
    folder = run(lab, scenario).folder if page == "run" else compare(lab, scenario, "--vary", "topology.delay=1us,2us")

    def state():
        return (browser.evaluate("document.querySelector('select').selectedIndex"),
                checked_charts(browser, folder / "report.html")["Flow completion times"]["series"])

    show(browser, folder)
    first = state()
    choose(browser, 0, 1)
    chosen = state()
    assert chosen[1] != first[1]
    browser.open(lab.write("other.html", "<p>Elsewhere"))
    browser.go_back()
    assert state() == chosen
    browser.reload()
    assert state() == chosen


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


@in_one_browser
def test_a_paper_has_its_claims_and_plots(lab, browser):
    lab.run(SPINDRIFT, "reproduce", "palos")
    charts = show(browser, lab.folder / "out/reproduce")

    assert list(cells(browser).values())[1:] == ["94.1", "94.1", "reproduced", ""]
    groups = charts["Sixteen groups with weights of 10 to 25"]
    assert groups["labels"] == [f"t{weight}" for weight in range(10, 26)]
    assert groups["series"]["Palos"] == pytest.approx([0.35 * weight for weight in range(10, 26)], rel=0.005)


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


def check_bins(browser, flows, edges):
    rows = saved_rows(browser)
    bins = [[float(flow["fct_us"]) / float(flow["ideal_us"]) for flow in flows if above < int(flow["bytes"]) <= up_to]
            for above, up_to in zip([0, *edges], [*edges, math.inf])]
    means, tails = (rows[f"{figure}-slowdown-by-flow-size"][:len(bins)] for figure in ("mean", "p99"))
    assert [int(row["Flows"]) for row in means] == [len(each) for each in bins] and max(map(len, bins)) > 100
    assert [float(row["Mean slowdown (×)"]) for row in means] == pytest.approx(
        [sum(each) / len(each) for each in bins], rel=1e-3)
    assert [float(row["p99 slowdown (×)"]) for row in tails] == pytest.approx(
        [percentile(each, 99) for each in bins], rel=0.0055)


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


@in_one_browser
def test_the_curves_of_a_comparison_cover_all_seeds(lab, browser):
    folder = compare(lab, STORAGE, "--seeds", "3")
    charts = show(browser, folder)
    flows = [flow for seed in (1, 2, 3) for flow in rows_of(folder / f"seed={seed}/flows.csv")]
    times = [float(flow["fct_us"]) for flow in flows]
    fcts = {point["y"]: point["x"] for point in charts["Flow completion times"]["series"]["w"]}
    assert [fcts[0], fcts[100]] == pytest.approx([min(times), max(times)], rel=1e-3)
    assert percentile(times, 49.9) <= fcts[50] <= percentile(times, 51.1)
    microseconds = 1000 if "ms" in charts["Goodput over time"]["axes"][0] else 1
    assert area_under(charts["Goodput over time"]["series"]["w"]) * 125 * microseconds == pytest.approx(
        sum(int(flow["bytes"]) for flow in flows) / 3, rel=1e-3)
    samples = [row for seed in (1, 2, 3) for row in rows_of(folder / f"seed={seed}/series.csv") if row["queue_bytes"]]
    fullest = max(samples, key=lambda row: int(row["queue_bytes"]))
    drawn = max(saved_rows(browser)["deepest-queue-over-time"], key=lambda row: float(row["Queue at one port (KB)"]))
    assert (drawn["Port"], float(drawn["Queue at one port (KB)"])) == (
        fullest["name"], int(fullest["queue_bytes"]) / 1000)
    change(browser, "document.querySelector('input')", value="20KB")
    check_bins(browser, flows, [20_000])


@in_one_browser
def test_a_comparison_takes_what_older_reports_have(lab, browser):
    folder = compare(lab, INCAST, "--seeds", "2")
    for page in folder.glob("*/report.html"):
        data = json.loads(re.search(r'id="data">([^<]*)', page.read_text())[1])
        older = {key: data[key] for key in ("times_us", "gbps")}
        older["hops"] = [{key: hop[key] for key in ("queue_bytes", "paused")} for hop in data["hops"]]
        older["workloads"] = [{key: each[key] for key in ("name", "completed", "fct_percentiles")}
                              for each in data["workloads"]]
        page.write_text(f'<!DOCTYPE html><script type="application/json" id="data">{json.dumps(older)}</script>')
    charts = set(show(browser, compare(lab, INCAST, "--seeds", "2", "--collect")))
    assert charts > {"Flow completion times", "Deepest queue over time"} and "Queue lengths" not in charts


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


def test_a_comparison_shows_timeouts_and_its_runs_lead_back(lab, browser):
    lossy = star(2) | workload("stream", from_=0, to=1, size=1000, count=20, depth=1)
    lossy |= table("fault.f", kind="loss", from_="leaf0", to="host1")
    folder = compare(lab, lossy, "--vary", "fault.f.probability=0.0001,0.2")
    assert "Timeouts in the whole fabric" in show(browser, folder)
    counts = [float(row["run_timeouts"]) for row in rows_of(folder / "compare.csv")]
    assert [as_number(row["Timeouts (count)"][0]) for row in table_rows(browser, "probability")] == counts != [0, 0]
    assert [path_of(link) for link in links(browser, "body > p a")] == [str(folder / "compare.csv")]

    for page, varied in ((links(browser, "td a")[1], "fault.f.probability=0.2"),
                         (folder / "probability=0.0001,seed=1/report.html", "probability=0.0001")):
        browser.open(page)
        assert f"with {varied}, seed 1." in text(browser) and varied in saved_texts(browser)["goodput-over-time"][1]
        assert path_of(links(browser, "body > p a")[0]) == str(folder / "report.html")
    show(browser, run(lab, INCAST, name="seed=1").folder)
    assert "comparison" not in text(browser)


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
