// dbt's node selection syntax: spaces unite, commas intersect, and +, n+ and @ follow the graph.

class SelectorError extends Error {}

function globMatcher(pattern) {
  const source = pattern
    .replace(/[.+^${}()|\\]/g, "\\$&")
    .replace(/\*+/g, ".*")
    .replaceAll("?", ".")
    .replaceAll("[!", "[^");
  try {
    const expression = new RegExp(`^${source}$`);
    return (text) => text != null && expression.test(text);
  } catch {
    throw new SelectorError(`“${pattern}” is not a valid pattern.`);
  }
}

/** A method that compares the value with the texts that `textsOf` gives for a node. */
const matching = (textsOf) => (value) => {
  const matches = globMatcher(value);
  return (node) => textsOf(node).some(matches);
};
const prefixes = (parts, separator) => parts.map((_, i) => parts.slice(0, i + 1).join(separator));
const named = (type) =>
  matching((node) => (node.type === type ? [node.name, `${node.package}.${node.name}`] : []));

const METHODS = {
  fqn: matching(({ type, fqn = [], name, label }) =>
    type === "source" ? [] : [name, label, ...prefixes(fqn, "."), ...prefixes(fqn.slice(1), ".")],
  ),
  tag: matching((node) => node.tags),
  path: (value) => matching((node) => prefixes(node.path.split("/"), "/"))(value.replace(/^\.\/|\/$/g, "")),
  file: matching(({ path }) => [
    path.split("/").at(-1),
    path
      .split("/")
      .at(-1)
      .replace(/\.\w+$/, ""),
  ]),
  package: (value) => matching((node) => [node.package])(value === "this" ? project.project : value),
  source: matching((node) => (node.source ? [node.source, node.label, `${node.package}.${node.label}`] : [])),
  exposure: named("exposure"),
  metric: named("metric"),
  semantic_model: named("semantic_model"),
  saved_query: named("saved_query"),
  resource_type: matching((node) => [node.type]),
  group: matching((node) => [node.group]),
  access: matching((node) => [node.access]),
  result: matching((node) => [node.outcome?.status]),
  "config.materialized": matching((node) => [node.materialized]),
};

function impliedMethod(value) {
  if (value.includes("/")) return "path";
  return /\.(sql|py|csv)$/i.test(value) ? "file" : "fqn";
}

function selectTerm(term) {
  const [, at, up, stated, value, down] = term.match(/^(@)?(\d*\+)?(?:([\w.]+):)?(.*?)(\+\d*)?$/);
  const method = stated ?? impliedMethod(value);
  if (!Object.hasOwn(METHODS, method))
    throw new SelectorError(
      `The graph has no method “${method}”. It has ${Object.keys(METHODS).join(", ")}.`,
    );
  if (at && (up || down)) throw new SelectorError(`“${term}” uses both @ and +. Use one of them.`);
  const found = graphNodes.filter(METHODS[method](value));
  if (at) return reach(reach(found, "children"), "parents");
  const depth = (operator) => (operator === "+" ? Infinity : Number(operator?.replace("+", "") ?? 0));
  return new Set([...reach(found, "parents", depth(up)), ...reach(found, "children", depth(down))]);
}

function selectUnion(text) {
  const intersect = (group) =>
    group
      .split(",")
      .map(selectTerm)
      .reduce((kept, next) => new Set([...kept].filter((node) => next.has(node))));
  return new Set(
    text
      .split(/\s+/)
      .filter(Boolean)
      .flatMap((group) => [...intersect(group)]),
  );
}

function selectNodes(select = "", exclude = "") {
  const [selected, excluded] = [select.trim() ? selectUnion(select) : null, selectUnion(exclude)];
  return graphNodes.filter((node) => (!selected || selected.has(node)) && !excluded.has(node));
}

/** A selector for this node and what it depends on or what depends on it, at most `depth` steps away. */
function lineageSelector(node, depth = "") {
  let name = Object.hasOwn(METHODS, node.type) ? `${node.type}:${node.name}` : node.label;
  if (node.source) name = `source:${node.label}`;
  // Spaces and commas are operators, so in a name the wildcard stands in for them.
  return `${depth}+${name.replace(/[\s,]/g, "?")}+${depth}`;
}
