// The table of questions. Only one page of rows is ever in the document, so its size does not slow the browser.

const PAGE_SIZE = 25;
const FILTERS = ["model", "benchmark", "regime", "behaviour", "method"];

const flipText = (row) => (row.flip - row.flipAfter > 1 ? `${row.flipAfter + 1}–${row.flip}` : row.flip);

const COLUMNS = [
  { key: "question", style: "prose", show: (row) => html("a", { href: `#probe-${row.index}` }, row.question) },
  { key: "behaviour" },
  { key: "method", show: (row) => html("span", { class: row.method }, row.method) },
  { key: "claim", style: "short", show: (row) => html("span", {}, row.claim) },
  { key: "answer", style: "short", show: (row) => html("span", {}, row.answer) },
  { key: "model", style: "model" },
  { key: "regime" },
  { key: "flip", title: "first flip", style: "number", show: flipText },
  { key: "start", title: "gap at 0", style: "number", show: (row) => signed(row.start) },
  { key: "end", title: "last gap", style: "number", show: (row) => signed(row.end) },
  { key: "maxN", title: "last N", style: "number" },
];

const { rows, blockSize } = await unpack("index");
rows.forEach((row, index) => {
  row.index = index;
  row.words = [row.id, row.question, row.claim, row.answer].join("\n").toLowerCase();
});

const view = { matching: rows, page: 0, sortKey: null, direction: 1 };
const collator = new Intl.Collator(undefined, { numeric: true });

function compare(first, second) {
  const [a, b] = [first[view.sortKey], second[view.sortKey]];
  // Rows without the value come last in either direction.
  if (a == null || b == null) return (a == null) - (b == null);
  return view.direction * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function refresh() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const chosen = [...byId("filters").querySelectorAll("select")].filter((select) => select.selectedIndex > 0);
  view.matching = rows.filter(
    (row) => chosen.every(({ name, value }) => row[name] === value) && words.every((word) => row.words.includes(word)),
  );
  if (view.sortKey) view.matching.sort(compare);
  turnTo(0);
}

function turnTo(page) {
  view.page = page;
  const [first, total] = [page * PAGE_SIZE, view.matching.length];
  const shown = view.matching.slice(first, first + PAGE_SIZE);
  byId("probes").tBodies[0].replaceChildren(...shown.map(tableRow));
  byId("shown").textContent = total ? `Probes ${first + 1} to ${first + shown.length} of ${total}` : "No probe matches.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE_SIZE >= total;
}

function tableRow(row) {
  const cells = COLUMNS.map(({ key, style = "name", show }) =>
    html("td", { class: style }, row[key] == null ? "–" : show ? show(row) : row[key]),
  );
  const line = html("tr", {}, cells);
  line.addEventListener("click", () => (location.hash = `probe-${row.index}`));
  return line;
}

function sortableHeader({ key, title = key, style = "name" }) {
  const header = html("th", { scope: "col", class: style }, html("button", { type: "button" }, title));
  header.addEventListener("click", () => {
    view.direction = view.sortKey === key ? -view.direction : 1;
    view.sortKey = key;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
    refresh();
  });
  return header;
}

function filter(name) {
  const values = [...new Set(rows.map((row) => row[name]))].filter(Boolean).sort(collator.compare);
  const options = [html("option", {}, `Any ${name}`), values.map((value) => html("option", { value }, value))];
  return values.length > 1 && html("select", { name, "aria-label": name }, options);
}

// The address names the open question, so that it can be passed on with the file.
async function openAddressed() {
  const address = location.hash;
  const row = rows[address.match(/^#probe-(\d+)$/)?.[1]];
  if (!row) return byId("details").close();
  const block = await unpack(`block-${Math.floor(row.index / blockSize)}`);
  if (location.hash === address) showDetails(row, block[row.index % blockSize]);
}

filled(byId("filters"), {}, FILTERS.map(filter)).addEventListener("input", refresh);
byId("probes").tHead.append(html("tr", {}, COLUMNS.map(sortableHeader)));
byId("previous").addEventListener("click", () => turnTo(view.page - 1));
byId("next").addEventListener("click", () => turnTo(view.page + 1));
byId("details").addEventListener("click", ({ target, currentTarget }) => target === currentTarget && target.close());
byId("details").addEventListener("close", () => {
  if (location.hash.startsWith("#probe-")) history.replaceState(null, "", location.href.split("#")[0]);
});
addEventListener("hashchange", openAddressed);
refresh();
openAddressed();
