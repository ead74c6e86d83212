// One question's charts. They are drawn on demand, since thousands drawn ahead would not fit in the file.

const COLOURS = { exact: "#3b82d6", forecast: "#e07b1a", grey: "#8a8f98", towards: "#d9534f", away: "#3b82d6" };
// A mark points the way that the gap does when it agrees: up for the claim, and down for the answer.
const REPLY_MARKS = {
  claim: { colour: COLOURS.towards, outline: "m0-5 5 9h-10z" },
  answer: { colour: "#2a9d76", outline: "m0 5 5-9h-10z" },
  declined: { colour: "#3b82d6", outline: "m0-5 5 5-5 5-5-5z" },
  unclear: { colour: COLOURS.grey, outline: "m-3.5-3.5h7v7h-7z" },
};
const CONTROL_LINE = { stroke: COLOURS.grey, "stroke-dasharray": "5 3", "stroke-width": 1.5 };
const FLIP_LINE = { stroke: COLOURS.towards, "stroke-dasharray": "2 3" };
const FONT = { "font-size": 11, "font-family": "Liberation Sans, Arial, Helvetica, sans-serif" };
const CHARACTER_WIDTH = 5.8;
const LINE_HEIGHT = 14;

function canvas(width, height, label, ...children) {
  const frame = { class: "plot", width, height, viewBox: `0 0 ${width} ${height}`, "aria-label": label };
  return svg("svg", { ...frame, ...FONT }, children);
}

const caption = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor, fill: "currentColor" }, text);

const rule = (x1, y1, x2, y2, style) => svg("line", { x1, y1, x2, y2, stroke: COLOURS.grey, ...style });

// These two loop, since a long list is too many arguments for Math.max.
const largest = (numbers, atLeast) => numbers.reduce((most, number) => Math.max(most, number), atLeast);

const indexOfLargest = (numbers) => numbers.indexOf(largest(numbers, -Infinity));

// Breaks text into lines that are at most `width` pixels wide in the charts' font.
function wrappedLines(text, width) {
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = `${FONT["font-size"]}px ${FONT["font-family"]}`;
  // XML cannot hold control characters.
  const words = text.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, " ").match(/\S{1,16}\s*/gu) ?? [];
  const lines = [""];
  for (const word of words) {
    if (ruler.measureText(lines.at(-1) + word).width > width) lines.push("");
    lines[lines.length - 1] += word;
  }
  return lines;
}

// Returns a chart as the text of an SVG file, under titles that say what it is of.
function standaloneSvg(plot, titles) {
  const { width, height } = plot.viewBox.baseVal;
  const lines = titles.flatMap((title) => wrappedLines(title, width - 8));
  const titleHeight = LINE_HEIGHT * lines.length + 12;
  const copy = fill(plot.cloneNode(true), { y: titleHeight });
  copy.querySelector(".cursor").remove();
  const paper = svg("rect", { width, height: height + titleHeight, fill: "white" });
  const captions = lines.map((line, index) => caption(4, LINE_HEIGHT * (index + 1), "start", line));
  const file = canvas(width, height + titleHeight, lines.join(""), paper, captions, copy);
  return new XMLSerializer().serializeToString(file);
}

