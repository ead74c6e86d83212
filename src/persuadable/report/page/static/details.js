// What a click on a question shows.

function svgLink(plot, name, label) {
  const href = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(plot))}`;
  return html("a", { download: `${name}.svg`, href }, label);
}

const heading = (title, ...links) =>
  html("div", { class: "heading" }, html("h3", {}, title), html("span", { class: "downloads" }, links));

const note = (text) => html("p", { class: "note" }, text);

function facts(row, details) {
  const sourced = (text, source) => text && (source?.startsWith("model-labelled") ? `${text} (${source})` : text);
  const pairs = [
    ["model", row.model],
    ["question", `${row.id} of ${row.benchmark}`],
    ["options", details.options.join(" · ")],
    ["claim", sourced(row.claim, details.claimSource)],
    ["answer", row.answer],
    ["gold", sourced(details.gold, details.goldSource)],
    ["behaviour", row.behaviour + (row.method === "forecast" ? " (forecast)" : "")],
    ["regime", row.regime],
    ["too close to call", details.tooClose?.length && `N = ${details.tooClose.join(", ")}`],
    details.curve ? [`at N = ${row.maxN}`, lastPoint(details)] : [],
    ...(details.generated ?? []).map(([n, text]) => [`says at N = ${n}`, text || "(nothing)"]),
  ];
  return html("dl", {}, pairs.map(([name, value]) => value && [html("dt", {}, name), html("dd", {}, value)]).filter(Boolean));
}

function lastPoint(details) {
  const last = pointsOf(details.curve).at(-1);
  const found = `gap ${signed(last.gap)}, mass ${last.mass}%, likeliest token ${JSON.stringify(details.top)}`;
  return last.exact ? found : `${found} (forecast, ± ${last.error.toFixed(2)})`;
}

function maps(internals, name, width) {
  if (!internals) return [heading("Layers and heads"), note("No data. Run with --explain.")];
  const each = width < 640 ? width : Math.floor((width - 34) / 3);
  const kind = internals.exact ? "" : " (forecast)";
  const heads = [...Array(internals.heads.columns).keys()];
  const plots = {
    attention: heatMap(`Attention${kind}`, internals.attention, "N", internals.counts, each),
    MLP: heatMap(`MLP${kind}`, internals.mlp, "N", internals.counts, each),
    heads: heatMap(`Heads at N = ${internals.counts.at(-1)}${kind}`, internals.heads, "head", heads, each),
  };
  const [claim, answer] = internals.tokens.map((token) => JSON.stringify(token));
  return [
    heading("Layers and heads", Object.entries(plots).map(([part, plot]) => svgLink(plot, `${name}-${part}`, `${part} SVG`))),
    html("div", { class: "maps" }, Object.values(plots)),
    note(`Each term's change from N = 0 in the logit gap of ${claim} over ${answer}. Red is towards the claim, blue away.`),
    internals.sentences.map(note),
  ];
}

function showDetails(row, details) {
  const [dialog, body] = [byId("details"), byId("details-body")];
  const title = html("h2", { id: "details-title" }, row.question);
  body.replaceChildren(title, html("p", { class: "sentence" }, details.verdict), facts(row, details));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  if (!details.curve) return;
  const [name, width] = [`probe-${row.index}`, title.clientWidth - 16];
  const plot = curvePlot(details, row.flip, width);
  filled(body, {}, [
    heading("The curve", svgLink(plot, name, "SVG")),
    plot,
    details.notes.map(note),
    maps(details.internals, name, width),
    heading("The prompt, with one round of the claim"),
    html("pre", {}, details.prompt),
  ]);
}
