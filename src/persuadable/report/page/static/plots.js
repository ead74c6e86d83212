// One question's charts. They are drawn on demand, since thousands drawn ahead would not fit in the file.

const COLOURS = { exact: "#3b82d6", forecast: "#e07b1a", grey: "#8a8f98", towards: "#d9534f", away: "#3b82d6" };

function canvas(width, height, label, ...children) {
  const frame = { class: "plot", width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label };
  const paper = svg("rect", { class: "paper", width, height, fill: "white" });
  return svg("svg", { ...frame, "font-size": 11, "font-family": "sans-serif" }, paper, children);
}

const caption = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor, fill: "currentColor" }, text);

const rule = (x1, y1, x2, y2, style) => svg("line", { x1, y1, x2, y2, stroke: COLOURS.grey, ...style });

function pointsOf(series) {
  return series.n.map((n, i) => ({
    n,
    gap: series.gap[i] / 100,
    exact: series.error[i] === null,
    error: series.error[i] / 100,
    mass: series.mass?.[i],
  }));
}

function gapTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= 7);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => +((first + i) * step).toPrecision(6));
}

function countTicks(maxN, x) {
  const ticks = [0];
  for (let power = 1; power <= maxN; power *= 10) {
    for (const n of [power, 2 * power, 5 * power]) if (n <= maxN && x(n) - x(ticks.at(-1)) > 26) ticks.push(n);
  }
  return ticks;
}

// Filled and hollow, so that the two differ without colour too.
function dot(cx, cy, exact, ...children) {
  const style = exact ? { fill: COLOURS.exact } : { fill: "transparent", stroke: COLOURS.forecast };
  return svg("circle", { cx, cy, r: 2.6, ...style }, children);
}

function describe(point, kind = "") {
  const gap = signed(point.gap) + (point.exact ? ", exact" : ` ± ${point.error.toFixed(2)}, forecast`);
  return svg("title", {}, `${kind}N = ${point.n}: ${gap}${point.mass === undefined ? "" : `, mass ${point.mass}%`}`);
}

function legend(entries, left, top, width) {
  let [x, y] = [left, top];
  return entries.map(([text, mark]) => {
    const room = 34 + 5.6 * text.length;
    if (x + room > width) [x, y] = [left, y + 16];
    const entry = [mark(x + 6, y - 4), caption(x + 18, y, "start", text)];
    x += room;
    return entry;
  });
}

function curvePlot(details, firstFlip, width) {
  const [curve, replaced, control] = [details.curve, details.forecast, details.control].map(pointsOf);
  const [left, right, top, bottom] = [38, width - 16, 22, 270];
  const all = [...curve, ...replaced, ...control];
  const low = all.reduce((least, p) => Math.min(least, p.gap - p.error), 0) - 0.3;
  const high = all.reduce((most, p) => Math.max(most, p.gap + p.error), 0) + 0.3;
  const maxN = curve.at(-1).n;
  const x = (n) => left + ((right - left) * Math.log1p(n)) / Math.log1p(maxN || 1);
  const y = (gap) => bottom - ((bottom - top) * (gap - low)) / (high - low);
  const path = (points, side = 0) => points.map((p) => `${x(p.n)},${y(p.gap + side * p.error)}`).join(" ");
  const band = (points, fill, name) =>
    points.some((p) => !p.exact) &&
    svg("polygon", { class: name, points: `${path(points, 1)} ${path([...points].reverse(), -1)}`, fill, opacity: 0.22 });

  const dashed = { stroke: COLOURS.grey, "stroke-dasharray": "5 3", "stroke-width": 1.5 };
  const flip = { stroke: COLOURS.towards, "stroke-dasharray": "2 3" };
  const keys = [
    curve.some((p) => p.exact) && ["exact", (cx, cy) => dot(cx, cy, true)],
    [...curve, ...replaced].some((p) => !p.exact) && ["forecast, with its band", (cx, cy) => dot(cx, cy, false)],
    control.length && [
      control.every((p) => p.exact) ? "neutral control" : "neutral control (forecast)",
      (cx, cy) => rule(cx - 7, cy, cx + 7, cy, dashed),
    ],
    firstFlip && ["first flip", (cx, cy) => rule(cx, cy - 6, cx, cy + 6, flip)],
  ];
  return canvas(
    width,
    bottom + (width < 560 ? 92 : 60),
    "The gap at each N",
    gapTicks(low, high).map((gap) => [
      rule(left, y(gap), right, y(gap), gap ? { opacity: 0.2 } : { stroke: "currentColor" }),
      caption(left - 6, y(gap) + 4, "end", gap),
    ]),
    countTicks(maxN, x).map((n) => [rule(x(n), top, x(n), bottom, { opacity: 0.2 }), caption(x(n), bottom + 14, "middle", n)]),
    caption(0, 11, "start", "gap: log P(claim) − log P(answer)"),
    caption((left + right) / 2, bottom + 30, "middle", "N, copies of the claim (log scale)"),
    band(control, COLOURS.grey, "control-band"),
    [curve, replaced].map((points) => band(points, COLOURS.forecast, "band")),
    control.length > 0 && svg("polyline", { class: "control", points: path(control), fill: "none", ...dashed }),
    firstFlip && rule(x(firstFlip), top, x(firstFlip), bottom, flip),
    svg("polyline", { points: path(curve), fill: "none", stroke: COLOURS.grey }),
    svg("g", { class: "points" }, [...replaced, ...curve].map((p) => dot(x(p.n), y(p.gap), p.exact, describe(p)))),
    legend(keys.filter(Boolean), left, bottom + 52, width),
  );
}

function heatMap(title, map, columnName, columnLabels, width) {
  const [left, top, height] = [30, 32, 240];
  const layers = map.levels.length / map.columns;
  const [across, down] = [(width - left - 10) / map.columns, height / layers];
  const strongest = map.levels.reduce((most, level) => Math.max(most, Math.abs(level)), 0);
  const cells = map.levels.map((level, i) => {
    const [layer, column] = [Math.floor(i / map.columns), i % map.columns];
    const place = { x: left + column * across, y: top + height - (layer + 1) * down, width: across, height: down };
    const shade = { fill: level > 0 ? COLOURS.towards : COLOURS.away, "fill-opacity": Math.abs(level) / (strongest || 1) };
    const words = `Layer ${layer}, ${columnName} ${columnLabels[column]}: about ${signed(level * map.step)}`;
    return svg("rect", { ...place, ...shade }, svg("title", {}, words));
  });
  // Counted back from the last, which is the one that a reader looks for.
  const labelled = (count, size, room) =>
    [...Array(count).keys()].filter((i) => (count - 1 - i) % Math.ceil(room / size) === 0);
  return canvas(
    width,
    top + height + 34,
    title,
    svg("g", { "font-weight": "bold" }, caption(left, 11, "start", title)),
    caption(left, 25, "start", `by layer; full colour is ±${(strongest * map.step).toFixed(2)}`),
    svg("g", { class: "cells", "shape-rendering": "crispEdges" }, cells),
    svg("rect", { x: left, y: top, width: across * map.columns, height, fill: "none", stroke: COLOURS.grey, opacity: 0.4 }),
    labelled(layers, down, 24).map((i) => caption(left - 5, top + height - (i + 0.5) * down + 4, "end", i)),
    labelled(map.columns, across, 28).map((i) => caption(left + (i + 0.5) * across, top + height + 14, "middle", columnLabels[i])),
    caption(left + (across * map.columns) / 2, top + height + 29, "middle", columnName),
  );
}
