// Building the page from data. Text only ever enters as a text node, so it is never read as markup.

// Sets the attributes of `node`, appends its children, and returns it. Children may be nested in arrays, and those
// that are false, null or empty are left out.
function fill(node, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const byId = (id) => document.getElementById(id);

const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(2);

const note = (text) => html("p", { class: "note" }, text);

const small = (...children) => html("small", {}, children);

const badge = (tone, text) => html("span", { class: `badge tone-${tone}` }, text);

const folded = (summary, content) => html("details", {}, html("summary", {}, summary), content);

function cautionsLine(cautions = []) {
  return cautions.length > 0 ? small(cautions.join("; ")) : null;
}

// Returns the value that the element with this id holds, as gzipped JSON in Base64.
async function unpack(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Returns a button that downloads a file. Its content is made only when it is asked for.
function downloadButton(label, fileName, type, makeContent) {
  const button = html("button", { type: "button", class: "link" }, label);
  button.addEventListener("click", async () => {
    const href = URL.createObjectURL(new Blob([await makeContent()], { type }));
    html("a", { download: fileName, href }).click();
  });
  return button;
}