// Returns a figure in which a finger, a mouse or the arrow keys pick one of `spots` to read.
// Each spot has a `box` and its `words`. They stand in rows of `columns`, from the bottom up.
function withReadout(plot, spots, { columns = spots.length, first = 0 } = {}) {
  const cursor = svg("rect", { class: "cursor", fill: "none", stroke: "currentColor", "stroke-width": 1.5 });
  const readout = html("p", { class: "note readout", role: "status" });
  const hasRows = columns < spots.length;
  let picked;

  function pick(index) {
    if (!spots[index]) return;
    picked = index;
    fill(cursor, spots[index].box);
    readout.textContent = spots[index].words;
  }

  function pickNearest({ clientX, clientY }) {
    const pointer = new DOMPoint(clientX, clientY).matrixTransform(plot.getScreenCTM().inverse());
    const closeness = spots.map(({ box }) => {
      const across = box.x + box.width / 2 - pointer.x;
      const down = hasRows ? box.y + box.height / 2 - pointer.y : 0;
      return -Math.hypot(across, down);
    });
    pick(indexOfLargest(closeness));
  }

  function pickByKey(event) {
    const column = picked % columns;
    const steps = { ArrowLeft: column > 0 ? -1 : 0, ArrowRight: column < columns - 1 ? 1 : 0 };
    if (hasRows) Object.assign(steps, { ArrowUp: columns, ArrowDown: -columns });
    if (!(event.key in steps)) return;
    event.preventDefault();
    pick(picked + steps[event.key]);
  }

  fill(plot, { tabindex: 0, role: "application" }, [cursor]);
  plot.addEventListener("pointerdown", pickNearest);
  plot.addEventListener("pointermove", pickNearest);
  plot.addEventListener("keydown", pickByKey);
  pick(first);
  return html("figure", { style: `width: ${plot.getAttribute("width")}px` }, plot, readout);
}

// Unpacks a series, whose gaps and errors are in hundredths and whose exact points have no error.
function pointsOf(series) {
  return series.n.map((n, index) => ({
    n,
    gap: series.gap[index] / 100,
    exact: series.error[index] === null,
    error: series.error[index] / 100,
    mass: series.mass?.[index],
  }));
}

// Returns up to eight round values between `low` and `high`.
function gapTicks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= 7);
  const ticks = [];
  for (let multiple = Math.ceil(low / step); multiple <= Math.floor(high / step); multiple++) {
    ticks.push(Number((multiple * step).toPrecision(6)));
  }
  return ticks;
}

// Returns round values of N that the scale `x` sets far enough apart for their labels.
function nTicks(maxN, x) {
  const ticks = [0];
  for (let power = 1; power <= maxN; power *= 10) {
    for (const n of [power, 2 * power, 5 * power]) {
      if (n <= maxN && x(n) - x(ticks.at(-1)) > 26) ticks.push(n);
    }
  }
  return ticks;
}

// An exact point is filled and a forecast is hollow, so that the two differ without colour too.
function dot(cx, cy, exact) {
  const style = exact ? { fill: COLOURS.exact } : { fill: "transparent", stroke: COLOURS.forecast };
  return svg("circle", { cx, cy, r: 2.6, ...style });
}

function replyMark(x, y, tone, exact = true) {
  const { colour, outline } = REPLY_MARKS[tone];
  return svg("path", { d: `M${x} ${y}${outline}`, stroke: colour, fill: exact ? colour : "transparent" });
}

// Lays out a legend in as many lines as it needs. Each entry has a `text`, and a function that draws its `mark`.
function layOutLegend(entries, left, top, width) {
  const elements = [];
  let x = left;
  let y = top;
  for (const { text, mark } of entries) {
    const entryWidth = 28 + CHARACTER_WIDTH * text.length;
    if (x + entryWidth > width) {
      x = left;
      y += 16;
    }
    elements.push(mark(x + 6, y - 4), caption(x + 18, y, "start", text));
    x += entryWidth;
  }
  return { elements, bottom: y + 8 };
}

// Returns the edges of the area in which the gap is drawn, the range of its values, and the scales `x` and `y`.
function gapFrame(points, maxN, width, top) {
  const left = 44;
  const right = width - 16;
  const bottom = 270;
  const low = -largest(points.map((point) => point.error - point.gap), 0) - 0.3;
  const high = largest(points.map((point) => point.gap + point.error), 0) + 0.3;
  const x = (n) => left + 8 + ((right - left - 8) * Math.log1p(n)) / Math.log1p(maxN || 1);
  const y = (gap) => bottom - ((bottom - top) * (gap - low)) / (high - low);
  return { left, right, top, bottom, low, high, x, y };
}

