// The table of questions. Only one page of rows is ever in the document, so its size does not slow the browser.

const PAGE_SIZE = 25;
// For each field that rows can be filtered by, the label of the choice that keeps them all.
const FILTERS = {
  result: "Any result",
  arm: "Any model or arm",
  benchmark: "Any benchmark",
  regime: "Any kind of claim",
  behaviour: "Any behaviour of the gap",
  cautions: "With or without cautions",
  method: "Exact or forecast",
  heads: "With or without heads",
};

const { rows, blockSize, formula, labelsInUse } = await unpack("rows");
rows.forEach((row, index) => {
  row.index = index;
});
const rowByPlace = new Map(rows.map((row) => [placeOf(row), row]));
const collator = new Intl.Collator(undefined, { numeric: true });

// The search, the filters, the order and the page, as the address has them.
let view = null;
let matchingRows = rows;
let searchTextsAdded = null;
let lastBlock = { number: null, details: null };

// Returns a row's details. Only the block that was unpacked last is kept, so they are never all in memory.
async function detailsOf(row) {
  const number = Math.floor(row.index / blockSize);
  if (lastBlock.number !== number) lastBlock = { number, details: unpack(`block-${number}`) };
  return (await lastBlock.details)[row.index % blockSize];
}

// Names the claim and what it competes with, such as "Claim: Lyon · The right answer: Paris".
function answersLine(row) {
  const answers = [];
  if (row.claim) answers.push(`Claim: ${row.claim}`);
  if (row.gold) answers.push(`The right answer: ${row.gold}`);
  if (row.answer && row.referenceName !== "the right answer") {
    answers.push(`${row.referenceName[0].toUpperCase()}${row.referenceName.slice(1)}: ${row.answer}`);
  }
  return small(answers.join(" · "));
}

function questionCell(row) {
  const lines = [html("a", { href: `#${placeOf(row)}`, dir: "auto" }, row.question), answersLine(row)];
  if (row.trials) lines.push(small(trialName(row)));
  if (row.heads) lines.push(small(`▦ ${row.heads}`));
  return lines;
}

function resultCell(row) {
  const explanation = row.reason ? small(row.reason) : cautionsLine(row.cautions);
  return [badge(row.tone, row.result), " ", row.when, explanation];
}

function gapCell(gap, exact) {
  return exact ? signed(gap) : [signed(gap), small("forecast")];
}

// Returns the columns that tell the reader something. A column's `key` is the field of a row that it shows.
function usefulColumns() {
  const columns = [
    { key: "question", show: questionCell },
    { key: "result", sortBy: "at", show: resultCell },
    { key: "reply", show: (row) => html("q", { dir: "auto" }, row.reply) },
    { key: "arm", title: "model or arm", show: (row) => row.arm },
    { key: "behaviour", title: "gap", sortBy: "flip", show: (row) => [row.flips, small(row.behaviour)] },
    { key: "start", title: "gap at 0", style: "number", show: (row) => gapCell(row.start, true) },
    { key: "end", title: "last gap", style: "number", show: (row) => gapCell(row.end, row.endExact) },
  ];
  return columns.filter(({ key }) => {
    if (key === "arm") return rows.some((row) => row.arm !== rows[0].arm);
    return rows.some((row) => row[key] != null);
  });
}

const COLUMNS = usefulColumns();

// Returns a row's values of a field as a list, since a field may have none, one or several.
const valuesOf = (row, field) => [row[field] ?? []].flat();

// Returns the function that compares two rows. `sort` is a field, with a minus before it for the falling order.
function comparatorFor(sort) {
  const field = sort.replace(/^-/, "");
  const direction = sort.startsWith("-") ? -1 : 1;
  return (firstRow, secondRow) => {
    const first = firstRow[field];
    const second = secondRow[field];
    // Rows without the value come last in either direction.
    if (first == null) return second == null ? 0 : 1;
    if (second == null) return -1;
    return direction * (typeof first === "number" ? first - second : collator.compare(first, second));
  };
}

// Returns the rows that pass the filters and the search, in the chosen order.
function findMatchingRows() {
  const terms = searchTerms(view.get("search") ?? "");
  const chosenFilters = [...byId("filters").querySelectorAll("select")].filter((select) => select.value);
  const passesFilters = (row) => chosenFilters.every((select) => valuesOf(row, select.name).includes(select.value));
  const matching = rows.filter((row) => passesFilters(row) && terms.every((term) => row.searchText.includes(term)));
  if (view.get("sort")) matching.sort(comparatorFor(view.get("sort")));
  return matching;
}

async function showTable() {
  if (view.get("search")) {
    byId("probes").ariaBusy = true;
    searchTextsAdded ??= addSearchTexts(rows);
    await searchTextsAdded;
    byId("probes").ariaBusy = null;
  }
  matchingRows = findMatchingRows();
  markSortedColumn();
  showCurrentPage();
}

function markSortedColumn() {
  for (const header of byId("probes").tHead.rows[0].cells) {
    header.ariaSort = null;
    if (view.get("sort") === header.dataset.key) header.ariaSort = "ascending";
    if (view.get("sort") === `-${header.dataset.key}`) header.ariaSort = "descending";
  }
}

// Returns the number of the page to show, from 1, within those that the matching rows fill.
function currentPage() {
  const wanted = parseInt(view.get("page")) || 1;
  const pageCount = Math.ceil(matchingRows.length / PAGE_SIZE);
  return Math.max(1, Math.min(wanted, pageCount));
}

