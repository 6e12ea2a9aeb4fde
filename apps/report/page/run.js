
// The page of one run.

const FLOWS_AT_FIRST = 4;

/** One whose figures are of all workloads together. */
const runSection = (run, title) => about(section(title), workloadsSubject(run.workloads, run.workload_count));

function runHeading(run) {
  const verdict = !run.ok ? "FAILED" : run.partial ? "PARTIAL: stopped early" : "OK";
  heading(run.name, verdict, verdict === "OK", `after ${number(run.elapsed_us / 1000)} ms. ${run.overview}`);
  const varied = variedInThisRun(run.seed);
  const settings = [varied, `seed ${run.seed}`].filter(Boolean).join(", ");
  about(document.body, `${run.name}, ${settings}`);
  if (varied !== null) {
    document.body.append(html("p", {}, "One run of ", html("a", {href: "../report.html"}, "a comparison"),
                              ", with ", html("b", {}, settings), "."));
  }
  document.body.append(fileLinks(run.files), ...run.warnings.map(warning => html("p", {class: "error"}, warning)));
  const {counters} = run;
  const drops = Object.entries(counters.drops).map(([reason, count]) => `${reason} ${number(count)}`).join(", ");
  document.body.append(table(
    ["Data packets", "Resent", "NAKs", "Timeouts", "ECN marks", "Pause frames", "Peak queue (KB)", "Dropped"],
    [[...[counters.data_packets, counters.retransmitted_packets, counters.naks_sent, counters.timeouts,
          counters.ecn_marked, counters.pause_frames, counters.peak_queue_bytes / 1000].map(number),
      drops || "0"]], 0));
}

function workloadSection(run) {
  const parent = section("Workloads");
  if (!run.workloads.length) {
    parent.append(note("This run had no workload."));
    return;
  }
  parent.append(table(
    ["Workload", "Kind", "Result", "Messages completed", "Completion (µs)", "Goodput (Gb/s)", "p50 FCT (µs)",
     "p99 FCT (µs)", "Mean slowdown", "p99 slowdown"],
    run.workloads.map(each => [
      each.name, each.kind, each.verdict,
      number(each.completed) + (each.completed < each.messages ? ` of ${number(each.messages)}` : ""),
      ...[each.completion_us, each.goodput_gbps, each.fct_p50_us, each.fct_p99_us, each.slowdown_mean,
          each.slowdown_p99].map(number)]), 3));
  if (run.workload_count > run.workloads.length) {
    parent.append(note(`These are ${run.workloads.length} of ${countOf(run.workload_count, "workload")}: those that ` +
                       "failed, and then the largest. summary.json has them all."));
  }
  parent.append(...run.workloads.filter(each => each.remark).map(each => html("p", {}, `${each.name}: ${each.remark}`)));
  const errors = run.workloads.flatMap(each => each.errors.map(error => `${each.name}: ${error}`));
  parent.append(...errors.slice(0, 4).map(error => html("p", {class: "error"}, error)));
  if (errors.length > 4) parent.append(note("summary.json has more errors."));

  inBatches(parent, "Charts of", run.workloads, (view, workloads) => {
    about(view, workloadsSubject(workloads));
    timeChart(view, {title: "Goodput over time", y: amountAxis("Goodput (Gb/s)"),
                     caption: "Payload acknowledged, summed over a workload's hosts.",
                     series: workloads.map(({name, gbps}) => ({name, times: run.times_us, values: gbps}))});
    completionCharts(view, workloads);
  });
}

function flowSection(run) {
  if (!run.flows.length) return;
  const nameOf = ({number: row, qpn, from, to}) => `${row === null ? `QP ${qpn}` : `flow ${row}`}: ${from} → ${to}`;
  timeChart(runSection(run, "Flows"), {
    title: "Rates of single flows", y: amountAxis("Goodput (Gb/s)"),
    caption: "These lasted longest. Choose among them in the legend. A flow's number is its row in flows.csv, which " +
             "spindrift explain --flow takes. A QP that is not one row of it goes by its own number. " +
             "Bytes count when they are acknowledged, so a burst of ACKs can show as more than the line rate.",
    series: run.flows.map((flow, index) => ({
      name: nameOf(flow) + (run.workload_count > 1 && flow.workload ? `, ${flow.workload}` : ""),
      times: flow.times_us, values: flow.gbps, hidden: index >= FLOWS_AT_FIRST})),
  });
}

