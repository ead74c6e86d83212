// Building the page from data. Text only ever enters as a text node, so it is never read as markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const byId = (id) => document.getElementById(id);

const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(2);

const note = (text) => html("p", { class: "note" }, text);

const badge = (kind, text = kind) => html("span", { class: `badge ${kind}` }, text);

async function unpack(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// The file is made only when it is asked for.
function downloadButton(label, name, type, make) {
  const button = html("button", { type: "button", class: "link" }, label);
  button.addEventListener("click", async () => {
    const href = URL.createObjectURL(new Blob([await make()], { type }));
    html("a", { download: name, href }).click();
  });
  return button;
}
