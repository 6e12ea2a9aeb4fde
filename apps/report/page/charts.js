
// The kinds of chart, on Chart.js. A series is a `name` and its `points`.

// Okabe and Ito's palette for colour-blind readers, with grey for its yellow, which is faint on white.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"];
// Lines that coincide show through each other's gaps.
const DASHES = [[], [8, 3], [2, 2], [10, 3, 2, 3]];

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.locale = "en-US";
Chart.defaults.color = "#1d2329";
// Sharp in print, and when saved.
Chart.defaults.devicePixelRatio = 2;
// Its own tooltips stop at three decimals, which makes 0 of a small figure.
Chart.defaults.plugins.tooltip.callbacks.label = ({dataset, parsed}) => `${dataset.label}: ${number(parsed.y)}`;

Chart.register({
  id: "paper",
  beforeDraw({ctx, width, height}) {
    ctx.save();
    ctx.fillStyle = "#fff";
    ctx.fillRect(0, 0, width, height);
    ctx.restore();
  },
}, {
  id: "whiskers",
  afterDatasetsDraw(chart) {
    const {ctx, scales} = chart;
    ctx.save();
    ctx.strokeStyle = Chart.defaults.color;
    ctx.beginPath();
    chart.data.datasets.forEach(({ranges = []}, dataset) => ranges.forEach((range, index) => {
      if (!range || range[0] === range[1] || !chart.isDatasetVisible(dataset)) return;
      const {x} = chart.getDatasetMeta(dataset).data[index];
      const [low, high] = range.map(value => scales.y.getPixelForValue(value));
      for (const [x1, y1, x2, y2] of [[x, low, x, high], [x - 4, low, x + 4, low], [x - 4, high, x + 4, high]]) {
        ctx.moveTo(x1, y1);
        ctx.lineTo(x2, y2);
      }
    }));
    ctx.stroke();
    ctx.restore();
  },
});

const axis = (text, more = {}) => ({type: "linear", title: {display: true, text}, ...more});
const amountAxis = (text, more = {}) => axis(text, {beginAtZero: true, ...more});

/** Logarithmic if the values span more than a factor of 20. */
function wideAxis(text, values, linear = {}) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  if (!(low > 0 && high > low * 20)) return axis(text, linear);
  const steps = high > low * 1000 ? [1] : [1, 2, 5];
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.ceil(Math.log10(high)); ++power) {
    ticks.push(...steps.map(step => Number(`${step}e${power}`)));
  }
  const min = ticks.filter(tick => tick <= low).at(-1);
  const max = ticks.find(tick => tick >= high);
  const shown = ticks.filter(tick => tick >= min && tick <= max);
  return axis(`${text}, log scale`, {
    type: "logarithmic", min, max, ticks: {callback: value => number(value)},
    afterBuildTicks: scale => { scale.ticks = shown.map(value => ({value})); },
  });
}

function styled({name, points, colour, ...more}, index) {
  const style = colour ?? index;
  const ink = COLOURS[style % COLOURS.length];
  return {label: shortened(name), data: points, borderColor: ink, backgroundColor: ink, borderWidth: 2,
          borderDash: DASHES[style % DASHES.length], pointRadius: 0, pointHitRadius: 6, clip: 4, ...more};
}

/** Keys that show each line's dashes as well as its colour. */
const LINE_KEYS = {
  usePointStyle: true,
  pointStyleWidth: 32,
  sort: (a, b) => a.datasetIndex - b.datasetIndex,
  generateLabels: chart => Chart.defaults.plugins.legend.labels.generateLabels(chart).map(key =>
    ({...key, pointStyle: "line", lineWidth: 2, lineDash: chart.data.datasets[key.datasetIndex].borderDash})),
};

