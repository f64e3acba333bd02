// Building elements. A string always becomes a text node, so nobody's text is ever read as markup.

/** el("a.chip.quiet", {href, onclick, style: {"--tint": "red"}}, ...children); attributes are optional. */
function el(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  return fill(document.createElement(tag), classes, rest);
}

function svg(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

function fill(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      for (const [key, text] of Object.entries(value)) element.style.setProperty(key, text);
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return setChildren(element, rest);
}

/** Lists are flattened and false, null and undefined are dropped, so that `condition && child` works. */
function setChildren(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

/** The one way in for markup: only for HTML that the Python Markdown renderer made. */
const markdownPolicy = window.trustedTypes?.createPolicy("markdown", { createHTML: (html) => html });

function parseMarkdownHtml(html) {
  const template = document.createElement("template");
  template.innerHTML = markdownPolicy?.createHTML(html) ?? html;
  return template.content;
}

const unpacked = new Map();

/** A promise of the value that assemble_page stored under this name. */
function readData(name) {
  if (!unpacked.has(name)) {
    const text = atob(document.getElementById(`data-${name}`).textContent);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const json = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(name, new Response(json).json());
  }
  return unpacked.get(name);
}

function pushTo(map, key, value) {
  if (map.has(key)) map.get(key).push(value);
  else map.set(key, [value]);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) pushTo(groups, keyOf(item), item);
  return groups;
}
