// The project as a tree of folders. A folder's rows are made when it first opens, so size costs nothing.

function foldersOf(node) {
  const folders = node.source ? [node.source] : node.path.split("/").slice(1, -1);
  return node.package === project.project ? folders : [node.package, ...folders];
}

function sidebar() {
  const row = (href, ...content) => el("a.nav-row", { href }, content);
  const openers = new WeakMap();

  function branch(heading, nodes, depth) {
    const content = el("div.nav-children");
    const details = el(
      "details",
      { ontoggle: () => details.open && open() },
      el("summary.nav-row", icon("chevron"), heading),
      content,
    );
    function open() {
      if (!content.firstChild) setChildren(content, rowsOf(nodes, depth));
      details.open = true;
    }
    openers.set(details, { nodes, open });
    return details;
  }

  function rowsOf(nodes, depth) {
    const groups = groupBy(nodes, (node) => foldersOf(node)[depth]);
    const folders = [...groups.keys()].filter((name) => name !== undefined).sort(naturalOrder);
    return [
      folders.map((name) => branch(el("span.nav-label", name), groups.get(name), depth + 1)),
      (groups.get(undefined) ?? []).map((node) =>
        row(
          nodeAddress(node),
          typeIcon(node),
          el("span.nav-label", { title: node.label }, node.source ? node.name : node.label),
        ),
      ),
    ];
  }

  const element = el(
    "nav.sidebar",
    { id: "sidebar", "aria-label": "Project" },
    row(address(["overview"]), icon("home"), "Overview"),
    row(lineageAddress(), icon("graph"), "Lineage"),
    row(address(["runs"]), icon("snapshot"), "Runs"),
    row(address(["coverage"]), icon("metric"), "Coverage"),
    nodesByKind.has("test") &&
      row(
        address(["list", "test"]),
        icon("test"),
        "Tests",
        el("span.count", formatNumber(nodesByKind.get("test").length)),
      ),
    el("hr"),
    kindsInUse
      .filter((kind) => kind !== "test")
      .map((kind) => {
        const nodes = nodesByKind.get(kind);
        return branch(
          [el("strong.nav-label", TYPES[kind].many), el("span.count", formatNumber(nodes.length))],
          nodes,
          0,
        );
      }),
  );

  function openDownTo(node, parent) {
    for (const child of parent.children) {
      if (!openers.get(child)?.nodes.includes(node)) continue;
      openers.get(child).open();
      openDownTo(node, child.lastChild);
    }
  }

  function markCurrent(href, node) {
    if (node) openDownTo(node, element);
    element.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const link = element.querySelector(`a[href="${CSS.escape(href)}"]`);
    link?.setAttribute("aria-current", "page");
    link?.scrollIntoView({ block: "nearest" });
  }

  openers.get(element.querySelector("details"))?.open();
  return { element, markCurrent };
}