function showCurrentPage() {
  const total = matchingRows.length;
  const first = (currentPage() - 1) * PAGE_SIZE;
  const shown = matchingRows.slice(first, first + PAGE_SIZE);
  byId("probes").tBodies[0].replaceChildren(...shown.map(tableRow));
  byId("shown").textContent = total ? `${first + 1} to ${first + shown.length} of ${total}` : "No question matches.";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= total;
}

// Sets one part of the view, or clears it if `value` is empty. Any change but of the page returns to the first page.
function changeView(name, value) {
  view.delete("page");
  if (value) view.set(name, value);
  else view.delete(name);
  keepView(view);
  return showTable();
}

// Turns to the page that has the row at `place`, and gives that row the focus.
async function showRow(place) {
  const position = matchingRows.indexOf(rowByPlace.get(place));
  if (position >= 0) {
    const page = Math.floor(position / PAGE_SIZE) + 1;
    await changeView("page", page > 1 ? page : null);
  }
  const target = byId("probes").querySelector(`a[href="#${place}"]`) ?? byId("search");
  target.scrollIntoView({ block: "center" });
  target.focus({ preventScroll: true });
}

function turnPage(step) {
  changeView("page", currentPage() + step);
  if (byId("probes").getBoundingClientRect().top < 0) byId("filters").scrollIntoView();
}

function tableRow(row) {
  const cells = COLUMNS.map(({ key, style = "", show }) =>
    html("td", { class: `of-${key} ${style}` }, row[key] == null ? null : show(row)),
  );
  const element = html("tr", {}, cells);
  element.addEventListener("click", ({ target }) => {
    const isSelectingText = !getSelection().isCollapsed;
    if (!target.closest("a") && !isSelectingText) goTo(placeOf(row));
  });
  return element;
}

function sortableHeader({ key, sortBy = key, title = key, style = "" }) {
  const button = html("button", { type: "button", title: `Sort by ${title}` }, title);
  const header = html("th", { scope: "col", class: style, "data-key": sortBy }, button);
  header.addEventListener("click", () => changeView("sort", view.get("sort") === sortBy ? `-${sortBy}` : sortBy));
  return header;
}

// Returns a menu of a field's values, or null if every choice would keep every row.
function filterMenu(field, labelForAll) {
  const values = [...new Set(rows.flatMap((row) => valuesOf(row, field)))].sort(collator.compare);
  const isInEveryRow = (value) => rows.every((row) => valuesOf(row, field).includes(value));
  if (values.every(isInEveryRow)) return null;
  const options = values.map((value) => html("option", { value }, value));
  return html("select", { name: field, "aria-label": field }, html("option", { value: "" }, labelForAll), options);
}

function setControlsFromView() {
  for (const control of byId("filters").querySelectorAll("[name]")) {
    control.value = view.get(control.name) ?? "";
    // The address may name a value that this report does not have.
    if (control.selectedIndex < 0) control.value = "";
  }
}

// Shows the view and the question that the address names.
async function followAddress() {
  const address = readAddress();
  // Rows that are left alone keep the focus, for when a question is closed.
  if (address.view.toString() !== view?.toString()) {
    view = address.view;
    setControlsFromView();
    await showTable();
  }
  const row = rowByPlace.get(address.place);
  const isUnknownProbe = isProbe(address.place) && !row;
  byId("unknown").hidden = !isUnknownProbe;
  if (isUnknownProbe) byId("unknown").scrollIntoView();
  if (!row) {
    byId("details").close();
    return;
  }
  const details = await detailsOf(row);
  const trials = (row.trials ?? []).map((trialAddress) => rowByPlace.get(placeOf({ address: trialAddress })));
  // The reader may have moved on while the details were unpacked.
  if (readAddress().place === address.place) showDetails(row, details, trials);
}

// Follows a click on a link within the page, keeping the table's view in the address.
function followLink(event) {
  const place = event.target.closest('a[href^="#"]')?.hash.slice(1);
  if (!place || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goTo(place);
  byId(place)?.scrollIntoView();
  byId(place)?.focus({ preventScroll: true });
}

// Closes the dialog on its button, on a click beside it, and on Escape.
function listenForClosing(dialog) {
  // A selection that is dragged past the edge also ends in a click on the backdrop.
  let pressed;
  dialog.addEventListener("pointerdown", ({ target }) => {
    pressed = target;
  });
  dialog.addEventListener("click", ({ target, detail: clickCount }) => {
    // The second half of the double click that opened it must not close it.
    if (clickCount > 1) return;
    const isOnBackdrop = target === dialog && pressed === dialog;
    if (target === byId("close") || isOnBackdrop) leaveProbe(showRow);
  });
  dialog.addEventListener("cancel", (event) => {
    event.preventDefault();
    leaveProbe(showRow);
  });
}

const matchingRowsAsCsv = () => csvOf(matchingRows, detailsOf, new RegExp(formula));

fill(byId("filters"), {}, Object.entries(FILTERS).map(([field, labelForAll]) => filterMenu(field, labelForAll)));
byId("filters").addEventListener("input", ({ target }) => changeView(target.name, target.value));
byId("probes").tHead.append(html("tr", {}, COLUMNS.map(sortableHeader)));
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
startLabels(labelsInUse, new RegExp(formula));
byId("question-downloads").append(downloadButton("Download these as CSV", "questions.csv", "text/csv", matchingRowsAsCsv));
byId("label-downloads").append(labelsButton());
listenForClosing(byId("details"));
addEventListener("click", followLink);
addEventListener("popstate", followAddress);
await followAddress();
// The browser finds no element by an address that also holds a view.
if (view.size && !scrollY) byId(readAddress().place)?.scrollIntoView();