function tenantSection(run) {
  const {count, listed, times_us: times, gbps: total} = run.tenants;
  if (!listed.length) return;
  const parent = runSection(run, "Tenants");
  parent.append(table(["Tenant", "Weight", "Goodput (Gb/s)", "Share of all payload (%)"], listed.map(each =>
    [each.name, ...[each.weight, each.goodput_gbps, each.share === null ? null : each.share * 100].map(number)])));
  if (count > listed.length) {
    parent.append(note(`These are the ${listed.length} largest of ${countOf(count, "tenant")}.`));
  }
  inBatches(parent, "Charts of", listed, (view, tenants) => {
    timeChart(view, {title: "Tenants' goodput over time", y: amountAxis("Goodput (Gb/s)"),
                     series: tenants.map(({name, gbps}) => ({name, times, values: gbps}))});
    const shares = gbps => gbps.map((value, index) => total[index] > 0 ? value * 100 / total[index] : null);
    const series = tenants.map(({name, gbps}) => ({name, times, values: shares(gbps)}));
    const max = series.some(({values}) => values.some(share => share > 80)) ? 100 : undefined;
    timeChart(view, {title: "Tenants' shares over time", y: amountAxis("Share of all goodput (%)", {max}), series});
  });
}

function hopsOf(run) {
  // A topology file may give two tiers one name.
  const names = run.tiers.map(tier => tier.nodes ? tierName(tier) : "");
  const nameOf = tier =>
    names[tier] + (names.indexOf(names[tier]) < names.lastIndexOf(names[tier]) ? ` (tier ${tier})` : "");
  return run.hops.map((hop, colour) => ({...hop, colour, name: `${nameOf(hop.from)} → ${nameOf(hop.to)}`}));
}

function linkSection(run) {
  const links = runSection(run, "Topology and link load");
  const [from, to] = run.load_span_us;
  links.append(note(`Load is the mean over the ${number(to - from)} µs in which traffic was offered, from ` +
                    `${number(from)} µs on.`),
               topologyFigure(run));
  const view = grid(links);
  chart(view, {
    title: "Spread of link load", caption: "A flat line is an even load.",
    series: hopsOf(run).map(({name, loads, load_ports: ports}) => ({
      name, stepped: "before", details: {Port: [...ports, ports.at(-1)].map(port => run.port_names[port])},
      points: [...loads, loads.at(-1)].map((y, rank) =>
        ({x: rank * 100 / loads.length, y, isOnlyDrawn: rank === loads.length}))})),
    x: axis("Busiest first (% of links)", {min: 0, max: 100}),
    y: amountAxis("Mean load (% of line rate)"),
  });
  view.append(table(["Busiest ports", "Mean load (% of line rate)"],
                    run.busiest.map(([port, load]) => [port, number(load)])));
  heatMap(add(view, html("div", {class: "whole-row"})), run.heat_map, sum(run.hops.map(hop => hop.links)));
}

function worstPortsTable(ports) {
  const rows = ports.map(({name, peak_queue_bytes: peak, fullest_us, paused_us, pause_frames}) =>
    [name, ...[peak && peak / 1000, fullest_us, paused_us, pause_frames].map(number)]);
  return [table(["Worst ports", "Peak queue (KB)", "Fullest sample at (µs)", "Time paused (µs)", "Pause frames sent"],
                rows, 1, Infinity),
          note("leaf0:host1 is leaf0's port to host1. The peak is exact, and the time is that of the port's fullest " +
               "sample. Time paused is summed over the priorities. Pause frames include refreshes and resumes.")];
}

function queueSection(run) {
  const parent = runSection(run, "Queues and pauses");
  if (run.worst_ports.length) parent.append(...worstPortsTable(run.worst_ports));
  const view = grid(parent);
  const hops = hopsOf(run);
  const over = (some, key, portsKey) => some.map(hop => ({
    name: hop.name, colour: hop.colour, times: run.times_us, values: hop[key],
    ports: hop[portsKey].map(port => run.port_names[port])}));
  queueChart(view, over(hops.filter(hop => hop.from > 0), "queue_bytes", "queue_ports"));
  pauseChart(view, over(hops, "paused", "paused_ports"));
  const ports = run.worst_ports.map(({name, queue_percentiles: percentiles}) => ({name, percentiles}));
  queueLengthChart(view, [{name: "all switch ports", percentiles: run.queues.all},
                          ...ports.filter(({percentiles}) => percentiles.length)],
                   "All ports together, and those with the highest peaks.");
}

function runPage(run) {
  runHeading(run);
  workloadSection(run);
  flowSection(run);
  rankSection(run.workloads);
  tenantSection(run);
  queueSection(run);
  linkSection(run);
}
