
// As much of a canvas as Chart.js draws on, which makes SVG elements in place of pixels.

class SvgCanvas {
  constructor(width, height) {
    Object.assign(this, {width, height, picture: svg("svg", {viewBox: `0 0 ${width} ${height}`})});
    this.context = new SvgContext(this);
  }

  getContext() { return this.context; }
}

class SvgContext {
  #saved = [];
  #path = "";
  #clips = 0;
  #ruler = html("canvas").getContext("2d");

  /** The public fields are the state that `save` keeps. */
  constructor(canvas) {
    Object.assign(this, {canvas, group: canvas.picture, transform: "", dashes: [], lineWidth: 1, lineJoin: "miter",
                         fillStyle: "#000", strokeStyle: "#000", font: "10px sans-serif", textAlign: "left",
                         textBaseline: "alphabetic"});
  }

  save() { this.#saved.push({...this}); }
  restore() { Object.assign(this, this.#saved.pop()); }
  setLineDash(dashes) { this.dashes = dashes; }

  resetTransform() { this.transform = ""; }
  setTransform(...matrix) { this.transform = `matrix(${matrix})`; }
  translate(x, y) { this.transform += ` translate(${SvgContext.#short(x, y)})`; }
  rotate(angle) { this.transform += ` rotate(${SvgContext.#short(angle * 180 / Math.PI)})`; }

  beginPath() { this.#path = ""; }
  closePath() { this.#path += this.#path && "Z"; }
  moveTo(x, y) { this.#path += `M${SvgContext.#short(x, y)}`; }
  lineTo(x, y) { this.#path += `${this.#path ? "L" : "M"}${SvgContext.#short(x, y)}`; }
  rect(x, y, width, height) { this.#path += SvgContext.#box(x, y, width, height); }
  arc(x, y, radius, ...angles) { this.ellipse(x, y, radius, radius, 0, ...angles); }

  /** In two halves, since one SVG arc cannot be a whole circle. */
  ellipse(x, y, radiusX, radiusY, _rotation, from, to, isAnticlockwise = false) {
    const at = angle => [x + radiusX * Math.cos(angle), y + radiusY * Math.sin(angle)];
    const turn = isAnticlockwise ? -2 * Math.PI : 2 * Math.PI;
    const end = (to - from) * turn < 0 ? to + turn : to;
    this.lineTo(...at(from));
    for (const angle of [(from + end) / 2, end]) {
      this.#path += `A${SvgContext.#short(radiusX, radiusY, 0, 0, isAnticlockwise ? 0 : 1, ...at(angle))}`;
    }
  }

  fill(rule = "nonzero") { this.#draw("path", {d: this.#path, fill: this.fillStyle, "fill-rule": rule}); }
  stroke() { this.#outline(this.#path); }
  fillRect(...box) { this.#draw("path", {d: SvgContext.#box(...box), fill: this.fillStyle}); }
  strokeRect(...box) { this.#outline(SvgContext.#box(...box)); }
  /** Chart.js only ever clears it all. */
  clearRect() { this.canvas.picture.replaceChildren(); }

  clip() {
    const id = `clip${++this.#clips}`;
    this.group.append(svg("clipPath", {id}, this.#placed("path", {d: this.#path})));
    this.group = add(this.group, svg("g", {"clip-path": `url(#${id})`}));
  }

  measureText(text) { return Object.assign(this.#ruler, {font: this.font}).measureText(text); }

  /** The baseline is worked out here, since many programs that read SVG ignore `dominant-baseline`. */
  fillText(text, x, y) {
    const size = Number(this.font.match(/([\d.]+)px/)[1]);
    const drop = {top: 0.8, middle: 0.35, bottom: -0.2}[this.textBaseline] ?? 0;
    this.#draw("text", {x: SvgContext.#short(x), y: SvgContext.#short(y + drop * size), fill: this.fillStyle,
                        "font-size": size, "font-weight": this.font.includes("bold") ? "bold" : "normal",
                        "text-anchor": {center: "middle", right: "end"}[this.textAlign] ?? "start"}, String(text));
  }

  static #short(...numbers) { return numbers.map(value => Math.round(value * 100) / 100).join(" "); }

  static #box(x, y, width, height) {
    const short = SvgContext.#short;
    return `M${short(x, y)}h${short(width)}v${short(height)}h${short(-width)}Z`;
  }

  #placed(tag, attributes, ...children) {
    return svg(tag, this.transform ? {...attributes, transform: this.transform.trim()} : attributes, children);
  }

  #draw(...element) { this.group.append(this.#placed(...element)); }

  #outline(d) {
    if (!d) return;
    this.#draw("path", {d, fill: "none", stroke: this.strokeStyle, "stroke-width": this.lineWidth,
                        "stroke-linejoin": this.lineJoin, "stroke-dasharray": this.dashes.join(" ") || "none"});
  }
}
