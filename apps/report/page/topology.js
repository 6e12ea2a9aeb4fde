
// The fabric as tiers of nodes, with its links coloured by their load.

/** From pale to dark, so that the order does not depend on seeing hue. */
function loadColour(fraction) {
  const stops = [[240, 222, 110], [110, 196, 120], [33, 145, 140], [59, 82, 139], [68, 1, 84]];
  const place = Math.min(fraction, 1) * (stops.length - 1);
  const below = Math.min(Math.floor(place), stops.length - 2);
  const mixed = stops[below].map((low, part) => Math.round(low + (stops[below + 1][part] - low) * (place - below)));
  return `rgb(${mixed.join(",")})`;
}

function tierName(tier) {
  const kinds = new Set(tier.groups.flat().map(name => name.replace(/\d+$/, "")));
  return kinds.size === 1 ? [...kinds][0] : "switch";
}

const groupName = ([first, last]) => first === last ? first : `${first} to ${last}`;

function loadLegend(x, y, fullScale) {
  const width = 300;
  return svg("g", {transform: `translate(${x} ${y})`},
    svg("text", {x: -12, y: 10, "text-anchor": "end"}, "Mean load of the busier direction (% of line rate)"),
    Array.from({length: 50}, (_, step) =>
      svg("rect", {x: step * width / 50, width: width / 50 + 0.5, height: 12, fill: loadColour(step / 49)})),
    [0, 0.25, 0.5, 0.75, 1].map(part =>
      svg("text", {x: part * width, y: 27, "text-anchor": "middle"}, number(part * fullScale))),
    svg("line", {x1: width + 30, x2: width + 60, y1: 6, y2: 6, stroke: "#b8bec5", "stroke-dasharray": "3 3"}),
    svg("text", {x: width + 66, y: 10}, "idle"));
}

function topologyFigure({tiers, bundles}) {
  const [width, margin, pitch, top] = [1200, 110, 120, 44];
  const highest = Math.max(...tiers.map((tier, index) => tier.nodes ? index : 0));
  const slot = tier => (width - margin) / tiers[tier].groups.length;
  const xOf = (tier, group) => margin + (group + 0.5) * slot(tier);
  const yOf = tier => top + (highest - tier) * pitch;
  // Where every mean is low, the differences should still show.
  const fullScale = [0.1, 0.4, 1, 4, 10, 20, 40, 60].find(limit => bundles.every(each => each[5] <= limit)) ?? 100;
  const thickest = bundles.length > 200 ? 2 : 4;

  const links = [...bundles].sort((a, b) => a[5] - b[5]).map(([tierA, groupA, tierB, groupB, count, load]) => {
    const [x1, y1, x2, y2] = [xOf(tierA, groupA), yOf(tierA), xOf(tierB, groupB), yOf(tierB)];
    const inset = Math.sign(y2 - y1) * 10;
    const d = tierA === tierB ? `M${x1} ${y1}Q${(x1 + x2) / 2} ${y1 - 80} ${x2} ${y2}`
                              : `M${x1} ${y1 + inset}L${x2} ${y2 - inset}`;
    const part = Math.min(load / fullScale, 1);
    const stroke = load > 0 ? {stroke: loadColour(part), "stroke-width": thickest * (0.4 + 0.6 * part)}
                            : {stroke: "#b8bec5", "stroke-dasharray": "3 3"};
    const ends = `${groupName(tiers[tierA].groups[groupA])} ↔ ${groupName(tiers[tierB].groups[groupB])}`;
    const among = count > 1 ? `, the busiest of ${count} links` : "";
    return svg("path", {d, fill: "none", ...stroke},
               svg("title", {}, `${ends}: ${number(load)}% of line rate${among}`));
  });

  const nodes = tiers.flatMap((tier, level) => tier.groups.map((group, index) => {
    const box = Math.min(slot(level) - 3, 72);
    const label = box >= 60 && tier.group_size === 1 ? group[0] : group[0].replace(/^\D+/, "");
    return svg("g", {transform: `translate(${xOf(level, index)} ${yOf(level)})`}, svg("title", {}, groupName(group)),
               svg("rect", {x: -box / 2, y: -10, width: box, height: 20, rx: 3, fill: "#f3f5f7", stroke: "#56606b"}),
               svg("text", {y: 4, "text-anchor": "middle", "font-size": label.length * 7 > box ? 9 : 12}, label));
  }));
  const captions = tiers.flatMap((tier, level) => !tier.nodes ? [] : [
    svg("text", {y: yOf(level) + 4, "font-weight": 600}, `${number(tier.nodes)} × ${tierName(tier)}`),
    tier.group_size > 1 ? svg("text", {y: yOf(level) + 19, fill: "#56606b"}, `${tier.group_size} in a box`) : null]);

  const isBundled = bundles.some(([, , , , count]) => count > 1);
  return drawnFigure({
    title: "Topology and link load", width, height: yOf(0) + 68,
    shapes: [links, nodes, captions, loadLegend(560, yOf(0) + 34, fullScale)],
    caption: (isBundled ? "A line stands for all links between two boxes, and shows the busiest. " +
                          "A box has the number of its first node. " : "") + "Point at a line for its figure.",
    rows: () => [["One end", "Other end", "Links", "Mean load of the busiest direction (% of line rate)"],
                 ...bundles.map(([tierA, groupA, tierB, groupB, ...figures]) =>
                   [groupName(tiers[tierA].groups[groupA]), groupName(tiers[tierB].groups[groupB]), ...figures])],
  });
}
