
// A figure with its caption, and its links to save it as SVG and as CSV.

const FIGURE_FONT = "Helvetica, Arial, sans-serif";

/** Says what the figures inside `element` are of. A saved figure has this from every element around it. */
function about(element, subject) {
  element.dataset.subject = subject;
  return element;
}

function workloadsSubject(workloads, count = workloads.length) {
  const names = workloads.slice(0, 8).map(({name}) => shortened(name, 60));
  const more = count > names.length ? ` and ${number(count - names.length)} more` : "";
  return count ? `${count > 1 ? "workloads" : "workload"} ${names.join(", ")}${more}` : "no workload";
}

const subjectsOf = element =>
  element ? [...subjectsOf(element.parentElement), element.dataset.subject].filter(Boolean) : [];

/** XML cannot hold these, and a line break would let a text begin a row of its own. */
const printable = text => text.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, "\ufffd");

function wrapped(text, letters) {
  return text.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{${letters}}`, "gu")) ?? [];
}

/** `picture` has a viewBox, and is used up. */
function svgFile(title, subject, picture) {
  const [, , pictureWidth, pictureHeight] = picture.getAttribute("viewBox").split(" ").map(Number);
  const width = pictureWidth + 12;
  const titles = wrapped(title, Math.floor(width / 8));
  const lines = [...titles, ...wrapped(printable(subject), Math.floor(width / 6.2))];
  const top = 12 + lines.length * 16;
  const height = top + pictureHeight;
  picture.querySelectorAll("title").forEach(tooltip => tooltip.remove());
  const whole = svg("svg", {width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FIGURE_FONT,
                            "font-size": 12, fill: "#1d2329"},
    svg("rect", {width, height, fill: "#fff"}),
    lines.map((line, index) => svg("text", {x: 4, y: 17 + index * 16, ...index < titles.length
      ? {"font-size": 14, "font-weight": "bold"} : {"font-size": 11, fill: "#56606b"}}, line)),
    svg("g", {transform: `translate(4 ${top})`}, [...picture.childNodes]));
  return printable(new XMLSerializer().serializeToString(whole));
}

/** By the rules of the other CSV files: an apostrophe keeps a spreadsheet from taking a text for a formula. */
function csvField(value) {
  if (typeof value !== "string") return typeof value === "number" ? `${Number(value.toPrecision(12))}` : "";
  const text = printable(value).replace(/^(?=\s*[=+\-@])/, "'");
  return /[,;"]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

const csvFile = rows => rows.map(row => `${row.map(csvField).join(",")}\n`).join("");

/**
 * `content` is what the page shows. When the reader saves it, `picture` gives a new SVG element with a viewBox, and
 * `rows` its data below a row of headings.
 */
function figure({title, caption = "", content, picture, rows}) {
  const whole = html("figure", {}, content);
  const name = title.toLowerCase().replace(/[^a-z0-9]+/g, "-").replace(/^-|-$/g, "") || "figure";
  const link = (format, type, text) => {
    const save = html("a", {href: "#", download: `${name}.${format.toLowerCase()}`,
                            "aria-label": `Save ${format}: ${title}`}, `Save ${format}`);
    save.addEventListener("click", () => { save.href = `data:${type};charset=utf-8,${encodeURIComponent(text())}`; });
    return save;
  };
  whole.append(html("figcaption", {},
    html("span", {class: "save"},
         link("SVG", "image/svg+xml", () => svgFile(title, subjectsOf(whole).join("; "), picture())),
         link("CSV", "text/csv", () => csvFile(rows()))), caption));
  return whole;
}

/** A figure that is drawn as SVG on the page too. On a phone it scrolls, since it would be too small to read. */
function drawnFigure({title, width, height, shapes, ...more}) {
  const drawing = svg("svg", {viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title}, shapes.flat());
  return figure({title, content: html("div", {class: "drawing"}, drawing), picture: () => drawing.cloneNode(true),
                 ...more});
}
