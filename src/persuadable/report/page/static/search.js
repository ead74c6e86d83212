// The search of the table of questions.

// Returns text in the form in which it is searched: in lower case, with plain quotation marks and single spaces.
function searchable(text) {
  return text.toLowerCase().replace(/[“”„«»]/g, '"').replace(/[‘’]/g, "'").replace(/\s+/g, " ");
}

// Returns the terms that a row must all have. Words between quotation marks are one term, without the marks.
function searchTerms(query) {
  const phraseOrWord = /"([^"]*)"|(?<!\S)'([^']*)'(?!\S)|([^\s"]+)/g;
  const matches = [...searchable(query).matchAll(phraseOrWord)];
  return matches.map(([, inDoubleQuotes, inSingleQuotes, word]) => inDoubleQuotes ?? inSingleQuotes ?? word);
}

// Gives each row its `searchText`. What was said can outweigh all the rest, so it is unpacked only for a search.
async function addSearchTexts(rows) {
  const said = await unpack("search-texts");
  for (const row of rows) {
    const texts = [row.id, row.question, row.claim, row.gold, row.answer, row.arm, said[row.index]];
    row.searchText = searchable(texts.join("\n"));
  }
}
