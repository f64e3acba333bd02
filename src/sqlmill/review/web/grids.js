// Tables of values and figures.

const LONG_CELL = 40;
const NARROW_GRID = 3;

/** "a → b" with the old value set back, so that the eye falls on the new one. */
function shifted(text) {
  const parts = text.split(" → ");
  if (parts.length !== 2) return text === "null" ? el("span.muted", text) : text;
  return [el("span.was", parts[0]), el("span.arrow", " → "), el("span.now", parts[1])];
}

/** In a diff, the other version of a row: the one beside it with the other sign and the same key. */
function counterpart(rows, at, key) {
  const [row, other] = [rows[at], rows[rows[at][0] === "-" ? at + 1 : at - 1]];
  return key.length > 0 && other && other[0] !== row[0] && key.every((i) => other[i] === row[i]) && other;
}

function grid({ title, headings, rows, is_diff, key }) {
  if (!rows.length) return title && el("div.part", el("h3", title), el("p.muted", "No rows."));
  const head = el(
    "tr",
    headings.map((text) => el("th", text)),
  );
  function rowOf(row, at) {
    const other = is_diff && counterpart(rows, at, key);
    const cellOf = (text, i) =>
      el(
        "td",
        { title: text.length > LONG_CELL && text, "data-heading": headings[i] },
        text !== "" && (other && i > 0 && other[i] !== text ? el("mark", text) : shifted(text)),
      );
    return el(is_diff ? `tr.${row[0] === "-" ? "gone" : "new"}` : "tr", row.map(cellOf));
  }
  const isWide = headings.length > NARROW_GRID;
  return el(
    isWide || is_diff ? "div.part" : "div.part.half",
    title && el("h3", title),
    el(isWide ? "div.grid.many" : "div.grid", { tabindex: 0 }, el("table", el("thead", head), el("tbody", rows.map(rowOf)))),
  );
}
