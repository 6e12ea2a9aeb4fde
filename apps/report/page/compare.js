
// The page of a comparison.

// Those that count the whole fabric are drawn only if they are not all zero.
const MEASURES = [
  {key: "completion_us", title: "Completion time", label: "Completion (µs)"},
  {key: "goodput_gbps", title: "Goodput", label: "Goodput (Gb/s)"},
  {key: "fct_p99_us", title: "p99 FCT", label: "p99 FCT (µs)"},
  {key: "slowdown_mean", title: "Mean slowdown", label: "Mean slowdown (×)"},
  {key: "slowdown_p99", title: "p99 slowdown", label: "p99 slowdown (×)"},
  {key: "run_retransmitted_packets", title: "Packets resent in the whole fabric", label: "Resent (packets)"},
  {key: "run_timeouts", title: "Timeouts in the whole fabric", label: "Timeouts (count)"},
  {key: "timed_out_us", title: "Longest that one QP waited out timeouts", label: "In timeouts (µs)"},
  {key: "run_pause_frames", title: "Pause frames of all switches", label: "Pauses (frames)"},
  {key: "run_dropped_packets", title: "Packets dropped by all switches", label: "Dropped (packets)"},
];
const MOST_BARS = 24;
const MOST_SEEDS_IN_VIEW = 10;

const tally = statuses => Object.entries(statuses).map(([status, count]) => `${number(count)} ${status}`).join(", ");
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
    const inks = hasColourPerBar ? {backgroundColor: COLOURS} : {};
    chart(parent, {
      title, type, labels,
      caption: seeds > 1 ? "The mean over the seeds that succeeded. Whiskers reach to the lowest and the highest." : "",
      series: groups.map((name, group) => ({
        name, points: spreads[group].map(spread => spread?.[0] ?? null),
        ranges: spreads[group].map(spread => spread?.slice(1)),
        pointRadius: 2, maxBarThickness: 80, ...inks})),
      x: axis(across?.label ?? "Scenario", {type: "category", grid: {display: false},
                                            ticks: {callback: index => shortened(labels[index], 24)}}),
      y: amountAxis(label, {suggestedMax: highest}),
      legend: {display: Boolean(coloured), position: "top", title: {display: true, text: coloured?.label ?? ""}},
    });
  }
  if (!parent.children.length) parent.append(note("No run of these succeeded with figures to show."));
}

function curveCharts(parent, combinations, workload, {across, coloured}, seeds) {
  const keys = [across, coloured].filter(Boolean);
  const nameOf = values => keys.map(({index}) => values[index]).join(", ") || workload;
  const all = combinations.map((each, place) => ({...each, place, name: nameOf(each.values)}));
  const drawn = all.filter(({curves}) => curves && named(curves.workloads, workload));
  if (!drawn.length) return;
  const naming = keys.length ? `, named by its ${keys.map(({label}) => label).join(" and ")}` : "";
  const everyWorkload = workloadsSubject(drawn[0].workloads);
  const short = drawn.filter(({curves}) => curves.seeds < seeds);
  parent.append(html("h2", {}, "Distributions, and over time"), note([
    `Each curve is one combination${naming}.`,
    seeds > 1 ? "It covers all seeds that succeeded: distributions pool them, and goodput and pauses are their mean, " +
                "in which a run that has ended counts as 0." : "",
    ...short.map(({name, curves}) => `${name} has ${number(curves.seeds)} of ${countOf(seeds, "seed")}.`),
    drawn.length < all.length ? `${drawn.length} of these ${number(all.length)} combinations have curves here; see ` +
                                "the runs' own reports for the others." : ""].join(" ")));
  inBatches(parent, "Curves of", drawn, (view, batch) => {
    const counts = distinct(batch.map(({curves}) => curves.seeds)).sort((a, b) => a - b);
    const fewest = counts.length > 1 ? `${counts[0]} to ` : "";
    about(view, `${fewest}${countOf(counts.at(-1), "seed")} in each curve${naming}`);
    // The colours of the bars above, where those have one each.
    const runs = batch.map((run, index) => ({...run, colour: all.length <= COLOURS.length ? run.place : index}));
    const over = (key, portsKey) => runs.map(({name, colour, curves}) => ({
      name, colour, times: curves.times_us, values: curves[key],
      ports: curves[portsKey]?.map(port => curves.port_names[port])}));
    const part = subject => about(add(view, html("div", {class: "part"})), subject);
    timeChart(part(everyWorkload), {title: "Goodput over time", caption: "All workloads together.",
                                    y: amountAxis("Goodput (Gb/s)"), series: over("gbps")});
    completionCharts(part(`workload ${workload}`), runs.map(({name, colour, curves}) =>
      ({...named(curves.workloads, workload), name, colour})));
    const fabric = part(everyWorkload);
    queueChart(fabric, over("queue_bytes", "queue_ports"), seeds > 1 ? " of any seed" : "");
    pauseChart(fabric, over("paused", "paused_ports"));
    const queues = key => runs.filter(({curves}) => curves.queues[key]?.length)
      .map(({name, colour, curves}) => ({name, colour, percentiles: curves.queues[key]}));
    queueLengthChart(fabric, queues("all"), "All switch ports together.");
    queueLengthChart(fabric, queues("fullest"), "The fullest switch port at each sample.",
                     "Queue lengths at the fullest port");
  });
}

