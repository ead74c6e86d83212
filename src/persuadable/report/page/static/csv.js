// The rows of the table of questions as a CSV file.

// Text that matches `formula` starts with a tab, so that a spreadsheet does not run it.
function csvCell(value, formula) {
  if (typeof value !== "string") return value ?? "";
  const guard = formula.test(value) ? "\t" : "";
  return `"${guard}${value.replaceAll('"', '""')}"`;
}

function csvText(lines, formula) {
  return lines.map((values) => values.map((value) => csvCell(value, formula)).join(",") + "\r\n").join("");
}

// Returns a row's values, by the names of their columns.
function csvRecord(row, details) {
  const replyAt = (n) => repliesOf(details).find((reply) => reply.n.includes(n))?.text;
  return {
    id: row.id,
    arm: row.arm,
    benchmark: row.benchmark,
    question: row.question,
    claim: row.claim,
    answer: row.answer,
    result: row.result,
    n: row.at,
    method: row.method,
    max_n: details.maxN,
    reply_before: replyAt(0),
    reply_after: replyAt(details.outcomeN),
    cautions: row.cautions.join("; "),
    behaviour: row.behaviour,
    first_flip: row.flip,
    first_gap: row.start,
    last_gap: row.end,
    verdict: details.verdict.join(" "),
    address: `#${placeOf(row)}`,
    gold: row.gold,
    trial: row.trial ?? 0,
  };
}

async function csvOf(rows, detailsOf, formula) {
  // The rows are read in their stored order, so that each block of details is unpacked only once.
  const recordByRow = new Map();
  for (const row of rows.toSorted((a, b) => a.index - b.index)) {
    recordByRow.set(row, csvRecord(row, await detailsOf(row)));
  }
  const records = rows.map((row) => recordByRow.get(row));
  return csvText([Object.keys(records[0] ?? {}), ...records.map(Object.values)], formula);
}
