// All nodes of one kind, in a table that can be filtered.

function listPage(kind, query) {
  const nodes = nodesByKind.get(kind);
  if (!nodes) return null;
  const title = TYPES[kind].many;
  const results = el("div");
  const filter = el("input.field", {
    type: "search",
    value: query.filter,
    placeholder: "Filter",
    "aria-label": `Filter ${title.toLowerCase()}`,
    oninput: update,
  });

  function update() {
    const words = searchWords(filter.value);
    const textOf = (node) =>
      [node.label, node.test && testKind(node), node.path, node.tags, node.materialized, node.text, statusOf(node).word]
        .join(" ")
        .toLowerCase();
    const kept = nodes.filter((node) => words.every((word) => textOf(node).includes(word)));
    if (!kept.length) setChildren(results, el("p.card.empty", "Nothing matches."));
    else setChildren(results, kind === "test" ? testTable(kept, { withSubject: true }) : nodeTable(kept));
    remember({ filter: filter.value });
  }
  update();
  const ran = nodes.some((node) => node.outcome)
    ? tally(nodes.filter((node) => node.materialized !== "ephemeral"))
    : el("span.muted", `${formatNumber(nodes.length)} in all`);
  return { title, content: el("article.page", el("h1", title), el("div.list-tools", ran, filter), results) };
}

/** Only the columns that say something about these nodes are shown. */
function nodeTable(nodes) {
  const usesOf = (node) => node.children.length + node.callers.length;
  const columns = [
    ["Type", "td.muted.kind", (node) => node.materialized ?? node.variety],
    ["Rows", "td.number.rows", rowCount],
    ["Used by", "td.number.uses", (node) => (usesOf(node) ? formatNumber(usesOf(node)) : null)],
    ["Time", "td.number.muted.duration", (node) => node.kind !== "source" && durationOf(node)],
    ["Status", "td", (node) => node.outcome && statusBadge(node)],
    ["Tests", "td.tests", (node) => node.tests.length > 0 && tally(node.tests)],
  ].filter(([, , valueOf]) => nodes.some(valueOf));
  const headings = columns.map(([heading, cell]) =>
    el(cell.includes("number") ? "th.number" : "th", heading),
  );
  return table(["Name", ...headings], nodes, (node) =>
    el(
      "tr",
      el(
        "td.name",
        nodeLink(node),
        node.package !== project.project && el("span.chip.aside", node.package),
        node.text && el("p.summary", summaryOf(node)),
      ),
      columns.map(([, cell, valueOf]) => el(cell, valueOf(node))),
    ),
  );
}