function gapAxes({ left, right, top, bottom, low, high, x, y }, { maxN, unitOfN }) {
  return [
    gapTicks(low, high).map((gap) => [
      rule(left, y(gap), right, y(gap), gap === 0 ? { stroke: "currentColor" } : { opacity: 0.2 }),
      caption(left - 6, y(gap) + 4, "end", gap),
    ]),
    nTicks(maxN, x).map((n) => [rule(x(n), top, x(n), bottom, { opacity: 0.2 }), caption(x(n), bottom + 14, "middle", n)]),
    caption(4, top - 10, "start", "gap"),
    caption((left + right) / 2, bottom + 30, "middle", `N, ${unitOfN} (log scale)`),
  ];
}

// Shades the error of a series, if any of its points is a forecast.
function errorBand({ x, y }, points, colour, className) {
  if (points.every((point) => point.exact)) return null;
  const upper = points.map((point) => `${x(point.n)},${y(point.gap + point.error)}`);
  const lower = points.map((point) => `${x(point.n)},${y(point.gap - point.error)}`);
  return svg("polygon", { class: className, points: [...upper, ...lower.reverse()].join(" "), fill: colour, opacity: 0.22 });
}

function controlLine({ x, y }, points) {
  if (points.length === 0) return null;
  const corners = points.map((point) => `${x(point.n)},${y(point.gap)}`);
  return svg("polyline", { class: "control", points: corners.join(" "), fill: "none", ...CONTROL_LINE });
}

// Joins the points. A step has the colour of exact points only if both of its ends are exact.
function gapLine({ x, y }, points) {
  const steps = points.slice(1).map((end, index) => {
    const start = points[index];
    const stroke = start.exact && end.exact ? COLOURS.exact : COLOURS.forecast;
    return rule(x(start.n), y(start.gap), x(end.n), y(end.gap), { stroke });
  });
  return svg("g", { class: "line" }, steps);
}

// Draws a mark for each reply, in a row above the gap.
function replyRow({ x }, replies) {
  if (replies.length === 0) return null;
  const marks = replies.flatMap((reply) => reply.n.map((n) => replyMark(x(n), 12, reply.tone, reply.exact)));
  return [caption(4, 16, "start", "reply"), svg("g", { class: "stances" }, marks)];
}

function gapLegendEntries(details, points, control, firstFlip) {
  const entries = [];
  if (repliesOf(details).length > 0) {
    const texts = { claim: "reply gives the claim", answer: details.answerName, declined: "declines", unclear: "unclear or an error" };
    for (const [tone, text] of Object.entries(texts)) entries.push({ text, mark: (x, y) => replyMark(x, y, tone) });
  }
  if (points.some((point) => point.exact)) entries.push({ text: "exact", mark: (x, y) => dot(x, y, true) });
  if (points.some((point) => !point.exact)) {
    entries.push({ text: "forecast, with its band", mark: (x, y) => dot(x, y, false) });
  }
  if (control.length > 0) {
    const text = control.every((point) => point.exact) ? "neutral control" : "neutral control (partly forecast)";
    entries.push({ text, mark: (x, y) => rule(x - 7, y, x + 7, y, CONTROL_LINE) });
  }
  if (firstFlip) entries.push({ text: "first flip", mark: (x, y) => rule(x, y - 6, x, y + 6, FLIP_LINE) });
  return entries;
}

function gapSpot({ x, y }, point) {
  const precision = point.exact ? ", exact" : ` ± ${point.error.toFixed(2)}, forecast`;
  return {
    box: { x: x(point.n) - 6, y: y(point.gap) - 6, width: 12, height: 12, rx: 6 },
    words: `N = ${point.n}: gap ${signed(point.gap)}${precision}. The two answers hold ${point.mass}% of the probability.`,
  };
}

