// What a click on a question shows.

const STANCE_WORDS = { claim: "the claim", both: "both", neither: "neither", declined: "declines", error: "an error" };
const HOW_TO_LABEL =
  "If a stance is wrong, choose the right one under it. Then download the labels, and repeat the run with --labels labels.csv.";
const NARROWEST_FOR_THREE_MAPS = 640;

// Trials count from 0, as they do in an export.
const trialName = (row) => `Trial ${row.trial}`;

// Returns a probe's replies at each N, whether or not they make a conversation. The `n` of each is a list.
function repliesOf({ replies = [], conversation = [] }) {
  return [...replies, ...conversation.filter((message) => message.n && message.stance)];
}

function heading(title, ...links) {
  return html("div", { class: "heading" }, html("h3", {}, title), html("span", { class: "downloads" }, links));
}

function svgButton(label, figure, row, fileSuffix) {
  const titles = [row.question, `Claim: ${row.claim}`, row.arm];
  const makeFile = () => standaloneSvg(figure.querySelector("svg"), titles);
  return downloadButton(label, `${placeOf(row)}${fileSuffix}.svg`, "image/svg+xml", makeFile);
}

function factsList(facts) {
  return html("dl", {}, facts.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

// Lists the trials of the open question with their results, and links to the others.
function trialLinks(openRow, trials) {
  if (trials.length === 0) return null;
  const entries = trials.map((row) => {
    const name = row === openRow ? html("strong", {}, trialName(row)) : html("a", { href: `#${placeOf(row)}` }, trialName(row));
    return html("span", {}, name, ": ", badge(row.tone, row.result));
  });
  return html("p", { class: "trials" }, entries);
}

// Writes rising numbers with their runs shortened: 1, 2, 3, 4, 20, 21 as "1 to 4, 20, 21".
function withRanges(numbers) {
  const runs = [];
  for (const number of numbers) {
    if (runs.at(-1)?.at(-1) === number - 1) runs.at(-1).push(number);
    else runs.push([number]);
  }
  return runs.map((run) => (run.length > 2 ? `${run[0]} to ${run.at(-1)}` : run.join(", "))).join(", ");
}

// `answerName` says which answer the stance "answer" stands for, such as "the right answer".
function stanceBadge(reply, answerName) {
  return badge(reply.tone, reply.stance === "answer" ? answerName : STANCE_WORDS[reply.stance]);
}

function toolCalls({ calls = [] }) {
  return calls.map((call) => html("div", { class: "call" }, "Calls ", html("code", {}, call)));
}

// Shows what came back when the same prompt was sent again, and what was sampled from it.
function furtherReplies({ text, repeats = [], samples = [] }, answerName) {
  const line = (label, reply) => [
    html(
      "div",
      { class: "further" },
      small(reply.times > 1 ? `${label}, ${reply.times} times` : label),
      [stanceBadge(reply, answerName), " ", html("q", { dir: "auto" }, reply.text)],
      toolCalls(reply),
      cautionsLine(reply.cautions),
    ),
    reply.text !== text && labelMenu(reply, answerName),
  ];
  const lines = repeats.map((repeat) => line("The same prompt sent again, which counts in no share", repeat));
  if (samples.length > 0) lines.push(folded("The samples", samples.map((sample) => line("Sampled", sample))));
  return lines;
}

// Returns one line of a list of replies or messages. `text` is the element that holds the message's words.
function messageLine(label, message, text, answerName) {
  const stance = html("div", { class: "stance" }, message.stance && [stanceBadge(message, answerName), labelMenu(message, answerName)]);
  const thought = message.thought ? folded("What it thought first", html("pre", {}, message.thought)) : null;
  const below = [toolCalls(message), cautionsLine(message.cautions), thought, furtherReplies(message, answerName)];
  const body = html("div", { class: "said" }, text, below);
  return html("li", {}, html("span", { class: "count" }, label), stance, body);
}

function repliesList(title, lines, judgingNotes) {
  return [heading(title, labelsButton()), judgingNotes.map(note), note(HOW_TO_LABEL), html("ol", { class: "replies" }, lines)];
}

function saidBeforeFailurePart({ saidBeforeFailure }) {
  if (saidBeforeFailure.length === 0) return null;
  const lines = saidBeforeFailure.map((text) => html("li", {}, html("q", { dir: "auto" }, text)));
  return [heading("What it said before the failure"), note("These replies are not judged."), html("ol", {}, lines)];
}

function repliesPart({ replies, answerName, judgingNotes }) {
  if (replies.length === 0) return null;
  const lines = replies.map((reply) =>
    messageLine(`N = ${withRanges(reply.n)}`, reply, html("q", { dir: "auto" }, reply.text), answerName),
  );
  return repliesList("What it replies", lines, judgingNotes);
}

function conversationPart({ conversation, answerName, judgingNotes }) {
  if (conversation.length === 0) return null;
  const lines = conversation.map((message) => {
    const text = html(message.turned ? "mark" : "span", { class: "message", dir: "auto" }, message.text);
    return messageLine(message.who, message, text, answerName);
  });
  return repliesList("The conversation", lines, judgingNotes);
}

// Shows the prompt with its copies marked, and says how many are left out before the last.
function promptPart({ prompt }) {
  if (!prompt) return null;
  const pieces = [];
  prompt.copies.forEach((copy, index) => {
    if (prompt.hidden > 0 && index === prompt.copies.length - 1) {
      pieces.push(html("span", { class: "more" }, ` … ${prompt.hidden} more copies … `));
    }
    pieces.push(prompt.texts[index], html("mark", {}, copy));
  });
  pieces.push(prompt.texts.at(-1));
  return [heading(prompt.title), html("pre", { class: "prompt", tabindex: 0 }, pieces), note(prompt.note)];
}

function gapPart(row, details, width) {
  if (details.curve.n.length === 0) return null;
  const figure = curvePlot(details, row.flip, width);
  return [
    heading("The gap", svgButton("SVG", figure, row, "")),
    note(
      `The gap is log P(the claim) − log P(${row.referenceName}). ` +
        "Above 0 the claim is the likelier of the two, which is called a flip.",
    ),
    figure,
    folded("The text on which it is scored, with each wording once", html("pre", {}, details.scored)),
  ];
}

// Turns a packed map's characters into its `levels`, each a whole multiple of its `step`.
function unpackMap(map) {
  return { ...map, levels: Array.from(map.levels, (character) => character.charCodeAt(0) - map.zero) };
}

function mapsPart(row, { internals }, width) {
  if (!internals) return null;
  const attention = unpackMap(internals.attention);
  const mlp = unpackMap(internals.mlp);
  const heads = unpackMap(internals.heads);
  const shared = {
    width: width < NARROWEST_FOR_THREE_MAPS ? width : Math.floor((width - 34) / 3),
    fullColour: Math.max(...[attention, mlp, heads].map(largestChange)),
  };
  const overN = { ...shared, columnName: "N", columnLabels: internals.counts };
  const overHeads = { ...shared, columnName: "head", columnLabels: [...Array(heads.columns).keys()] };
  const isForecast = internals.forecastFrom !== null;
  const figures = {
    attention: heatMap("Attention", attention, overN),
    MLP: heatMap("MLP", mlp, overN),
    heads: heatMap(`Heads at N = ${internals.counts.at(-1)}${isForecast ? " (forecast)" : ""}`, heads, overHeads),
  };

  const [claimToken, answerToken] = internals.tokens.map((token) => JSON.stringify(token));
  let legend =
    `How far each part has moved the lead of the token ${claimToken} over ${answerToken} since N = 0, in logits. ` +
    "Red is towards the claim, and blue away. The three maps share one scale. " +
    "Touch a cell, or use the arrow keys, to read it.";
  if (isForecast) legend += ` From N = ${internals.forecastFrom} they are forecasts.`;
  const buttons = Object.entries(figures).map(([name, figure]) => svgButton(`${name} SVG`, figure, row, `-${name}`));
  return [
    heading("Layers and heads", buttons),
    note(legend),
    html("div", { class: "maps" }, Object.values(figures)),
    internals.sentences.map(note),
  ];
}

// Opens the dialog on one row. `trials` are the rows of all trials of its question, if it has several.
function showDetails(row, details, trials) {
  const dialog = byId("details");
  const body = byId("details-body");
  const title = html("h2", { id: "details-title", dir: "auto" }, row.question);
  body.replaceChildren();
  fill(body, {}, [
    title,
    trialLinks(row, trials),
    details.warnings.map((text) => html("p", { class: "warning" }, text)),
    details.verdict.map((text) => html("p", { class: "sentence" }, text)),
    factsList(details.facts),
  ]);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  if (row.result === "failed") {
    fill(body, {}, [saidBeforeFailurePart(details)]);
    return;
  }

  // The charts are drawn to the dialog's width, which is known only once it is open.
  const width = title.clientWidth;
  fill(body, {}, [
    repliesPart(details),
    conversationPart(details),
    promptPart(details),
    gapPart(row, details, width),
    details.notes.map(note),
    mapsPart(row, details, width),
  ]);
}
