// A column's values before and after, and what became of a relation's rows.

const ROW_FATES = { changed: "changed", added: "added", removed: "removed", same: "unchanged" };

function rowsBar(rows) {
  const fates = Object.keys(ROW_FATES).filter((fate) => rows[fate]);
  if (!fates.length) return null;
  return el(
    "div.rows",
    el(
      "div.rows-bar",
      { "aria-hidden": "true" },
      fates.map((fate) => el(`span.fate-${fate}`, { style: { "flex-grow": rows[fate] } })),
    ),
    el(
      "ul.key",
      fates.map((fate) =>
        el("li", el(`span.swatch.fate-${fate}`), el("b", formatNumber(rows[fate])), ROW_FATES[fate]),
      ),
    ),
  );
}

function chart({ column, is_new, top_values, histogram }) {
  const sides = is_new ? ["after"] : ["before", "after"];
  const bars = top_values.length ? top_values : histogram;
  const most = Math.max(1, ...bars.flatMap((bar) => [bar.before, bar.after]));
  const marks = (bar) =>
    sides.map((side) =>
      el(`span.bar.side-${side}`, { "data-empty": !bar[side], style: { "--share": bar[side] / most } }),
    );
  const counts = (bar) =>
    [...new Set(sides.map((side) => bar[side]))].map((count) => formatNumber(count)).join(" → ");
  const draw = top_values.length ? topValues : histogramOf;
  return el(
    "figure.part.half.chart",
    el(
      "figcaption",
      el("h3", top_values.length ? "Top values of " : "Spread of ", el("code", column)),
      el(
        "ul.key",
        sides.map((side) => el("li", el(`span.swatch.side-${side}`), side)),
      ),
    ),
    el("div.plot", draw(bars, marks, counts, most)),
  );
}

function topValues(bars, marks, counts) {
  return el(
    "div.top-values",
    bars.map((bar) => [
      el("code", { title: bar.label }, bar.label),
      el("div.pair", marks(bar)),
      el(bar.before === bar.after ? "span.number.muted" : "span.number", counts(bar)),
    ]),
  );
}

function histogramOf(bars, marks, counts, most) {
  const longest = Math.max(...bars.map((bar) => bar.label.length));
  const step = Math.ceil(bars.length / Math.max(2, Math.floor(30 / (longest + 2))));
  const told = (bar, i) => `${bar.label} ${bars[i + 1] ? `to ${bars[i + 1].label}` : "and over"}: ${counts(bar)}`;
  return el(
    "div.histogram",
    { role: "img", "aria-label": bars.map(told).join("; "), "data-most": plural(most, "row") },
    bars.map((bar, i) =>
      el("div.bin", { title: told(bar, i) }, marks(bar), i % step === 0 && el("span.tick", bar.label)),
    ),
  );
}
