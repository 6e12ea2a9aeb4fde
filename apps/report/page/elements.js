
// The page's elements. Text only ever enters as a text node, so that no name can be taken for markup.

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

/** Without its middle, since names that differ often begin alike. */
function shortened(text, most = 36) {
  const letters = [...text];
  if (letters.length <= most) return text;
  return `${letters.slice(0, most / 2).join("")}…${letters.slice(1 - most / 2).join("")}`;
}

function heading(name, verdict, isGood, text) {
  document.title = `${name} – Spindrift`;
  document.body.append(html("h1", {}, name),
                       html("p", {}, html("span", {class: isGood ? "verdict" : "verdict bad"}, verdict), text));
}

/** The first `textColumns` are set left, and the others as numbers. */
function table(headings, rows, textColumns = 1, mostInView = 16) {
  const row = tag => cells =>
    html("tr", {}, cells.map((cell, column) => html(tag, column < textColumns ? {class: "text"} : {}, cell)));
  const whole = html("table", {}, html("thead", {}, row("th")(headings)), html("tbody", {}, rows.map(row("td"))));
  if (rows.length <= mostInView) return html("div", {class: "scroll"}, whole);
  return html("div", {}, html("div", {class: "scroll long"}, whole),
              note(`Scroll for all ${number(rows.length)} rows.`));
}

/**
 * Calls `draw` with an empty element and the index chosen in each menu, now and after every change. After Back or a
 * reload a browser would restore the menus without a word, so the choices are kept in the history instead.
 */
function withMenus(parent, menus, draw) {
  const selects = menus.map(({label, options}) => {
    const select = html("select", {autocomplete: "off"},
                        options.map(option => html("option", {}, shortened(option, 80))));
    const key = JSON.stringify([label, options]);
    select.selectedIndex = history.state?.[key] ?? 0;
    select.addEventListener("change", () => history.replaceState({...history.state, [key]: select.selectedIndex}, ""));
    if (options.length > 1) parent.append(html("label", {}, `${label} `, select));
    return select;
  });
  const view = add(parent, html("div"));
  const redraw = () => {
    view.querySelectorAll("canvas").forEach(canvas => Chart.getChart(canvas).destroy());
    view.replaceChildren();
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
