// The whole graph, narrowed by selectors, with a panel for the chosen node and its columns.

const MAX_UNASKED_NODES = 400; // more than this is a wall of boxes, so it is drawn only on request
const MAX_NODES_AROUND_PATH = 30; // among more, a column's path is too spread out to follow, so it is drawn alone

async function lineagePage(query) {
  const lineage = await loadColumnLineage();
  const chosen = nodesById.get(query.node);
  const state = { node: chosen?.hidden ? undefined : chosen, column: query.column, drawAll: false };
  const graph = lineageGraph({ fullPage: true, onPick: pickNode });
  const panel = el("aside.panel", { "aria-label": "Chosen node" });
  const notice = el("div.notice");
  const status = el("span.muted.small", { role: "status" });
  let typing;
  const field = (name, label, placeholder) => {
    function oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => graph.element.isConnected && reselect(), 150);
    }
    return el("input.field.mono", {
      value: query[name],
      "aria-label": label,
      placeholder,
      spellcheck: "false",
      autocapitalize: "off",
      oninput,
    });
  };
  const select = field("select", "Select", "+model+ tag:daily");
  const exclude = field("exclude", "Exclude", "resource_type:seed");

  const save = () =>
    remember({ select: select.value, exclude: exclude.value, node: state.node?.id, column: state.column });

  /** A lit column would fade or drop whatever is off its path, so a new selector puts it out. */
  function reselect() {
    state.column = undefined;
    showPanel();
    redraw();
  }

  function redraw() {
    save();
    let nodes = [];
    let message = "Nothing matches this selection.";
    try {
      nodes = selectNodes(select.value, exclude.value);
    } catch (error) {
      if (!(error instanceof SelectorError)) throw error;
      message = error.message;
    }
    status.textContent = `${formatNumber(nodes.length)} of ${plural(graphNodes.length, "node")}`;
    const trace =
      state.node && state.column ? traceColumn(lineage, [state.node.id, state.column]) : undefined;
    const isTooLarge = () => nodes.length > MAX_UNASKED_NODES && !state.drawAll;
    if (trace && nodes.length > MAX_NODES_AROUND_PATH) {
      nodes = nodes.filter((node) => trace.rows.has(node.id));
      status.textContent = `${plural(nodes.length, "node")} on the path`;
    }
    notice.hidden = nodes.length > 0 && !isTooLarge();
    setChildren(notice, isTooLarge() ? offerToNarrow(nodes) : el("p", message));
    graph.draw({
      ...graphOf(notice.hidden ? nodes : [], trace),
      focus: state.node?.id,
      focusRow: state.column,
    });
  }

  function narrowTo(node, depth) {
    select.value = lineageSelector(node, depth);
    state.node = node;
    reselect();
  }

  function drawAll() {
    state.drawAll = true;
    redraw();
  }

  function offerToNarrow(nodes) {
    const degree = (node) => node.parents.length + node.children.length;
    const starts = nodes
      .filter((node) => node.kind === "model" && !node.hidden)
      .sort((a, b) => degree(b) - degree(a))
      .slice(0, 4);
    return [
      el("h2", `${formatNumber(nodes.length)} nodes are hard to read at once`),
      el("p", "Type a selector above, or start from one of the best connected:"),
      el(
        "div.badges",
        starts.map((node) =>
          el(
            "button.button",
            { type: "button", onclick: () => narrowTo(node, 1) },
            typeIcon(node),
            node.label,
          ),
        ),
      ),
      el("button.link", { type: "button", onclick: drawAll }, "Draw them all"),
    ];
  }

  function pickNode(id) {
    const wasTracing = state.column;
    Object.assign(state, { node: nodesById.get(id), column: undefined });
    showPanel();
    save();
    if (wasTracing) redraw();
    else graph.select(id);
  }

  function pickColumn(column) {
    state.column = column === state.column ? undefined : column;
    for (const button of panel.querySelectorAll(".panel-column"))
      button.setAttribute("aria-pressed", button.textContent === state.column);
    explain();
    redraw();
  }

  const explanation = el("footer");
  const explain = () =>
    setChildren(
      explanation,
      state.column ? explainColumn(lineage, state.node, state.column) : "Choose a column to light its path.",
    );

  function showPanel() {
    const { node } = state;
    panel.hidden = !node;
    if (!node) return;
    explain();
    const columnButton = ([name]) =>
      el(
        "button.panel-column.mono",
        { type: "button", "aria-pressed": String(name === state.column), onclick: () => pickColumn(name) },
        breakable(name),
      );
    setChildren(
      panel,
      el(
        "header",
        el("h2", nodeLink(node)),
        iconButton("cross", "Close", () => pickNode(null)),
      ),
      el(
        "div.panel-body",
        node.text && el("p.muted", summaryOf(node)),
        el(
          "p.badges",
          node.outcome && statusBadge(node),
          node.tests.length > 0 && tally(node.tests),
          node.rows != null && el("span.chip", rowCount(node), node.rows === 1 ? " row" : " rows"),
        ),
        el(
          "p.badges",
          el("a.button", { href: nodeAddress(node) }, "Open page"),
          el("button.button", { type: "button", onclick: () => narrowTo(node) }, "Only its lineage"),
        ),
        el("div.panel-columns", node.columns.map(columnButton)),
      ),
      node.columns.length > 0 && explanation,
    );
  }

  showPanel();
  redraw();
  const content = el(
    "div.lineage",
    { onkeydown: (event) => event.key === "Escape" && pickNode(null) },
    el(
      "div.lineage-tools",
      el("label.select", el("span", "Select"), select),
      el("label", el("span", "Exclude"), exclude),
      status,
    ),
    el("div.lineage-body", el("div.lineage-canvas", graph.element, notice), panel),
  );
  return { title: "Lineage", content };
}
