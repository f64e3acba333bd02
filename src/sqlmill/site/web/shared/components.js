// Small parts that every page is made of.

const TONE_ICONS = { good: "check", warn: "alert", bad: "cross", none: "ring", older: "snapshot" };

/** `tone` is good, warn, bad, older or none. Each has its own shape, so that colour is never the only sign. */
function badge(tone, text, attributes = {}) {
  return el(
    `${attributes.href ? "a" : "span"}.badge.tone-${tone}`,
    attributes,
    icon(TONE_ICONS[tone]),
    el("span", text),
  );
}

function iconButton(name, label, onclick) {
  return el("button.icon-button", { type: "button", "aria-label": label, title: label, onclick }, icon(name));
}

function copyButton(label, getText) {
  const button = iconButton("copy", label, async () => {
    await navigator.clipboard.writeText(getText());
    setChildren(button, icon("check"));
    setTimeout(() => setChildren(button, icon("copy")), 1200);
  });
  // Browsers offer no clipboard to a page served over plain HTTP from another machine.
  return navigator.clipboard ? button : null;
}

function section(title, { count, action }, ...content) {
  const heading = el("h2", title, count != null && el("span.count", formatNumber(count)));
  return el("section.section", { "aria-label": title }, el("header", heading, action), content);
}

/** A row of labelled figures: each fact is [label, value, note], or false to leave it out. */
function facts(list) {
  const cells = list
    .filter(Boolean)
    .map(([label, value, note]) =>
      el("div", el("dt", label), el("dd", value), note ? el("dd.note", note) : null),
    );
  return cells.length > 0 && el("dl.facts.card", cells);
}

/** A long table shows its first rows, and the rest on request. `rowOf` makes the <tr> for an item. */
function table(headings, items, rowOf, pageSize = 100) {
  const body = el("tbody");
  let shown = 0;
  const more = el("button.more", { type: "button", onclick: () => extend(5 * pageSize) });
  function extend(count) {
    body.append(...items.slice(shown, (shown += count)).map(rowOf));
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${formatNumber(items.length - shown)} left)`;
  }
  extend(pageSize);
  const head = el(
    "thead",
    el(
      "tr",
      headings.filter(Boolean).map((heading) => (heading instanceof Node ? heading : el("th", heading))),
    ),
  );
  return el("div.card.table", el("table", head, body), more);
}

/** A long name may wrap after an underscore, dot or slash before it has to break mid-word. */
const breakable = (name) =>
  name.split(/(?<=[_./])(?![_./])/).flatMap((part, i) => (i ? [el("wbr"), part] : part));