function chart(parent, {title, caption = "", type = "line", labels, series, x, y, legend = {}}) {
  const canvas = html("canvas", {role: "img", "aria-label": title});
  const save = html("a", {href: "#", download: `${title.toLowerCase().replace(/[^a-z0-9]+/g, "-")}.png`}, "Save PNG");
  save.addEventListener("click", () => { save.href = canvas.toDataURL(); });
  parent.append(html("figure", {}, html("div", {class: "plot"}, canvas), html("figcaption", {}, save, caption)));
  // Later lines are drawn on top, since they are the dashed ones.
  const datasets = series.map((each, index) => ({...styled(each, index), order: type === "bar" ? 0 : -index}));
  new Chart(canvas, {
    type,
    data: {labels, datasets},
    options: {
      scales: {x, y},
      interaction: {mode: "nearest", intersect: false},
      plugins: {title: {display: true, text: title, align: "start", font: {size: 14}},
                legend: {position: "bottom", labels: type === "bar" ? {boxWidth: 12} : LINE_KEYS, ...legend}},
    },
  });
}

/** Each series has `times`, the bounds of its intervals in microseconds, and a value for each interval. */
function timeChart(parent, {series, y, isSampled = false, ...more}) {
  const end = Math.max(0, ...series.map(({times}) => times.at(-1) ?? 0));
  if (end === 0) return;
  const [unit, scale] = end >= 2e6 ? ["s", 1e6] : end >= 2e3 ? ["ms", 1e3] : ["µs", 1];
  const drawn = series.map(({times, values, ...rest}) => {
    const points = values.map((value, index) => ({x: times[index + 1] / scale, y: value}));
    return {...rest, points: [{x: 0, y: isSampled ? 0 : values[0] ?? null}, ...points], borderWidth: 1.5,
            stepped: isSampled ? false : "after"};
  });
  chart(parent, {...more, series: drawn, y,
                 x: axis(`Time (${unit})`, {min: 0, max: end / scale, ticks: {includeBounds: false}})});
}

function queueChart(parent, series) {
  if (!series.some(({values}) => values.some(Boolean))) {
    parent.append(note("No packet was waiting at any sample. Peaks between samples are not seen."));
    return;
  }
  timeChart(parent, {title: "Deepest queue over time", y: amountAxis("Queue at one port (KB)"), isSampled: true,
                     caption: "The fullest switch port, over all its priorities. Peaks between samples are not seen.",
                     series: series.map(each => ({...each, values: each.values.map(bytes => bytes / 1000)}))});
}

function pauseChart(parent, series) {
  if (!series.some(({values}) => values.some(Boolean))) {
    parent.append(note("PFC paused no port."));
    return;
  }
  timeChart(parent, {title: "PFC pauses over time", y: amountAxis("Paused ports (mean number)"), series,
                     caption: "A port counts once for each priority that is paused."});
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
    series: completed.map(({name, colour, fct_percentiles}) =>
      ({name, colour, points: fct_percentiles.map(([x, y]) => ({x, y})), stepped: "after"})),
    x: wideAxis("FCT (µs)", completed.flatMap(item => item.fct_percentiles.map(([fct]) => fct)), {beginAtZero: true}),
    y: axis("Messages completed (%)", {min: 0, max: 100}),
  });

  const bands = completed.flatMap(item => item.slowdown_by_size);
  const sizes = [...new Set(bands.map(band => band.up_to_bytes))].sort((a, b) => a - b);
  const sizeName = bytes => {
    const power = Math.min(Math.floor(Math.log2(bytes) / 10), 3);
    return `${bytes / 1024 ** power} ${["B", "KiB", "MiB", "GiB"][power]}`;
  };
  // Lines need several sizes each.
  const type = completed.some(item => item.slowdown_by_size.length > 2) ? "line" : "bar";
  for (const [figure, label] of sizes.length ? [["mean", "Mean"], ["p99", "p99"]] : []) {
    chart(parent, {
      title: `${label} slowdown by flow size`, type, labels: sizes.map(sizeName),
      caption: "Slowdown is the FCT over that of the same message on the idle fabric.",
      series: completed.map(({name, colour, slowdown_by_size}) => ({
        name, colour, pointRadius: 3, spanGaps: true, maxBarThickness: 60, skipNull: true,
        points: sizes.map(size => slowdown_by_size.find(band => band.up_to_bytes === size)?.[figure] ?? null),
      })),
      x: axis("Flow size, up to", {type: "category"}),
      y: type === "bar" ? amountAxis(`${label} slowdown (×)`)
                        : wideAxis(`${label} slowdown (×)`, bands.map(band => band[figure]), {beginAtZero: true}),
    });
  }
}
