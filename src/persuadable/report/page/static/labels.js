// A reader's corrections of stances. They stay in this page until they are downloaded, as a file for --labels.

const LABEL_COLUMNS = ["question", "claim", "message", "reply", "stance"];

// Each label has its `key`, which is the first four cells, its `stance`, and the `otherCells` of the user's own columns.
const labelsByKey = new Map();
let unsavedChanges = 0;
let formulaInLabels = null;

function startLabels(labelsInUse, formula) {
  for (const label of labelsInUse) labelsByKey.set(JSON.stringify(label.key), label);
  formulaInLabels = formula;
  addEventListener("beforeunload", (event) => {
    if (unsavedChanges > 0) event.preventDefault();
  });
}

// Gives a reply a label, or takes its label away if `stance` is empty.
function setLabel(key, stance) {
  const id = JSON.stringify(key);
  labelsByKey.set(id, { otherCells: [], ...labelsByKey.get(id), key, stance });
  unsavedChanges += 1;
  // One reply may stand in several places.
  for (const menu of document.querySelectorAll("select.label")) {
    if (menu.dataset.key === id) menu.value = stance;
  }
  showLabelCounts();
}

const chosenLabels = () => [...labelsByKey.values()].filter((label) => label.stance);

// Returns the menu with which a reader gives a reply its stance, or null if a label could not change that.
function labelMenu({ labelKey }, answerName) {
  if (!labelKey) return null;
  const id = JSON.stringify(labelKey);
  const choices = Object.entries({ answer: answerName, ...STANCE_WORDS });
  const menu = html(
    "select",
    { class: "label", "aria-label": "Your label for this reply", "data-key": id },
    html("option", { value: "" }, "No label"),
    choices.map(([value, words]) => html("option", { value }, words)),
  );
  menu.value = labelsByKey.get(id)?.stance ?? "";
  menu.addEventListener("change", () => setLabel(labelKey, menu.value));
  return menu;
}

function labelsAsCsv() {
  const labels = chosenLabels();
  const otherColumns = [...new Set(labels.flatMap((label) => label.otherCells.map(([name]) => name)))];
  const lines = labels.map(({ key, stance, otherCells }) => {
    const cellByName = new Map(otherCells);
    return [...key, stance, ...otherColumns.map((name) => cellByName.get(name) ?? "")];
  });
  // The byte order mark tells a spreadsheet that the text is UTF-8.
  return "\ufeff" + csvText([[...LABEL_COLUMNS, ...otherColumns], ...lines], formulaInLabels);
}

function labelsButtonText() {
  const count = `Download labels.csv (${chosenLabels().length})`;
  return unsavedChanges > 0 ? `${count}, with unsaved changes` : count;
}

function labelsButton() {
  const button = downloadButton(labelsButtonText(), "labels.csv", "text/csv", () => {
    unsavedChanges = 0;
    showLabelCounts();
    return labelsAsCsv();
  });
  button.classList.add("labels");
  button.hidden = labelsByKey.size === 0;
  return button;
}

function showLabelCounts() {
  for (const button of document.querySelectorAll("button.labels")) {
    button.textContent = labelsButtonText();
    button.hidden = false;
  }
}
