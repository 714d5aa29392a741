// The page's scripts are joined into one module. Text enters the page through `html` and `svg`
// alone, which never parse it as markup.

const constants = JSON.parse(document.getElementById("constants").textContent);
const STREAMS = { audio: "Sound", visual: "Picture" };

const find = (selector) => document.querySelector(selector);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fromBase64(encoded) {
  const text = atob(encoded);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

async function unpack(id) {
  const bytes = fromBase64(document.getElementById(id).textContent);
  if (!bytes.length) return null;
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

let lastBlock = {};

async function detailOf({ index }) {
  const id = `details-${Math.floor(index / constants.videosPerBlock)}`;
  if (lastBlock.id !== id) lastBlock = { id, details: unpack(id) };
  return (await lastBlock.details)[index % constants.videosPerBlock];
}

const asSegment = ([modality, start, end, score, track = "", box]) => ({ modality, start, end, score, track, box });
const count = (n) => n.toLocaleString("en");
const probability = (p) => (p === null ? "–" : p.toFixed(3));
const badge = (verdict) => html("span", { class: `badge ${verdict}` }, verdict);

function clock(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  const minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

function during({ start, end }) {
  if (end < 60) return `${start.toFixed(2)}–${end.toFixed(2)} s`;
  return `${clock(start, 1)}–${clock(end, 1)}`;
}
