
// The page of a comparison.

// Those that count the whole fabric are drawn only if they are not all zero.
const MEASURES = [
  {key: "completion_us", title: "Completion time", label: "Completion (µs)"},
  {key: "goodput_gbps", title: "Goodput", label: "Goodput (Gb/s)"},
  {key: "fct_p99_us", title: "p99 FCT", label: "p99 FCT (µs)"},
  {key: "slowdown_mean", title: "Mean slowdown", label: "Mean slowdown (×)"},
  {key: "slowdown_p99", title: "p99 slowdown", label: "p99 slowdown (×)"},
  {key: "run_retransmitted_packets", title: "Packets resent in the whole fabric", label: "Resent (packets)"},
  {key: "run_pause_frames", title: "Pause frames of all switches", label: "Pauses (frames)"},
  {key: "run_dropped_packets", title: "Packets dropped by all switches", label: "Dropped (packets)"},
];
const MOST_BARS = 24;

const tally = statuses => Object.entries(statuses).map(([status, count]) => `${number(count)} ${status}`).join(", ");
const distinct = values => [...new Set(values)];
const named = (items, name) => items.find(item => item.name === name);

/** The key with the most values goes along the x axis, the next gets colours if they suffice, and the rest menus. */
function arrange({axes, combinations}) {
  const varied = axes.map(({key}, index) =>
    ({label: shortened(key, 60), index, options: distinct(combinations.map(({values}) => values[index]))}));
  varied.sort((a, b) => b.options.length - a.options.length);
  const across = varied.shift();
  const place = varied.findIndex(({options}) => options.length > 1 && options.length <= COLOURS.length);
  return {across, coloured: place < 0 ? undefined : varied.splice(place, 1)[0], fixed: varied};
}

function measureCharts(parent, combinations, workload, {across, coloured}, seeds) {
  const labels = across?.options ?? ["as written"];
  const groups = coloured?.options ?? [workload];
  const type = labels.length * groups.length <= MOST_BARS ? "bar" : "line";
  const rows = groups.map(group => labels.map(label => named(combinations.find(({values}) =>
    (!across || values[across.index] === label) && (!coloured || values[coloured.index] === group))?.workloads ?? [],
  workload)));
  for (const {key, title, label} of MEASURES) {
    const spreads = rows.map(row => row.map(figures => figures?.[key] ?? null));
    const highest = Math.max(0, ...spreads.flat().map(spread => spread?.[2] ?? 0));
    if (highest === 0) continue;
    const hasColourPerBar = type === "bar" && !coloured && labels.length <= COLOURS.length;
    const inks = hasColourPerBar ? {backgroundColor: COLOURS, borderWidth: 0} : {};
    chart(parent, {
      title, type, labels: labels.map(each => shortened(each, 24)),
      caption: seeds > 1 ? "The mean and range over the seeds that succeeded." : "",
      series: groups.map((name, group) => ({
        name, points: spreads[group].map(spread => spread?.[0] ?? null),
        ranges: spreads[group].map(spread => spread?.slice(1)),
        pointRadius: 2, maxBarThickness: 80, ...inks})),
      x: axis(across?.label ?? "Scenario", {type: "category", grid: {display: false}}),
      y: amountAxis(label, {suggestedMax: highest}),
      legend: {display: Boolean(coloured), position: "top", title: {display: true, text: coloured?.label ?? ""}},
    });
  }
  if (!parent.children.length) parent.append(note("No run of these succeeded with figures to show."));
}

