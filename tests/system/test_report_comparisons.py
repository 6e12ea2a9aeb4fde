"""The pages that put many runs side by side."""
import csv
import json
import re

import pytest

from harness import SPINDRIFT
from harness.scenario import leaf_spine, run, star, table, workload
from system.pages import (INCAST, STORAGE, area_under, as_number, cells, change, check_bins, checked_charts, choose,
                          compare, in_one_browser, links, path_of, percentile, rows_of, saved_rows, saved_texts, show,
                          table_rows, text)

pytestmark = pytest.mark.patient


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
def test_a_paper_has_its_claims_and_plots(lab, browser):
    lab.run(SPINDRIFT, "reproduce", "palos")
    charts = show(browser, lab.folder / "out/reproduce")

    assert list(cells(browser).values())[1:] == ["94.1", "94.1", "reproduced", ""]
    groups = charts["Sixteen groups with weights of 10 to 25"]
    assert groups["labels"] == [f"t{weight}" for weight in range(10, 26)]
    assert groups["series"]["Palos"] == pytest.approx([0.35 * weight for weight in range(10, 26)], rel=0.005)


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
