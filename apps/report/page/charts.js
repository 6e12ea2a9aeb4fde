
// A chart on Chart.js, with its axes, tooltips and legend.

// Okabe and Ito's palette for colour-blind readers, with grey for its yellow, which is faint on white.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"];
// Lines that coincide show through each other's gaps.
const DASHES = [[], [8, 3], [2, 2], [10, 3, 2, 3]];

Chart.defaults.animation = false;
Chart.defaults.maintainAspectRatio = false;
Chart.defaults.locale = "en-US";
Chart.defaults.color = "#1d2329";
Chart.defaults.font.family = FIGURE_FONT;
// Sharp in print.
Chart.defaults.devicePixelRatio = 2;

Chart.register({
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

// Drawn wider than the paper and scaled down, three charts fit on a page.
addEventListener("beforeprint", () => Object.values(Chart.instances).forEach(each => each.resize(840, each.height)));
addEventListener("afterprint", () => Object.values(Chart.instances).forEach(each => each.resize()));

const axis = (text, more = {}) => ({type: "linear", title: {display: true, text}, ...more});
const unitOf = ({title}) => title.text.match(/\(([^()]+)\)[^()]*$/)?.[1];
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

/** Chart.js's own tooltips stop at three decimals, which makes 0 of a small figure. */
function measured(value, scale) {
  const unit = unitOf(scale);
  return unit ? `${number(value)}${/^[%×]/.test(unit) ? "" : " "}${unit}` : `${number(value)} (${scale.title.text})`;
}

function tooltipOf(x, y) {
  return {
    title: ([{label, parsed}]) => x.type === "category" ? `${x.title.text}: ${label}` : measured(parsed.x, x),
    label: ({dataset, parsed}) => `${dataset.label}: ${measured(parsed.y, y)}`,
    afterLabel: ({dataset: {ranges, details}, dataIndex: index}) => {
      const [low, high] = ranges?.[index] ?? [];
      return [...low === high ? [] : [`Seeds: ${number(low)} to ${measured(high, y)}`],
              ...Object.entries(details).filter(([, values]) => values[index])
                .map(([heading, values]) => `${heading}: ${values[index].toLocaleString("en-US")}`)];
    },
  };
}

function rowsOf(series, labels, x, y) {
  const hasRanges = series.some(({ranges}) => ranges);
  const headings = distinct(series.flatMap(({details = {}}) => Object.keys(details)));
  const rows = series.flatMap(({name, points, ranges, details}) => points.flatMap((point, index) => {
    const [across, value] = typeof point === "object" && point ? [point.x, point.y] : [labels?.[index], point];
    if (value === null || point.isOnlyDrawn) return [];
    return [[name, across, value, ...hasRanges ? ranges?.[index] ?? [null, null] : [],
             ...headings.map(heading => details?.[heading]?.[index])]];
  }));
  const [xName, yName] = [x, y].map(({title}) => title.text.replace(/, log scale$/, ""));
  const limits = hasRanges ? [`Lowest: ${yName}`, `Highest: ${yName}`] : [];
  return [["Series", xName, yName, ...limits, ...headings], ...rows];
}

function styled({name, points, colour, ...more}, index, type) {
  const style = colour ?? index;
  const ink = COLOURS[style % COLOURS.length];
  return {label: shortened(name), data: points, borderColor: ink, backgroundColor: ink,
          borderDash: DASHES[(style + Math.floor(style / COLOURS.length)) % DASHES.length],
          borderWidth: type === "bar" ? 0 : 2, pointRadius: 0, pointHitRadius: 6, clip: 4, details: {},
          // Later lines are drawn on top, since they are the dashed ones.
          order: type === "bar" ? 0 : -index, ...more};
}

/** For a saved figure: keys that show each line's dashes as well as its colour. */
const LINE_KEYS = {
  usePointStyle: true,
  pointStyleWidth: 32,
  sort: (a, b) => a.datasetIndex - b.datasetIndex,
  generateLabels: chart => Chart.defaults.plugins.legend.labels.generateLabels(chart).map(key =>
    ({...key, pointStyle: "line", lineWidth: 2, lineDash: chart.data.datasets[key.datasetIndex].borderDash})),
};

/** Buttons, since a keyboard cannot reach a legend on the canvas. `toggle` says whether a series now shows. */
function legendOf(datasets, type, title, toggle) {
  const keys = datasets.map(({label, borderColor, borderDash, hidden}, index) => {
    const [width, thickness, dashes] = type === "bar" ? [12, 12, []] : [28, 2, borderDash];
    const stroke = {stroke: borderColor, "stroke-width": thickness, "stroke-dasharray": dashes.join(" ") || "none"};
    const key = html("button", {type: "button", "aria-pressed": !hidden},
      svg("svg", {width, height: 12}, svg("path", {d: `M0 6h${width}`, ...stroke})), label);
    key.addEventListener("click", () => key.setAttribute("aria-pressed", toggle(index)));
    return key;
  });
  return html("div", {class: "legend", role: "group", "aria-label": "Series to show"},
              title ? `${title}:` : null, keys);
}

function pictureOf(config, height) {
  const canvas = new SvgCanvas(640, height);
  // With `segment`, a line is drawn call by call and not from a Path2D, which cannot be read.
  config.data.datasets = config.data.datasets.map(dataset => ({...dataset, segment: {}}));
  const drawn = new Chart(canvas, {...config, platform: Chart.BasicPlatform,
                                   options: {...config.options, responsive: false, devicePixelRatio: 1}});
  const picture = canvas.picture.cloneNode(true);
  drawn.destroy();
  return picture;
}

/**
 * A series is a `name` and its `points`. It may have `ranges` for whiskers, and `details`: further columns by heading,
 * for tooltips and the CSV file. An axis's title has its unit in brackets. What is saved lacks the hidden series.
 */
function chart(parent, {title, caption, type = "line", labels, series, x, y, legend = {}, height = 320, padding = 0,
                        plugins = [], tooltip = tooltipOf(x, y), rows}) {
  const datasets = series.map((each, index) => styled(each, index, type));
  const config = (some, parts) => ({
    type, plugins, data: {labels, datasets: some},
    options: {scales: {x, y}, layout: {padding}, interaction: {mode: "nearest", intersect: false}, plugins: parts},
  });
  const isShown = (_, index) => live.isDatasetVisible(index);
  const toggle = index => {
    live.setDatasetVisibility(index, !live.isDatasetVisible(index));
    live.update();
    return live.isDatasetVisible(index);
  };
  const canvas = html("canvas", {role: "img", "aria-label": title});
  const savedLegend = {position: "bottom", labels: type === "bar" ? {boxWidth: 12} : LINE_KEYS, ...legend};
  parent.append(figure({
    title, caption,
    content: [html("div", {class: "plot", style: `height: ${height}px`}, canvas),
              legend.display === false ? null : legendOf(datasets, type, legend.title?.text, toggle)],
    picture: () => pictureOf(config(datasets.filter(isShown).map(each => ({...each, hidden: false})),
                                    {legend: savedLegend}), height + 40),
    rows: rows ?? (() => rowsOf(series.filter(isShown), labels, x, y)),
  }));
  const live = new Chart(canvas, config(datasets, {
    title: {display: true, text: title, align: "start", font: {size: 14}}, legend: {display: false},
    tooltip: {callbacks: tooltip}}));
}
