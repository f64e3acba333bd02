// The project as content.py describes it, with the look-ups that pages need.

const TYPES = {
  model: { one: "Model", many: "Models", icon: "model", color: "var(--blue)" },
  source: { one: "Source", many: "Sources", icon: "source", color: "var(--green)" },
  seed: { one: "Seed", many: "Seeds", icon: "seed", color: "var(--teal)" },
  snapshot: { one: "Snapshot", many: "Snapshots", icon: "snapshot", color: "var(--violet)" },
  exposure: { one: "Exposure", many: "Exposures", icon: "exposure", color: "var(--orange)" },
  semantic_model: { one: "Semantic model", many: "Semantic models", icon: "column", color: "var(--pink)" },
  metric: { one: "Metric", many: "Metrics", icon: "metric", color: "var(--amber)" },
  saved_query: { one: "Saved query", many: "Saved queries", icon: "analysis", color: "var(--red)" },
  function: { one: "Function", many: "Functions", icon: "macro", color: "var(--accent)" },
  analysis: { one: "Analysis", many: "Analyses", icon: "analysis", color: "var(--muted)" },
  test: { one: "Test", many: "Tests", icon: "test", color: "var(--muted)" },
  macro: { one: "Macro", many: "Macros", icon: "macro", color: "var(--muted)" },
  operation: { one: "Hook", many: "Hooks", icon: "macro", color: "var(--muted)" },
};

const project = await readData("index");
const embeddedImages = new Map(Object.entries(await readData("images")));
const nodesById = new Map(project.nodes.map((node) => [node.id, node]));
const known = (ids = []) => ids.map((id) => nodesById.get(id)).filter(Boolean);

for (const node of project.nodes) {
  node.label ??= node.name;
  node.kind = node.test ? "test" : node.type; // unit tests are listed with data tests
  node.parents = known(node.parents);
  node.macros = known(node.macros);
  node.tags ??= [];
  node.columns ??= [];
  node.readers = []; // its children, and the tests that read it
  node.children = [];
  node.tests = [];
  node.callers = [];
}
for (const node of project.nodes) {
  for (const macro of node.macros) macro.callers.push(node);
  for (const parent of node.parents) parent.readers.push(node);
  if (!node.test) for (const parent of node.parents) parent.children.push(node);
  else for (const subject of subjectsOf(node)) subject.tests.push(node);
}

const documented = project.nodes
  .filter((node) => !node.hidden)
  .sort((a, b) => naturalOrder(a.label, b.label));
const nodesByKind = groupBy(documented, (node) => node.kind);
const kindsInUse = Object.keys(TYPES).filter((kind) => nodesByKind.has(kind));
// A hidden node is drawn only so that the paths through it stay whole.
const isDrawn = (node) => !node.hidden || node.parents.length + node.children.length > 0;
const graphNodes = project.nodes.filter((node) => !node.test && node.kind !== "macro" && isDrawn(node));

function subjectsOf(test) {
  return test.test.subject ? known([test.test.subject]) : test.parents;
}

async function detailsOf(node) {
  return (await readData(`details-${node.block}`))[node.id];
}

/** The nodes, and all that are at most `depth` steps from them through "parents", "children" or "readers". */
function reach(nodes, direction, depth = Infinity) {
  const found = new Set(nodes);
  for (let edge = [...found]; edge.length && depth-- > 0;) {
    edge = edge.flatMap((node) => node[direction]).filter((next) => !found.has(next) && found.add(next));
  }
  return found;
}

const STATUSES = {
  success: ["good", "Built"],
  pass: ["good", "Passed"],
  reused: ["good", "Reused"],
  warn: ["warn", "Warned"],
  "partial success": ["warn", "Partly built"],
  fail: ["bad", "Failed"],
  error: ["bad", "Error"],
  "runtime error": ["bad", "Check failed"],
  skipped: ["none", "Skipped"],
  "no-op": ["none", "Nothing to do"],
};
const FRESHNESS = { pass: ["good", "Fresh"], warn: ["warn", "Late"], error: ["bad", "Stale"] };

/** {tone, word} for one of dbt's statuses. What it means depends on the kind of node. */
function resultOf(status, node = {}) {
  const isPass = node.test && status === "success";
  const meaning = node.kind === "source" ? FRESHNESS[status] : STATUSES[isPass ? "pass" : status];
  const [tone, word] = meaning ?? STATUSES[status] ?? ["none", status];
  return { tone, word: node.kind === "operation" && tone === "good" ? "Ran" : word };
}

/** A good result that is older no longer looks good. A bad one stands until a later run clears it. */
function statusOf(node) {
  if (!node.outcome) return { tone: "none", word: node.kind === "source" ? "Not checked" : "Not run" };
  const { tone, word } = resultOf(node.outcome.status, node);
  if (!node.outcome.older) return { tone, word };
  return { tone: tone === "good" ? "older" : tone, word: `${word}, older` };
}

const TONES_BY_URGENCY = ["bad", "warn", "older", "good", "none"];
const urgency = (node) => TONES_BY_URGENCY.indexOf(statusOf(node).tone);
const byUrgency = (nodes) => nodes.toSorted((a, b) => urgency(a) - urgency(b));
const needsAttention = (node) => ["bad", "warn"].includes(statusOf(node).tone);