function curveCharts(parent, combinations, workload, {across, coloured}) {
  const keys = [across, coloured].filter(Boolean);
  const nameOf = values => keys.map(({index}) => values[index]).join(", ") || workload;
  const all = combinations.map((each, place) => ({...each, place, name: nameOf(each.values)}));
  const drawn = all.filter(({curves}) => curves && named(curves.workloads, workload));
  if (!drawn.length) return;
  const naming = keys.length ? `, named by its ${keys.map(({label}) => label).join(" and ")}` : "";
  parent.append(html("h2", {}, "Distributions, and over time"),
                note(`Each curve is the first seed that succeeded${naming}.` +
                     (drawn.length < all.length ? ` ${drawn.length} of these ${number(all.length)} combinations have ` +
                                                  "curves here; see the runs' own reports for the others." : "")));
  inBatches(parent, "Curves of", drawn, (view, batch) => {
    // The colours of the bars above, where those have one each.
    const runs = batch.map((run, index) => ({...run, colour: all.length <= COLOURS.length ? run.place : index}));
    completionCharts(view, runs.map(({name, colour, curves}) =>
      ({...named(curves.workloads, workload), name, colour})));
    const over = valuesOf =>
      runs.map(({name, colour, curves}) => ({name, colour, times: curves.times_us, values: valuesOf(curves)}));
    const overHops = (key, combine) =>
      over(({gbps, hops}) => gbps.map((_, index) => combine(hops.map(hop => hop[key][index]))));
    timeChart(view, {title: "Goodput over time", caption: "All workloads together.", y: amountAxis("Goodput (Gb/s)"),
                     series: over(curves => curves.gbps)});
    queueChart(view, overHops("queue_bytes", values => Math.max(...values)));
    pauseChart(view, overHops("paused", sum));
  });
}

function comparisonTable({axes, combinations}) {
  const cell = spread => !spread ? "–" : [number(spread[0]), number(spread[1]) === number(spread[2]) ? null
    : html("small", {}, html("br"), `${number(spread[1])}–${number(spread[2])}`)];
  const link = ({folder, seed}) =>
    folder === null ? "–" : html("a", {href: `./${encodeURIComponent(folder)}/report.html`}, `seed ${seed}`);
  const rows = combinations.flatMap(each => (each.workloads.length ? each.workloads : [{name: "–"}]).map(workload =>
    [...each.values, workload.name, tally(each.statuses) + (each.slowness && ` (${each.slowness})`), link(each),
     ...MEASURES.map(({key}) => cell(workload[key]))]));
  const labels = columns => columns.map(({label}) => label);
  return table([...labels(axes), "Workload", "Runs", "Report", ...labels(MEASURES)], rows, axes.length + 3);
}

function comparePage(comparison) {
  const {combinations, combination_count: count, seeds, statuses, overrides} = comparison;
  heading(comparison.name, tally(statuses), statuses.ok === count * seeds,
          `${countOf(count, "combination")}, ${countOf(seeds, "seed")} each` +
          (overrides.length ? `, with ${overrides.join(", ")}` : ""));
  const parent = section("Results");
  parent.append(comparisonTable(comparison));
  if (statuses.ok !== count * seeds) parent.append(note("Runs that did not succeed are left out of all figures."));
  const mostWorkloads = Math.max(...combinations.map(each => each.workloads.length));
  if (combinations.length < count || mostWorkloads < comparison.workload_count) {
    parent.append(note(`This page has the first ${number(combinations.length)} of ${countOf(count, "combination")}, ` +
                       `and ${mostWorkloads} of ${countOf(comparison.workload_count, "workload")}. ` +
                       "compare.csv has them all."));
  }

  const workloads = distinct(combinations.flatMap(each => each.workloads.map(({name}) => name)));
  if (!workloads.length) return;
  const layout = arrange(comparison);
  const menus = [{label: "Workload", options: workloads}, ...layout.fixed];
  withMenus(section("Side by side"), menus, (view, [workload, ...picks]) => {
    const chosen = combinations.filter(({values}) =>
      layout.fixed.every(({index, options}, menu) => values[index] === options[picks[menu]]));
    measureCharts(grid(view), chosen, workloads[workload], layout, seeds);
    curveCharts(view, chosen, workloads[workload], layout);
  });
}