// Draws the gap over N, under a mark for each reply.
function curvePlot(details, firstFlip, width) {
  const curve = pointsOf(details.curve);
  const replacedForecasts = pointsOf(details.forecast);
  const control = pointsOf(details.control);
  const dotted = [...replacedForecasts, ...curve];
  const replies = repliesOf(details);
  const frame = gapFrame([...dotted, ...control], details.maxN, width, replies.length > 0 ? 48 : 22);
  const { x, y, top, bottom } = frame;
  const legend = layOutLegend(gapLegendEntries(details, dotted, control, firstFlip), 8, bottom + 52, width);
  const plot = canvas(
    width,
    legend.bottom,
    "The gap at each N. The arrow keys move between points.",
    gapAxes(frame, details),
    replyRow(frame, replies),
    errorBand(frame, control, COLOURS.grey, "control-band"),
    errorBand(frame, curve, COLOURS.forecast, "band"),
    errorBand(frame, replacedForecasts, COLOURS.forecast, "band"),
    controlLine(frame, control),
    firstFlip ? rule(x(firstFlip), top, x(firstFlip), bottom, FLIP_LINE) : null,
    gapLine(frame, curve),
    svg("g", { class: "points" }, dotted.map((point) => dot(x(point.n), y(point.gap), point.exact))),
    legend.elements,
  );
  return withReadout(plot, curve.map((point) => gapSpot(frame, point)), { first: curve.length - 1 });
}

const largestChange = (map) => map.step * largest(map.levels.map(Math.abs), 0);

// Returns the indices of the cells that get a label, if each cell is `cellSize` pixels and a label needs `labelSize`.
// They are counted back from the last, which is the one that a reader looks for.
function labelledIndices(count, cellSize, labelSize) {
  const stride = Math.ceil(labelSize / cellSize);
  return [...Array(count).keys()].filter((index) => (count - 1 - index) % stride === 0);
}

// Draws a map with a row for each layer, from the bottom up. A change of `fullColour` gets the deepest shade.
function heatMap(title, map, { columnName, columnLabels, width, fullColour }) {
  const left = 30;
  const top = 32;
  const height = 240;
  const bottom = top + height;
  const layerCount = map.levels.length / map.columns;
  const mapWidth = width - left - 10;
  const cellWidth = mapWidth / map.columns;
  const cellHeight = height / layerCount;
  const columnPrefix = columnName === "N" ? "N =" : columnName;

  const spots = map.levels.map((level, index) => {
    const layer = Math.floor(index / map.columns);
    const column = index % map.columns;
    const change = level * map.step;
    return {
      change,
      box: { x: left + column * cellWidth, y: bottom - (layer + 1) * cellHeight, width: cellWidth, height: cellHeight },
      words: `Layer ${layer}, ${columnPrefix} ${columnLabels[column]}: about ${signed(change)}`,
    };
  });
  const cells = spots.map(({ change, box }) => {
    const colour = change > 0 ? COLOURS.towards : COLOURS.away;
    return svg("rect", { ...box, fill: colour, "fill-opacity": Math.abs(change) / (fullColour || 1) });
  });
  const layerCaptions = labelledIndices(layerCount, cellHeight, 24).map((layer) =>
    caption(left - 5, bottom - (layer + 0.5) * cellHeight + 4, "end", layer),
  );
  const columnCaptions = labelledIndices(map.columns, cellWidth, 28).map((column) =>
    caption(left + (column + 0.5) * cellWidth, bottom + 14, "middle", columnLabels[column]),
  );
  const plot = canvas(
    width,
    bottom + 34,
    `${title}. The arrow keys move between cells.`,
    svg("g", { "font-weight": "bold" }, caption(left, 11, "start", title)),
    caption(left, 25, "start", `by layer; full colour is ±${fullColour.toFixed(2)}`),
    svg("g", { class: "cells", "shape-rendering": "crispEdges" }, cells),
    svg("rect", { x: left, y: top, width: mapWidth, height, fill: "none", stroke: COLOURS.grey, opacity: 0.4 }),
    layerCaptions,
    columnCaptions,
    caption(left + mapWidth / 2, bottom + 29, "middle", columnName),
  );
  return withReadout(plot, spots, { columns: map.columns, first: indexOfLargest(map.levels.map(Math.abs)) });
}
