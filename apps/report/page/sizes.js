
// Slowdown by flow size, in bins that the reader sets. They are joined from the groups of size_groups.hpp.

const SIZE_UNITS = {GiB: 2 ** 30, GB: 1e9, MiB: 2 ** 20, MB: 1e6, KiB: 1024, KB: 1000, B: 1};

function sizeName(bytes) {
  const fitting = Object.entries(SIZE_UNITS).filter(([, unit]) => bytes >= unit && bytes * 10 % unit === 0);
  const [name, unit] = fitting.find(([each, size]) => !each.includes("i") || bytes % size === 0) ?? ["B", 1];
  return `${bytes / unit} ${name}`;
}

/** NaN if it is no size. */
function parsedSize(text) {
  const [, amount, name] = text.trim().match(/^(\d+(?:\.\d+)?) ?([a-z]*)$/i) ?? [];
  const unit = Object.keys(SIZE_UNITS).find(each => each.toLowerCase() === (name || "B").toLowerCase());
  return Math.round(amount * SIZE_UNITS[unit]);
}

/** Those of summary.json. */
function usualEdges(groups) {
  const edgeOf = ({up_to: bytes}) => {
    let edge = 1024;
    while (edge < bytes) edge *= 4;
    return edge;
  };
  return groups.map(edgeOf);
}

/** An edge that would cut a group moves up to its end, and one more takes the flows above them all. */
function fittedEdges(wanted, groups) {
  const edges = wanted.map(edge => groups.find(({least, up_to: upTo}) => least <= edge && edge < upTo)?.up_to ?? edge);
  const largest = Math.max(...groups.map(group => group.up_to));
  return distinct(largest > Math.max(...edges) ? [...edges, largest] : edges).sort((a, b) => a - b);
}

/** The figures of the flows above one size and up to another, or null if there are none. */
function sizeBin({base, step, groups}, above, upTo) {
  const own = groups.filter(({least}) => least > above && least <= upTo);
  if (!own.length) return null;
  const buckets = own.flatMap(group => {
    let index = 0;
    return group.buckets.flatMap(cell => {
      index += cell < 0 ? -cell : 1;
      return cell < 0 ? [] : [{slowdown: base ** ((index - 0.5) * step), count: cell}];
    });
  }).sort((a, b) => b.slowdown - a.slowdown);
  const flows = sum(buckets.map(({count}) => count));
  const max = Math.max(...own.map(group => group.max));
  const slower = flows - Math.ceil(flows * 99 / 100);
  let passed = 0;
  const p99 = slower ? Math.min(buckets.find(({count}) => (passed += count) > slower).slowdown, max) : max;
  const [mean, tail] = [sum(own.map(group => group.sum)) / flows, p99].map(value => Number(value.toPrecision(4)));
  return {flows, mean, p99: tail};
}

function slowdownCharts(parent, items, edges) {
  const binned = items.map(item =>
    ({...item, bins: edges.map((edge, index) => sizeBin(item.sizes, edges[index - 1] ?? -1, edge))}));
  // Lines need several sizes each.
  const type = binned.some(({bins}) => bins.filter(Boolean).length > 2) ? "line" : "bar";
  const error = Math.max(...items.map(({sizes}) => sizes.base ** (sizes.step / 2) * 100 - 100));
  for (const [figure, label] of [["mean", "Mean"], ["p99", "p99"]]) {
    const values = binned.flatMap(({bins}) => bins.filter(Boolean).map(bin => bin[figure]));
    chart(parent, {
      title: `${label} slowdown by flow size`, type, labels: edges.map(sizeName),
      caption: figure === "mean" ? "Slowdown is the FCT over that of the same message on the idle fabric."
                                 : `Each is within ${error.toFixed(1)}% of the exact percentile.`,
      series: binned.map(({name, colour, bins}) => ({
        name, colour, pointRadius: 3, spanGaps: true, maxBarThickness: 60, skipNull: true,
        points: bins.map(bin => bin?.[figure] ?? null), details: {Flows: bins.map(bin => bin?.flows)}})),
      x: axis("Flow size, up to", {type: "category"}),
      y: type === "bar" ? amountAxis(`${label} slowdown (×)`)
                        : wideAxis(`${label} slowdown (×)`, values, {beginAtZero: true}),
    });
  }
}

/** Of items that have a `name`, a `colour` and `sizes`. */
function sizeCharts(parent, items) {
  const groups = items.flatMap(({sizes}) => sizes.groups);
  if (!groups.length) return;
  const field = html("input", {type: "text", autocomplete: "off", placeholder: "such as 10KB, 100KB, 1MiB"});
  const remark = html("span", {class: "note", role: "status"});
  const block = add(parent, html("div", {class: "whole-row"},
                                 html("label", {class: "screen-only"}, "Size bins, up to ", field), remark));
  const view = grid(block);
  const redraw = () => {
    const words = field.value.split(",").filter(word => word.trim());
    const wrong = words.find(word => !(parsedSize(word) > 0 && Number.isSafeInteger(parsedSize(word))));
    const wanted = wrong || !words.length ? usualEdges(groups) : words.map(parsedSize);
    const edges = fittedEdges(wanted, groups);
    const moved = wanted.filter(edge => !edges.includes(edge)).map(sizeName);
    field.setAttribute("aria-invalid", Boolean(wrong));
    remark.textContent = wrong ? `"${shortened(wrong.trim())}" is no size. Write sizes such as 1500, 10KB or 1MiB.`
      : moved.length ? `Moved up to the next round size: ${moved.join(", ")}.` : "";
    empty(view);
    slowdownCharts(view, items, edges);
  };
  field.value = recalled("size bins") ?? "";
  field.addEventListener("change", () => {
    remember("size bins", field.value);
    redraw();
  });
  redraw();
}
