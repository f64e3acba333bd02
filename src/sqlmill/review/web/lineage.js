// The nodes that a change reaches: a graph, and on a phone an outline that reads from the top down.

const STATUS_COLORS = {
  changed: "var(--accent)",
  affected: "var(--orange)",
  added: "var(--green)",
  removed: "var(--red)",
  unchanged: "var(--muted)",
};
const COLUMNS_IN_A_BOX = 4;
const OUTLINE_ROWS = 12;
const DEEPEST_INDENT = 6;

function boxRows(node) {
  const names = node.status === "added" ? [] : (node.diff?.changed_columns ?? []);
  const kept = names.length > COLUMNS_IN_A_BOX ? COLUMNS_IN_A_BOX - 1 : names.length;
  return [...names.slice(0, kept), ...(kept < names.length ? [`and ${names.length - kept} more`] : [])];
}

/** Returns {element, draw}. The graph can be drawn only once the element is in the page. */
function lineage() {
  const graph = lineageGraph();
  const inputs = report.inputs.map((input) => ({ ...input, id: input.unique_id, type: input.resource_type }));
  const all = [...report.nodes, ...inputs].map((node) => ({ status: "unchanged", brief: "unchanged", ...node }));
  const statuses = new Set(all.map((node) => node.status));
  const nodes = all.map((node) => ({
    id: node.id,
    label: node.name,
    note: node.brief,
    icon: iconOf(node.type),
    color: STATUS_COLORS[node.status],
    tone: node.outcome?.tone === "none" ? null : node.outcome?.tone,
    href: linkTo(node.id),
    dashed: node.status === "removed",
    rows: boxRows(node),
  }));
  const legend = Object.entries(STATUS_COLORS)
    .filter(([status]) => statuses.has(status))
    .map(([label, color]) => ({ label, color }));
  const edges = all.flatMap((node) => node.parents.map((from) => ({ from, to: node.id })));
  const key = el("ul.graph-legend", legend.map(legendEntry));
  return {
    element: section("Lineage", {}, graph.element, el("div.outline", outline(all), key)),
    draw: () => graph.draw({ nodes, edges, legend }),
  };
}

/** Each node stands once, under a parent that passes the change on if it has one, and names its other parents. */
function outline(all) {
  const byId = new Map(all.map((node) => [node.id, node]));
  const parentsOf = (node) => [...new Set(node.parents)].flatMap((id) => byId.get(id) ?? []);
  const isReached = (node) => node.status !== "unchanged";
  const homeOf = (node) => parentsOf(node).find(isReached);
  const children = groupBy([...byId.values()].filter(isReached), homeOf);
  const rows = [];
  const pending = (children.get(undefined) ?? []).map((node) => ({ node, depth: 0 })).reverse();
  while (pending.length) {
    const { node, depth } = pending.pop();
    rows.push({ node, depth });
    pending.push(...(children.get(node) ?? []).map((child) => ({ node: child, depth: depth + 1 })).reverse());
  }
  function rowOf({ node, depth }) {
    const others = parentsOf(node).filter((parent) => depth > DEEPEST_INDENT || parent !== homeOf(node));
    const reads = depth && depth <= DEEPEST_INDENT ? "also reads" : "reads";
    return el(
      "tr",
      { style: { "--depth": Math.min(depth, DEEPEST_INDENT) } },
      el(
        "td",
        nodeLink(node),
        el("p.small", [node.brief, boxRows(node).join(", ")].filter(Boolean).join(": ")),
        others.length > 0 && el("p.small.muted", `${reads} ${others.map((parent) => parent.name).join(", ")}`),
      ),
    );
  }
  return table(["Node"], rows, rowOf, OUTLINE_ROWS);
}
