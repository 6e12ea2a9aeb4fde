
// The page of `spindrift reproduce`.

function paperChart(parent, {title, caption, x_label, y_label, labels, series}) {
  const spreads = series.flatMap(each => each.spreads).filter(Boolean);
  const type = labels.length * series.length <= 2 * MOST_BARS ? "bar" : "line";
  const [lowest, highest] = [Math.min(...spreads.flat()), Math.max(0, ...spreads.flat())];
  const linear = {beginAtZero: true, suggestedMax: highest};
  chart(parent, {
    title, caption, type, labels,
    series: series.map(({name, spreads: own}) => ({
      name, points: own.map(spread => spread?.[0] ?? null), ranges: own.map(spread => spread?.slice(1)),
      pointRadius: 2, maxBarThickness: 60})),
    x: axis(x_label, {type: "category", grid: {display: false}}),
    y: highest > lowest * 200 ? wideAxis(y_label, spreads.flat(), linear) : axis(y_label, linear),
  });
}

function reproducePage({papers, is_full, size_note, verdict_note}) {
  heading("The papers, reproduced", is_full ? "full size" : "scaled down", true, size_note);
  document.body.append(note(verdict_note), fileLinks(["reproduce.csv", "results.md"]));
  about(document.body, `spindrift reproduce, ${is_full ? "full size" : "scaled down"}`);
  for (const {title, paragraphs, claims, charts} of papers) {
    const parent = about(section(title), title);
    parent.append(...paragraphs.map(text => html("p", {}, text)));
    if (claims.length) parent.append(table(["Claim", "Published", "Measured", "Verdict", "Why"], claims, 5, Infinity));
    const plots = grid(parent);
    charts.forEach(each => paperChart(plots, each));
  }
}
