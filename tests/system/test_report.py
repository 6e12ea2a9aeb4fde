"""report.html opens offline in a browser, and draws what the other result files say."""
import csv
import json
import re
from urllib.parse import unquote, urlparse

import pytest

from harness import ROOT, SPINDRIFT
from harness.browser import Browser
from harness.daemon import as_toml
from harness.lab import Lab
from harness.scenario import leaf_spine, run, star, table, workload

INCAST = {**star(4), "switch.ecn.enabled": False, "switch.buffer": "1MiB",
          **workload("incast", "burst", from_=[1, 2, 3], to=0, size="1MB")}
HOSTILE = ["</script><img src=x onerror=alert(1)>", "<!--<script>", '=1+1,"a"', "@DATA@ &amp; é"]
RUN_CHARTS = {"Goodput over time", "Flow completion times", "Mean slowdown by flow size", "p99 slowdown by flow size",
              "Spread of link load", "Deepest queue over time"}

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


@pytest.fixture(scope="module")
def browser():
    with Lab() as lab:
        browser = Browser(lab)
        yield browser
        browser.close()


def checked_charts(browser, page):
    charts = {chart["title"]: chart for chart in browser.evaluate(CHARTS)}
    assert browser.requests() == [page.as_uri()], "a request"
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
    browser.evaluate(f"""{{ const select = document.querySelectorAll("select")[{menu}];
                           select.selectedIndex = {option}; select.dispatchEvent(new Event("change")); }}""")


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
    for damage, finding in DAMAGES:
        page.write_text(unguarded.replace("</body>", f"<script>{damage}</script></body>"))
        with pytest.raises(AssertionError, match=finding):
            show(browser, page.parent)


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
    guarded = {"'" + name if name[0] in "=@" else name for name in HOSTILE}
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
    links = browser.evaluate("[...document.querySelectorAll('td a')].map(link => link.href)")
    assert [unquote(urlparse(link).path) for link in links] == [
        str(folder / f"load_balancer={scheme},seed=1/report.html") for scheme in ("ecmp", "letflow")]

    first = (folder / "report.html").read_bytes()
    assert (compare(lab, scenario, *flags, "--collect") / "report.html").read_bytes() == first
    (folder / "load_balancer=ecmp,seed=1/report.html").write_text("<html>")
    charts = show(browser, compare(lab, scenario, *flags, "--collect"))
    assert list(charts["Flow completion times"]["series"]) == ["letflow"]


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
