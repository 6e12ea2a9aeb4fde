// The page of `spindrift explain`.

function delayTable(delays, whole) {
  return table(["Cause", "Why", "Time (µs)", "Share (%)"],
               delays.map(({cause, text, us}) => [cause, text, number(us), number(Math.round(us / whole * 1000) / 10)]), 2);
}

function flowCharts(parent, {step_us: step, lost, waits}) {
  const timed = series => series.map(({name, values}) =>
    ({name, values, times: Array.from({length: values.length + 1}, (_, index) => index * step)}));
  const summed = values => { let total = 0; return values.map(value => total += value); };
  timeChart(parent, {title: "Time lost so far", y: amountAxis("Lost (µs)"), isSampled: true,
                     caption: "Time counts from the flow's start. A queue shows at the end, where the last packet meets it.",
                     series: timed(lost.map(({name, values}) => ({name, values: summed(values)})))});
  timeChart(parent, {title: "How long its packets waited", y: amountAxis("Longest wait (µs)"),
                     series: timed(waits).map(each => ({...each, pointRadius: 1})),
                     caption: "At each switch port, of the packets that left in that interval."});
}

function criticalPathSection({completion_us: whole, messages, delays, ...parts}) {
  const parent = section("The job's critical path");
  const causes = Object.keys(parts.causes_us).filter(cause => parts.causes_us[cause] > 0);
  const work = [["sending", "its messages took this on free links"], ["nvlink", "its messages within servers"],
                ["computing", "between its messages"]].map(([cause, text]) => ({cause, text, us: parts[`${cause}_us`]}));
  parent.append(html("p", {}, `The job took ${number(whole)} µs. Each of these ${countOf(messages.length, "WRITE")} ` +
                              "was posted because of the one before."),
                delayTable([...work.filter(({us}) => us >= 0.05), ...delays], whole));
  if (parts.worst_port) parent.append(html("p", {}, `The port that cost the job most is ${parts.worst_port}.`));
  const times = [0, ...messages.map(({start_us, us}) => start_us + us)];
  timeChart(grid(parent), {
    title: "Time lost on the critical path so far", y: amountAxis("Lost (µs)"), isSampled: true,
    series: causes.map(name => {
      let total = 0;
      return {name, times, values: messages.map(({causes_us}) => total += causes_us[name])};
    })});
  const worst = [...messages].sort((a, b) => sum(Object.values(b.causes_us)) - sum(Object.values(a.causes_us)));
  parent.append(note("The WRITEs that lost most, up to 200:"),
                table(["From", "To", "Bytes", "Start (µs)", "Took (µs)", ...causes.map(cause => `${cause} (µs)`)],
                      worst.slice(0, 200).map(({src, dst, bytes, start_us, us, causes_us}) =>
                        [src, dst, ...[bytes, start_us, us, ...causes.map(cause => causes_us[cause])].map(number)]), 2));
}

function explainPage({name, story, timelines}) {
  const {flow, workload, src, dst, bytes, fct_us: fct, lasted_us: lasted, ideal_us: ideal, last_way: way} = story;
  heading(`${name}: flow ${flow} of ${workload}`, fct ? `slowdown ${number(fct / ideal)}` : story.status, Boolean(fct),
          `${countOf(bytes, "byte")} from ${src} to ${way ? "its receivers" : dst} ` +
          `${fct ? "took" : "did not complete in"} ${number(lasted)} µs, for an ideal of ${number(ideal)} µs. ` +
          `It began at ${number(story.start_us)} µs.${story.is_read ? " It is a READ, so its data went the other way." : ""}`);
  document.body.append(html("p", {}, html("a", {href: "report.html"}, "The run's report")));

  document.body.append(...[...story.errors.map(error => `failed: ${error}`), story.fallback].filter(Boolean)
    .map(text => html("p", {class: "error"}, `Its workload ${text}`)));

  const time = section("Where the time went");
  time.append(story.delays.length ? delayTable(story.delays, fct ? fct - ideal : lasted)
                                  : note("It lost no time."));
  if (story.worst_port) time.append(html("p", {}, `The port that cost it most is ${story.worst_port}.`));
  if (timelines) flowCharts(grid(time), timelines);

  section("Paths").append(
    table(["Path", "Packets"], story.paths.map((path, index) => [path.join(" → "), number(story.path_packets[index])])),
    way?.length ? html("p", {}, `The last receiver to get it did so by way of ${way.join(" → ")}.`) : "");

  if (story.faulty_links.length) {
    section("Slow and delayed links").append(
      table(["From", "Of its rate (%)", "Longest delay (µs)"], story.faulty_links.map(({port, rate_share, delay_us}) =>
        [port, number(rate_share * 100), number(delay_us)]), 1));
  }

  const fates = {lost: "Lost on the link", corrupted: "Corrupted on the link", trimmed: "Trimmed"};
  const signals = [...story.marks.map(each => ["Marked", each]),
                   ...story.earlier_marks.map(each => ["Marked before the flow began", each]),
                   ...story.losses.map(each => [fates[each.kind] ?? `Dropped as ${each.kind}`, each])];
  if (signals.length || story.resent_packets) {
    section("Marks and losses of its QP").append(
      table(["What", "Port", "Packets"], signals.map(([what, {port, packets}]) => [what, port, number(packets)]), 2),
      note(`It got ${countOf(story.cnps, "CNP")} and ${countOf(story.naks, "NAK")}, and resent ` +
           `${countOf(story.resent_packets, "packet")}. ${number(story.overtaken_packets)} arrived out of order.`));
  }
  if (story.competitors.length) {
    section("Competitors").append(
      table(["Port", "Workload", "From", "To", "Flows", "Bytes"], story.competitors.map(each =>
        [each.port, each.workload, each.src, each.dst, shortened(each.flows.join(", ")), number(each.bytes)]), 5));
  }
  if (story.critical_path) criticalPathSection(story.critical_path);
}
