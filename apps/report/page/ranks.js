// What each rank of a trace or a training job did when.

const ACTIVITY_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#d5dae0", "#56b4e9"];

function rankFigure(name, {count, rows, columns, activities, is_cut: isCut, span_us: [from, to]}) {
  const [margin, pitch, top] = [80, 18, 30];
  const bottom = top + rows.length * pitch;
  const timeAt = column => from + (to - from) * column / columns;
  const used = new Set(rows.flatMap(([, ...strips]) => [...strips.join("")]));
  const spansOf = strip => [...strip.matchAll(/(\d)\1*/g)].map(({0: run, 1: digit, index}) =>
    ({digit, index, width: run.length, begin: timeAt(index), end: timeAt(index + run.length)}));
  const bars = (rank, strip, y, height) => spansOf(strip).map(({digit, index, width, begin, end}) =>
    svg("rect", {x: margin + index, y, width, height, fill: ACTIVITY_COLOURS[digit]},
        svg("title", {}, `rank ${rank}: ${activities[digit]}, ${number(begin)} to ${number(end)} µs`)));
  const strips = rows.flatMap(([rank, main, background], row) => [
    svg("text", {x: margin - 8, y: top + row * pitch + 11, "text-anchor": "end"}, `rank ${rank}`),
    ...bars(rank, main, top + row * pitch, 11), ...bars(rank, background, top + row * pitch + 12, 4)]);
  const legend = activities.map((activity, digit) => ({activity, digit})).filter(({digit}) => used.has(`${digit}`))
    .flatMap(({activity, digit}, place) => [
      svg("rect", {x: margin + place * 150, y: 4, width: 12, height: 12, fill: ACTIVITY_COLOURS[digit]}),
      svg("text", {x: margin + place * 150 + 18, y: 14}, activity)]);
  const ticks = [0, 0.2, 0.4, 0.6, 0.8, 1].map(part =>
    svg("text", {x: margin + part * columns, y: bottom + 14, "text-anchor": "middle"}, number(timeAt(part * columns))));
  return about(drawnFigure({
    title: "Ranks over time", width: margin + columns + 40, height: bottom + 38,
    shapes: [legend, strips, ticks,
             svg("text", {x: margin + columns / 2, y: bottom + 32, "text-anchor": "middle"}, "Time (µs)")],
    caption: [rows.length < count ? `These are ${rows.length} of ${countOf(count, "rank")}. ` : "",
              "A thin bar is communication in the background. ",
              isCut ? "It shows only the first part of each rank. " : "",
              "Open ", html("a", {href: "timeline.json"}, "timeline.json"),
              " in Perfetto for every rank in full detail."],
    rows: () => [["Rank", "Thread", "Activity", "From (µs)", "To (µs)"],
                 ...rows.flatMap(([rank, ...both]) => both.flatMap((strip, thread) => spansOf(strip).map(
                   ({digit, begin, end}) =>
                     [rank, thread ? "background" : "program", activities[digit], begin, end])))],
  }), `workload ${name}`);
}

function rankSection(workloads) {
  const jobs = workloads.filter(each => each.ranks);
  if (!jobs.length) return;
  withMenus(section("Ranks over time"), [{label: "Workload", options: jobs.map(each => each.name)}],
            (view, [index]) => view.append(rankFigure(jobs[index].name, jobs[index].ranks)));
}
