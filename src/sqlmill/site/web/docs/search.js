// Search over names, columns, tags, paths and descriptions, in a dialog that works by keyboard alone.

const RESULTS_AT_ONCE = 40;
const EXCERPT_LENGTH = 110;
let searchEntries;

function buildSearchEntries() {
  return documented.flatMap((node) => {
    const name = node.label.toLowerCase();
    // What people look for most often goes first among equal matches.
    const weight =
      (node.test ? 0.3 : node.kind === "macro" ? 0.7 : 1) * (node.package === project.project ? 1 : 0.8);
    const rest = `${node.name} ${node.test ? testKind(node) : ""} ${node.tags.join(" ")} ${node.path} ${node.text ?? ""}`.toLowerCase();
    const columns = node.columns.map(([column, text]) => ({
      node,
      column,
      text,
      name: column.toLowerCase(),
      rest: text.toLowerCase(),
      owner: name,
      weight: weight * 0.6,
    }));
    return [{ node, text: node.text, name, rest, weight }, ...columns];
  });
}

/** Every word must match. A column may match some by its node's name, as in "orders.total", but not all. */
function scoreEntry({ name, rest, owner, weight }, words) {
  let score = 0;
  for (const word of words) {
    const at = name.indexOf(word);
    if (at >= 0) score += name === word ? 100 : at === 0 ? 60 : "_.".includes(name[at - 1]) ? 50 : 30;
    else if (owner?.includes(word))
      score += words.length > 1 && words.some((other) => name.includes(other)) ? 20 : 0;
    else if (!rest.includes(word)) return 0;
    if (at < 0 && rest.includes(word)) score += 8;
  }
  return score && score * weight - name.length / 1000;
}

const searchWords = (text) =>
  text
    .toLowerCase()
    .split(/[\s.]+/)
    .filter(Boolean);

function search(words) {
  const found = [];
  for (const entry of (searchEntries ??= buildSearchEntries())) {
    const score = scoreEntry(entry, words);
    if (score > 0) found.push({ entry, score });
  }
  return found.sort((a, b) => b.score - a.score).map(({ entry }) => entry);
}

function markWords(text, words) {
  if (!words.length) return text;
  const pattern = new RegExp(
    `(${words.map((word) => word.replace(/[^\w\u0080-\uffff]/g, "\\$&")).join("|")})`,
    "i",
  );
  return text.split(pattern).map((part, i) => (i % 2 ? el("mark", part) : part));
}

/** The words around the first match, or else the start of the text. */
function excerpt(text, words) {
  const placeIn = (line) => Math.min(...words.map((word) => line.toLowerCase().indexOf(word)).filter((at) => at >= 0));
  const lines = text.split("\n");
  const line = lines.find((each) => placeIn(each) < Infinity) ?? lines[0];
  const at = placeIn(line);
  const start = at > EXCERPT_LENGTH / 2 && at < Infinity ? line.lastIndexOf(" ", at - EXCERPT_LENGTH / 4) + 1 : 0;
  const end = start + EXCERPT_LENGTH;
  return `${start ? "…" : ""}${line.slice(start, end)}${end < line.length ? "…" : ""}`;
}

function searchResult({ node, column, text = "" }, words, position) {
  const line = excerpt(text, words);
  return el(
    "a.result",
    { href: nodeAddress(node, { column }), role: "option", id: `result-${position}`, tabindex: -1 },
    column ? el("span.type-icon.muted", icon("column")) : typeIcon(node),
    el(
      "span.result-text",
      el(
        "span.result-name",
        column && el("span.muted", `${node.label}.`, el("wbr")),
        markWords(column ?? node.label, words),
      ),
      el("span.result-line.muted.small", markWords(line || node.path, words)),
    ),
    el("span.result-kind.muted.small", column ? "Column" : TYPES[node.kind].one),
  );
}

function searchDialog() {
  const input = el("input", {
    role: "combobox",
    "aria-label": "Search",
    "aria-controls": "results",
    "aria-expanded": "true",
    placeholder: "Search models, columns, descriptions…",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    oninput: update,
    onkeydown,
  });
  const list = el("div.results", {
    id: "results",
    role: "listbox",
    "aria-label": "Results",
    onclick: (event) => event.target.closest("a") && dialog.close(),
    onscroll: () => list.scrollTop > list.scrollHeight - 2 * list.clientHeight && extend(),
  });
  const total = el("span", { role: "status" });
  const more = el("button.link", { type: "button", onclick: showMore }, "Show more");
  const dialog = el(
    "dialog.search",
    { "aria-label": "Search", onclick: (event) => event.target === dialog && dialog.close() },
    el(
      "header",
      icon("search"),
      input,
      iconButton("cross", "Close", () => dialog.close()),
    ),
    list,
    el(
      "footer",
      el("span.total", total, more),
      el(
        "span.keys",
        el("kbd", "↑"),
        el("kbd", "↓"),
        "move",
        el("kbd", "Enter"),
        "open",
        el("kbd", "Esc"),
        "close",
      ),
    ),
  );
  let [active, words, found] = [0, [], []];

  function activate(position) {
    const options = list.children;
    if (!options.length) return;
    if (position === options.length) extend();
    options[active]?.removeAttribute("aria-selected");
    active = (position + options.length) % options.length;
    options[active].setAttribute("aria-selected", "true");
    options[active].scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", options[active].id);
  }

  function extend() {
    const from = list.children.length;
    list.append(...found.slice(from, from + RESULTS_AT_ONCE).map((entry, i) => searchResult(entry, words, from + i)));
    more.hidden = list.children.length === found.length;
    const count = `${more.hidden ? "" : `${formatNumber(list.children.length)} of `}${plural(found.length, "result")}`;
    total.textContent = !words.length ? "Type to search" : found.length ? count : "Nothing matches";
  }

  function showMore() {
    activate(list.children.length);
    input.focus();
  }

  function update() {
    words = searchWords(input.value);
    found = words.length
      ? search(words)
      : (nodesByKind.get("model") ?? []).slice(0, 6).map((node) => ({ node, text: node.text }));
    setChildren(list);
    extend();
    activate(0);
  }

  function onkeydown(event) {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") activate(active + 1);
    else if (event.key === "ArrowUp") activate(active - 1);
    else if (event.key === "Enter") list.children[active]?.click();
    else return;
    event.preventDefault();
  }

  function open() {
    if (!dialog.open) dialog.showModal();
    input.select();
    update();
  }
  return { element: dialog, open };
}
