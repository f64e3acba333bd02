// A node's table of columns. Choosing a column opens its path through the models beneath its row.

const FILTER_FROM = 12; // columns

function columnsSection(node, columns, lineage, chosen) {
  const testsByColumn = groupBy(node.tests, (test) => test.test.column);
  const filters = lineage.byNode[node.id]?.filters ?? [];
  const rows = new Map(
    columns.map((column) => [column.name, columnRow(column, testsByColumn.get(column.name), toggle)]),
  );
  const pathRow = el("tr.column-path");
  let open = null;

  function show(name) {
    rows.get(open)?.querySelector("button").setAttribute("aria-expanded", "false");
    pathRow.remove();
    open = name;
    if (name === null) return;
    rows.get(name).querySelector("button").setAttribute("aria-expanded", "true");
    rows
      .get(name)
      .after(setChildren(pathRow, el("td.wide", { colspan: 4 }, columnPath(node, name, lineage))));
  }

  function toggle(name) {
    show(name === open ? null : name);
    remember({ column: open });
  }

  function filterRows({ target }) {
    const words = searchWords(target.value);
    toggle(null);
    for (const row of rows.values())
      row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
  }

  const action =
    columns.length >= FILTER_FROM &&
    el("input.field", {
      type: "search",
      placeholder: "Filter",
      "aria-label": "Filter columns",
      oninput: filterRows,
    });
  const element = section(
    "Columns",
    { count: columns.length, action },
    el(
      "div.columns",
      table(["Name", "Type", "Description", "Tests"], [...rows.values()], (row) => row, Infinity),
    ),
    filters.length > 0 &&
      el("p.footnote", "Rows are filtered, joined or grouped by ", joined(filters.map(columnLink)), "."),
  );
  if (rows.has(chosen)) show(chosen);
  return element;
}

function columnRow(column, tests = [], toggle) {
  const notes = [
    ...(column.constraints ?? []),
    ...(column.tags ?? []),
    ...Object.entries(column.meta ?? {}).map(([key, value]) => `${key}: ${settingText(value)}`),
  ];
  const testBadge = (test) =>
    badge(statusOf(test).tone, test.test.named ? test.label : test.test.kind, {
      href: nodeAddress(test),
      title: statusOf(test).word,
    });
  return el(
    "tr.column",
    el(
      "td",
      el(
        "button.column-name.mono",
        {
          type: "button",
          "aria-expanded": "false",
          title: "Trace this column",
          onclick: () => toggle(column.name),
        },
        icon("chevron"),
        el("span", breakable(column.name)),
      ),
    ),
    el(
      "td.mono.muted.column-type",
      column.missing
        ? badge("warn", "not found", { title: "Documented, but in neither the database nor the SQL" })
        : quietType(column.type),
    ),
    el(
      "td.wide.column-description",
      column.description && prose(column.description),
      column.inheritedFrom && el("p.inherited", "Inherited from ", columnLink(column.inheritedFrom)),
      notes.length > 0 &&
        el(
          "p.badges",
          notes.map((note) => el("span.chip", note)),
        ),
    ),
    el("td.wide", tests.length > 0 && el("span.badges", tests.map(testBadge))),
  );
}

/** A type in capitals reads better without them, unless it quotes a name or label whose case matters. */
const quietType = (type) => (type && !/[a-z'"]/.test(type) ? type.toLowerCase() : type);

function columnPath(node, column, lineage) {
  const trace = traceColumn(lineage, [node.id, column]);
  return [
    el(
      "header",
      explainColumn(lineage, node, column),
      trace.links.length > 0 && exploreButton({ select: lineageSelector(node), node: node.id, column }),
    ),
    trace.links.length > 0 &&
      embeddedGraph({
        ...graphOf(known([...trace.rows.keys()]), trace),
        edges: [],
        focus: node.id,
        focusRow: column,
      }),
  ];
}
