"""Reading a report as a browser shows it."""
import csv
import json
import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

import pytest

from harness import ROOT, SPINDRIFT
from harness.browser import Browser, Chromium
from harness.daemon import Settings, as_toml
from harness.lab import Lab
from harness.scenario import leaf_spine, star, workload

Rows = list[dict[str, str]]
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


# For tests of the figures that go into a page, which no browser changes.
in_one_browser = pytest.mark.parametrize("browser", [Chromium], indirect=True)


def checked_charts(browser: Browser, page: Path) -> dict[str, Any]:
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


def show(browser: Browser, folder: Path) -> dict[str, Any]:
    browser.open(folder / "report.html")
    return checked_charts(browser, folder / "report.html")


def text(browser: Browser) -> Any:
    return browser.evaluate("document.body.innerText")


def texts(browser: Browser, selector: str) -> Any:
    return browser.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(each => each.textContent)")


def choose(browser: Browser, menu: int, option: int) -> None:
    change(browser, f'document.querySelectorAll("select")[{menu}]', selectedIndex=option)


def change(browser: Browser, element: str, **properties: Any) -> None:
    browser.evaluate(f'Object.assign({element}, {json.dumps(properties)}).dispatchEvent(new Event("change"))')


def links(browser: Browser, selector: str) -> Any:
    return browser.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(link => link.href)")


def path_of(link: str) -> str:
    return unquote(urlparse(link).path)


def saved(browser: Browser, kind: str) -> dict[str, str]:
    """What each figure's link would save, by the file's stem."""
    files = browser.evaluate(f"""[...document.querySelectorAll("a[download$={kind}]")].map(link => {{
        link.addEventListener("click", event => event.preventDefault(), {{once: true}});
        link.click();
        return [link.download, link.href];
    }})""")
    return {name.removesuffix(f".{kind}"): unquote(url.partition(",")[2]) for name, url in files}


def saved_rows(browser: Browser) -> dict[str, Rows]:
    return {name: list(csv.DictReader(file.splitlines())) for name, file in saved(browser, "csv").items()}


def saved_texts(browser: Browser) -> dict[str, list[str]]:
    return {name: list(ElementTree.fromstring(file).itertext()) for name, file in saved(browser, "svg").items()}


def tooltip(browser: Browser, title: str, series: int, point: int) -> Any:
    return browser.evaluate(f"""(chart => {{
        chart.tooltip.setActiveElements([{{datasetIndex: {series}, index: {point}}}], {{x: 0, y: 0}});
        return [...chart.tooltip.title, ...chart.tooltip.body.flatMap(({{lines, after}}) => [...lines, ...after])];
    }})(Chart.getChart(document.querySelector('canvas[aria-label="{title}"]')))""")


def table_rows(browser: Browser, first_heading: str) -> list[dict[str, list[str]]]:
    """Each cell as its lines."""
    headings, *rows = browser.evaluate(f"""[...[...document.querySelectorAll("table")]
        .find(table => table.rows[0].cells[0].textContent === {json.dumps(first_heading)}).rows]
        .map(row => [...row.cells].map(cell => [...cell.childNodes].map(line => line.textContent)))""")
    return [{heading: cell for (heading,), cell in zip(headings, row)} for row in rows]


def as_number(shown: str) -> float:
    return float(shown.replace(",", "").rstrip("×"))


def percentile(values: list[float], percent: float) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def rows_of(file: Path) -> Rows:
    with open(file, newline="") as text:
        return list(csv.DictReader(text))


def compare(lab: Lab, scenario: Settings, *flags: str, status: int = 0) -> Path:
    lab.run(SPINDRIFT, "compare", lab.write("s.toml", as_toml(scenario)), *flags, status=status)
    return lab.folder / "out/s"


def area_under(points: list[dict[str, float]]) -> float:
    return sum((after["x"] - before["x"]) * after["y"] for before, after in zip(points, points[1:]))


def cells(browser: Browser, table_index: int = 0) -> Any:
    """The first row of a table, by heading."""
    headings, row = browser.evaluate(f"""[...document.querySelectorAll("table")[{table_index}].rows].slice(0, 2)
                                         .map(row => [...row.cells].map(cell => cell.textContent))""")
    return dict(zip(headings, row))


def check_bins(browser: Browser, flows: Rows, edges: list[float]) -> None:
    rows = saved_rows(browser)
    bins = [[float(flow["fct_us"]) / float(flow["ideal_us"]) for flow in flows if above < int(flow["bytes"]) <= up_to]
            for above, up_to in zip([0, *edges], [*edges, math.inf])]
    means, tails = (rows[f"{figure}-slowdown-by-flow-size"][:len(bins)] for figure in ("mean", "p99"))
    assert [int(row["Flows"]) for row in means] == [len(each) for each in bins] and max(map(len, bins)) > 100
    assert [float(row["Mean slowdown (×)"]) for row in means] == pytest.approx(
        [sum(each) / len(each) for each in bins], rel=1e-3)
    assert [float(row["p99 slowdown (×)"]) for row in tails] == pytest.approx(
        [percentile(each, 99) for each in bins], rel=0.0055)
