
// The page of one run.

function runHeading(run) {
  const verdict = !run.ok ? "FAILED" : run.partial ? "PARTIAL: stopped early" : "OK";
  heading(run.name, verdict, verdict === "OK", `after ${number(run.elapsed_us / 1000)} ms. ${run.overview}`);
  document.body.append(...run.warnings.map(warning => html("p", {class: "error"}, warning)));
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
    timeChart(view, {title: "Goodput over time", y: amountAxis("Goodput (Gb/s)"),
                     caption: "Payload acknowledged, summed over a workload's hosts.",
                     series: workloads.map(({name, gbps}) => ({name, times: run.times_us, values: gbps}))});
    completionCharts(view, workloads);
  });
}

function tenantSection({count, listed, times_us: times, gbps: total}) {
  if (!listed.length) return;
  const parent = section("Tenants");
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

function fabricSections(run) {
  // A topology file may give two tiers one name.
  const names = run.tiers.map(tier => tier.nodes ? tierName(tier) : "");
  const nameOf = tier =>
    names[tier] + (names.indexOf(names[tier]) < names.lastIndexOf(names[tier]) ? ` (tier ${tier})` : "");
  const hops = run.hops.map((hop, colour) => ({...hop, colour, name: `${nameOf(hop.from)} → ${nameOf(hop.to)}`}));

  const links = section("Topology and link load");
  const [from, to] = run.load_span_us;
  links.append(note(`Load is the mean over the ${number(to - from)} µs in which traffic was offered, from ` +
                    `${number(from)} µs on.`),
               topologyFigure(run));
  const view = grid(links);
  chart(view, {
    title: "Spread of link load", caption: "A flat line is an even load.",
    series: hops.map(({name, loads}) => ({
      name, stepped: "before",
      points: [...loads, loads.at(-1)].map((y, rank) => ({x: rank * 100 / loads.length, y}))})),
    x: axis("Links, busiest first (%)", {min: 0, max: 100}),
    y: amountAxis("Mean load (% of line rate)"),
  });
  view.append(table(["Busiest links", "Mean load (% of line rate)"],
                    run.busiest.map(([from, to, load]) => [`${from} → ${to}`, number(load)])));

  const queues = grid(section("Queues and pauses"));
  const over = (key, some) =>
    some.map(hop => ({name: hop.name, colour: hop.colour, times: run.times_us, values: hop[key]}));
  queueChart(queues, over("queue_bytes", hops.filter(hop => hop.from > 0)));
  pauseChart(queues, over("paused", hops));
}

function runPage(run) {
  runHeading(run);
  workloadSection(run);
  rankSection(run.workloads);
  tenantSection(run.tenants);
  fabricSections(run);
}
