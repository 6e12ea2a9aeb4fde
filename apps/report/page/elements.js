
// The page's elements. Text only ever enters as a text node, so that no name can be taken for markup.

/** Of A4 within its margins, in pixels. */
const PAPER_WIDTH = 690;

function filled(node, attributes, children) {
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children.flat().filter(child => child !== null));
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const add = (parent, child) => parent.appendChild(child);
const note = text => html("p", {class: "note"}, text);
const section = title => add(document.body, html("section", {}, html("h2", {}, title)));
const grid = parent => add(parent, html("div", {class: "grid"}));

/** To four digits, but with all that come before the point. */
function number(value) {
  if (value === null || value === undefined) return "–";
  return value.toLocaleString("en-US", Math.abs(value) >= 1000 ? {maximumFractionDigits: 0}
                                                               : {maximumSignificantDigits: 4});
}

const countOf = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = values => values.reduce((total, value) => total + value, 0);
const distinct = values => [...new Set(values)];

/** Without its middle, since names that differ often begin alike. */
function shortened(text, most = 36) {
  const letters = [...text];
  if (letters.length <= most) return text;
  return `${letters.slice(0, most / 2).join("")}…${letters.slice(1 - most / 2).join("")}`;
}

function heading(name, verdict, isGood, text) {
  document.title = `${name} – Spindrift`;
  about(document.body, name);
  document.body.append(html("h1", {}, name),
                       html("p", {}, html("span", {class: isGood ? "verdict" : "verdict bad"}, verdict), text));
}

/** Links to the result files beside the page. */
const fileLinks = names => html("p", {class: "note"}, "Result files: ",
  names.flatMap((name, index) => [index ? ", " : null, html("a", {href: relativeUrl(name)}, name)]));

/**
 * Where a table's columns do not fit, each row becomes a block in which every cell has its heading. This is no
 * container query, since Firefox prints a blank for a table that one of those has changed.
 */
function fitted(whole) {
  const trial = add(document.body, html("div", {style: "width: min-content"}, whole));
  const needed = trial.getBoundingClientRect().width;
  trial.remove();
  const ruler = html("div");
  const fit = room => whole.classList.toggle("stacked", needed > room);
  new ResizeObserver(() => fit(ruler.clientWidth)).observe(ruler);
  addEventListener("beforeprint", () => fit(PAPER_WIDTH));
  addEventListener("afterprint", () => fit(ruler.clientWidth));
  return [ruler, whole];
}

/** The first `textColumns` are set left, and the others as numbers. */
function table(headings, rows, textColumns = 1, mostInView = 16) {
  const row = tag => cells => html("tr", {}, cells.map((cell, column) =>
    html(tag, {"data-heading": headings[column], ...column < textColumns ? {class: "text"} : {}}, cell)));
  const whole = html("table", headings.length > 10 ? {class: "dense"} : {},
                     html("thead", {}, row("th")(headings)), html("tbody", {}, rows.map(row("td"))));
  const isLong = rows.length > mostInView;
  return html("div", {},
    html("div", {class: isLong ? "scroll long" : "scroll"}, fitted(whole)),
    isLong ? html("p", {class: "note screen-only"}, `Scroll for all ${number(rows.length)} rows.`) : null);
}

// After Back or a reload a browser would restore fields without a word, so choices are kept in the history instead.
const remember = (key, value) => history.replaceState({...history.state, [key]: value}, "");
const recalled = key => history.state?.[key];

function empty(view) {
  view.querySelectorAll("canvas").forEach(canvas => Chart.getChart(canvas).destroy());
  view.replaceChildren();
}

/** Calls `draw` with an empty element and the index chosen in each menu, now and after every change. */
function withMenus(parent, menus, draw) {
  const selects = menus.map(({label, options}) => {
    const select = html("select", {autocomplete: "off"},
                        options.map(option => html("option", {}, shortened(option, 80))));
    const key = JSON.stringify([label, options]);
    select.selectedIndex = recalled(key) ?? 0;
    select.addEventListener("change", () => remember(key, select.selectedIndex));
    if (options.length > 1) parent.append(html("label", {}, `${label} `, select));
    return select;
  });
  const view = add(parent, html("div"));
  const redraw = () => {
    empty(view);
    draw(view, selects.map(select => select.selectedIndex));
  };
  selects.forEach(select => select.addEventListener("change", redraw));
  redraw();
}

/** Gives `draw` as many of the named items at a time as there are colours. */
function inBatches(parent, label, items, draw) {
  const batches = [];
  for (let first = 0; first < items.length; first += COLOURS.length) {
    batches.push(items.slice(first, first + COLOURS.length));
  }
  const options = batches.map(batch => batch.length > 1 ? `${batch[0].name} to ${batch.at(-1).name}` : batch[0].name);
  withMenus(parent, [{label, options}], (view, [index]) => draw(grid(view), batches[index]));
}
