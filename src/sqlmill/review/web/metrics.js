// A metric's total before and after, and its months as a chart and a table.

const PERIODS_IN_A_CHART = 36;

function metricCard({ name, id, outcome, total, summary }) {
  const hasDetails = hasCard.has(id);
  return el(
    `${hasDetails ? "a" : "div"}.card.metric${outcome.tone === "good" ? ".same" : ""}`,
    { href: linkTo(id) },
    el("h3", breakable(name)),
    total && el("p.total", shifted(total.shift), total.share && el("span.share", total.share)),
    summary ? el("p.muted.small", summary) : outcomeBadge(outcome),
  );
}

function metricsSection(metrics) {
  return section("Metrics", { count: metrics.length }, el("div.metrics", metrics.map(metricCard)));
}

/** Bars rise from zero, and a negative value's hangs below it. The latest periods up to the last change are drawn. */
function periodsChart({ periods, grain, is_new }) {
  const end = is_new ? periods.length : periods.findLastIndex((period) => period.differs) + 1;
  const from = Math.max(0, end - PERIODS_IN_A_CHART);
  const drawn = periods.slice(from, from + PERIODS_IN_A_CHART);
  const sides = is_new ? ["after"] : ["before", "after"];
  const values = drawn.flatMap((period) => sides.map((side) => period[side])).filter(Number.isFinite);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  if (drawn.length < 2 || low === high) return null;
  const share = (value) => (value - low) / (high - low);
  const bar = (side, value) =>
    el(`span.side-${side}`, {
      style: Number.isFinite(value) && {
        bottom: `${100 * share(Math.min(0, value))}%`,
        height: `${100 * (share(Math.abs(value)) - share(0))}%`,
      },
    });
  const column = (period) =>
    el(
      period.differs || is_new ? "div.period" : "div.period.same",
      { title: `${period.label}: ${period.text}` },
      sides.map((side) => bar(side, period[side])),
    );
  return el(
    "figure.part.half.chart",
    el(
      "figcaption",
      el("h3", `By ${grain}`),
      el(
        "ul.key",
        sides.map((side) => el("li", el(`span.swatch.side-${side}`), side)),
      ),
    ),
    el(
      "div.periods",
      {
        role: "img",
        "aria-label": drawn.map((period) => `${period.label}: ${period.text}`).join("; "),
        style: { "--zero": `${100 * share(0)}%` },
      },
      drawn.map(column),
    ),
    el("p.period-ends.muted.small", el("span", drawn[0].label), el("span", drawn.at(-1).label)),
  );
}
