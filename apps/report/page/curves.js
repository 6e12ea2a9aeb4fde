
// The charts over time and of distributions, which a run and a comparison both have.

/** Up to `end` microseconds, with the `scale` that such times are to be divided by. */
function timeAxis(end, begin = 0) {
  const [unit, scale] = end >= 2e6 ? ["s", 1e6] : end >= 2e3 ? ["ms", 1e3] : ["µs", 1];
  return {scale, x: axis(`Time (${unit})`, {min: begin / scale, max: end / scale, ticks: {includeBounds: false}})};
}

/**
 * Each series has `times`, the bounds of its intervals in microseconds, and a value for each interval. It may have
 * `ports`, with a name for each.
 */
function timeChart(parent, {series, y, isSampled = false, ...more}) {
  const end = Math.max(0, ...series.map(({times}) => times.at(-1) ?? 0));
  if (end === 0) return;
  const {x, scale} = timeAxis(end, Math.min(...series.map(({times}) => times[0] ?? 0)));
  const drawn = series.map(({times, values, ports, ...rest}) => {
    const first = {x: times[0] / scale, y: isSampled ? 0 : values[0] ?? null, isOnlyDrawn: true};
    const points = values.map((value, index) => ({x: times[index + 1] / scale, y: value}));
    return {...rest, points: [first, ...points], borderWidth: 1.5, stepped: isSampled ? false : "after",
            details: ports ? {Port: [isSampled ? "" : ports[0], ...ports]} : {}};
  });
  chart(parent, {...more, series: drawn, x, y});
}

function queueChart(parent, series, scope = "") {
  if (!series.some(({values}) => values.some(Boolean))) {
    parent.append(note("No packet was waiting at any sample. Peaks between samples are not seen."));
    return;
  }
  timeChart(parent, {title: "Deepest queue over time", y: amountAxis("Queue at one port (KB)"), isSampled: true,
                     caption: `The fullest switch port${scope}, over all its priorities. ` +
                              "Peaks between samples are not seen.",
                     series: series.map(each => ({...each, values: each.values.map(bytes => bytes / 1000)}))});
}

function pauseChart(parent, series) {
  if (!series.some(({values}) => values.some(Boolean))) {
    parent.append(note("PFC paused no port."));
    return;
  }
  timeChart(parent, {title: "PFC pauses over time", y: amountAxis("Paused on average (ports)"), series,
                     caption: "A port counts once for each priority that is paused. Tooltips name the one that was " +
                              "paused longest."});
}

const cumulative = (percentiles, scale = 1) =>
  ({points: percentiles.map(([value, y]) => ({x: value / scale, y})), stepped: "after"});

/** Each series has `percentiles` of bytes. */
function queueLengthChart(parent, series, caption, title = "Queue lengths") {
  if (!series.some(({percentiles}) => percentiles.at(-1)?.[0] > 0)) return;
  chart(parent, {
    title, caption: `${caption} Of the samples while traffic was offered.`,
    series: series.map(({percentiles, ...rest}) => ({...rest, ...cumulative(percentiles, 1000)})),
    x: amountAxis("Queue (KB)"), y: axis("Cumulative share (% of samples)", {min: 0, max: 100}),
  });
}

/** The FCT distribution and the slowdown by size, of items that have a `name` and a workload's figures. */
function completionCharts(parent, items) {
  const completed = items.map((item, colour) => ({colour, ...item})).filter(item => item.fct_percentiles.length);
  if (!completed.length) {
    parent.append(note("No message completed, so there are no completion times."));
    return;
  }
  chart(parent, {
    title: "Flow completion times",
    caption: "Of the messages that completed.",
    series: completed.map(({name, colour, fct_percentiles}) => ({name, colour, ...cumulative(fct_percentiles)})),
    x: wideAxis("FCT (µs)", completed.flatMap(item => item.fct_percentiles.map(([fct]) => fct)), {beginAtZero: true}),
    y: axis("Cumulative share (% of messages)", {min: 0, max: 100}),
  });
  sizeCharts(parent, completed);
}
