// A node's results over its last runs.

function trendSection(node, { points, usual }) {
  const isSource = node.kind === "source";
  const results = points.map(([place, status, seconds, count]) => {
    const run = (isSource ? project.checks : project.runs)[place];
    const { tone, word } = resultOf(status, node);
    const bar = { at: run.at, tone, note: word };
    if (!isSource) {
      const note = [word, ...(run.flags.length ? [runTitle(run)] : [])].join(" · ");
      Object.assign(bar, { note, href: runAddress(run), faint: run.flags.length > 0 || status === "reused" });
    }
    return { bar, seconds, count };
  });
  const barsOf = (field) => results.map((result) => ({ ...result.bar, value: result[field] }));
  const counts = (title, axis, format) => runChart({ title, bars: barsOf("count"), axis, format });
  const charts = isSource
    ? counts("Age of the newest row", timeAxis, formatAge)
    : [
        runChart({ title: "Duration", bars: barsOf("seconds"), axis: timeAxis, format: formatDuration, usual }),
        results.some(({ count }) => count != null) &&
          counts(node.test ? "Failing rows" : "Rows written", countAxis, formatNumber),
      ];
  return section("History", { count: points.length }, el("div.charts", charts));
}