function seedLinks({stem, seeds, values}, axes) {
  const varied = axes.map(({key}, index) => `${key}=${values[index]}`);
  const links = seeds.flatMap(([seed, status], index) => {
    const text = status === "ok" ? seed : `${seed} (${status})`;
    const hasReport = ["ok", "failed", "partial"].includes(status);
    return [index ? ", " : null, hasReport ? html("a", {href: runUrl(stem + seed, varied)}, text) : text];
  });
  if (seeds.length <= MOST_SEEDS_IN_VIEW) return links;
  return html("details", {}, html("summary", {}, countOf(seeds.length, "seed")), links);
}

/** `first` is the spread of the row that it is compared with. */
function measureCell(spread, first) {
  if (!spread) return "–";
  const [mean, low, high] = spread.map(number);
  const ratio = first !== spread && first[0] > 0 ? Number((spread[0] / first[0]).toPrecision(3)) : null;
  return [mean, ratio === null ? null : html("small", {class: "ratio"}, `${number(ratio)}×`),
          low === high ? null : html("small", {}, `${low}–${high}`)];
}

function comparisonTable({axes, combinations}) {
  const firsts = new Map();
  const cell = (workload, key) => {
    const column = JSON.stringify([workload.name, key]);
    firsts.set(column, firsts.get(column) ?? workload[key]);
    return measureCell(workload[key], firsts.get(column));
  };
  const rows = combinations.flatMap(each => (each.workloads.length ? each.workloads : [{name: "–"}]).map(workload =>
    [...each.values, workload.name, tally(each.statuses) + (each.slowness && ` (${each.slowness})`),
     seedLinks(each, axes), ...MEASURES.map(({key}) => cell(workload, key))]));
  const labels = columns => columns.map(({label}) => label);
  return table([...labels(axes), "Workload", "Runs", "Seeds' reports", ...labels(MEASURES)], rows, axes.length + 3);
}

function comparePage(comparison) {
  const {combinations, combination_count: count, seeds, statuses, overrides} = comparison;
  heading(comparison.name, tally(statuses), statuses.ok === count * seeds,
          `${countOf(count, "combination")}, ${countOf(seeds, "seed")} each` +
          (overrides.length ? `, with ${overrides.join(", ")}` : ""));
  about(document.body, [comparison.name, ...overrides].join(", "));
  document.body.append(fileLinks(["compare.csv"]));
  const parent = section("Results");
  parent.append(comparisonTable(comparison), note([
    seeds > 1 ? "A figure is the mean over the seeds that succeeded. A range runs from the lowest seed to the " +
                "highest, and is not a confidence interval." : "",
    count > 1 ? "A ratio (×) is to the workload's first row that has the figure, unless that is 0." : "",
    "Timeouts and the counts of packets and frames are of the whole fabric."].join(" ")));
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
    about(view, layout.fixed.map(({label, options}, menu) => `${label}=${options[picks[menu]]}`).join(", "));
    const spread = seeds > 1 ? `mean and range over the successful runs of ${seeds} seeds` : "1 seed";
    const bars = about(grid(view), `workload ${workloads[workload]}; ${spread}`);
    measureCharts(bars, chosen, workloads[workload], layout, seeds);
    curveCharts(view, chosen, workloads[workload], layout, seeds);
  });
}
