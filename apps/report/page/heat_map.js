
// The load of links over time, as a chart of coloured cells.

const HEAT_LABEL = "Load (% of line rate)";
const HEAT_SCALE_HEIGHT = 46;

const heatColour = percent => percent > 0 ? loadColour(percent / 100) : "#f3f5f7";

const HEAT_CELLS = {
  id: "cells",
  beforeDatasetsDraw({ctx, data, scales: {x, y}, height, chartArea}) {
    ctx.save();
    const pitch = chartArea.height / y.getLabels().length;
    for (const cell of data.datasets[0].data) {
      const [left, right] = [cell.from, cell.to].map(time => Math.round(x.getPixelForValue(time)));
      ctx.fillStyle = heatColour(cell.load);
      ctx.fillRect(left, chartArea.top + cell.row * pitch, right - left, pitch - 1);
    }
    const [top, step] = [height - HEAT_SCALE_HEIGHT + 16, Math.floor(Math.min(chartArea.width - 12, 300) / 51)];
    Object.assign(ctx, {font: `12px ${FIGURE_FONT}`, textAlign: "center", textBaseline: "top"});
    for (let percent = 0; percent <= 100; percent += 2) {
      const left = Math.round(chartArea.left) + percent / 2 * step;
      ctx.fillStyle = heatColour(percent);
      ctx.fillRect(left, top, step, 10);
      ctx.fillStyle = Chart.defaults.color;
      if (percent % 50 === 0) ctx.fillText(percent, left + step / 2, top + 14);
      if (percent === 50) ctx.fillText(HEAT_LABEL, left, top - 15);
    }
    ctx.restore();
  },
};

function heatMap(parent, {times_us: times, rows}, linkCount) {
  if (!rows.length) return;
  const {x, scale} = timeAxis(times.at(-1));
  const cells = rows.flatMap(([port, loads], row) => loads.map((load, index) => {
    const [from, to] = [times[index] / scale, times[index + 1] / scale];
    return {x: (from + to) / 2, y: port, row, from, to, load};
  }));
  const unit = unitOf(x);
  chart(parent, {
    title: "Link load over time", type: "scatter", series: [{name: HEAT_LABEL, points: cells, pointHoverRadius: 0}],
    caption: `The ${rows.length} busiest of ${number(linkCount)} ports, by what they send.`,
    x: {...x, grid: {drawOnChartArea: false}},
    y: axis("Port (node:peer)", {type: "category", labels: rows.map(([port]) => port), offset: true,
                                 grid: {display: false}, ticks: {autoSkip: false, font: {size: 11}}}),
    legend: {display: false}, height: 150 + rows.length * 15, padding: {bottom: HEAT_SCALE_HEIGHT},
    plugins: [HEAT_CELLS],
    tooltip: {title: ([{raw}]) => `${number(raw.from)} to ${number(raw.to)} ${unit}`,
              label: ({raw}) => `${raw.y}: ${number(raw.load)}% of line rate`},
    rows: () => [["Port", `From (${unit})`, `To (${unit})`, HEAT_LABEL],
                 ...cells.map(({y, from, to, load}) => [y, from, to, load])],
  });
}
