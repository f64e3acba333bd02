// dbt's node selection syntax: spaces unite, commas intersect, and +, n+ and @ follow the graph.
// A seeded test holds this to the command line's, in graph/methods.py.

class SelectorError extends Error {}

// Tests are never drawn, but as on the command line, `@` and `+` lead through them.
const selectable = project.nodes.filter((node) => node.kind !== "macro" && node.kind !== "operation");
const hasWildcard = (text) => /[*?[\]]/.test(text);

/** A shell pattern as the source of a regular expression. `any` stands for one character. */
function globSource(pattern, any = "[^]") {
  return pattern.replace(/\*+|\?|\[(!?)(\][^\]]*|[^\]]+)\]|[.+^${}()|[\]\\]/g, (token, not, set) => {
    if (set) return `[${not && "^"}${set.replace(/[[\]\\^]/g, "\\$&")}]`;
    return token === "?" ? any : token[0] === "*" ? `${any}*` : `\\${token}`;
  });
}

function matcherOf(pattern, source = globSource(pattern)) {
  try {
    const expression = new RegExp(`^${source}$`, "u");
    return (text) => expression.test(text);
  } catch {
    throw new SelectorError(`“${pattern}” is not a valid pattern.`);
  }
}

/** Finds nodes by one of the texts that `keysOf` gives for each, or by a test of those texts. */
function indexBy(keysOf) {
  let index;
  return (wanted) => {
    if (!index) {
      index = new Map();
      for (const node of selectable) for (const key of keysOf(node)) if (key != null) pushTo(index, key, node);
    }
    const keys = typeof wanted === "string" ? [wanted] : [...index.keys()].filter(wanted);
    return keys.flatMap((key) => index.get(key) ?? []);
  };
}

function byPattern(keysOf) {
  const find = indexBy(keysOf);
  return (value) => find(hasWildcard(value) ? matcherOf(value) : value);
}

/** Here a wildcard stays within its own part of a dotted name. */
function byDottedName(keysOf) {
  const find = indexBy(keysOf);
  const parts = (text) => text.split(".").length;
  return (value) => {
    const matches = matcherOf(value);
    return find((key) => parts(key) === parts(value) && matches(key));
  };
}

function byChoice(choices, keysOf) {
  const find = indexBy(keysOf);
  return (value) => {
    if (!choices.includes(value)) throw new SelectorError(`“${value}” is not one of ${choices.join(", ")}.`);
    return find(value);
  };
}

const prefixes = (parts, separator) => parts.map((_, i) => parts.slice(0, i + 1).join(separator));
const hasFqn = (node) => node.fqn && node.type !== "source";
const dottedPaths = ({ fqn }) => [fqn.join("."), fqn.slice(1).join(".")];

function namesOf({ fqn, version, package: owner }) {
  if (version == null) return fqn.slice(-1);
  const [name, suffix] = fqn.slice(-2);
  return [name, `${name}_${suffix}`, `${name}.${suffix}`, `${owner}.${name}.${suffix}`];
}

const byFqn = indexBy((node) =>
  hasFqn(node) ? [...namesOf(node), ...dottedPaths(node).flatMap((path) => prefixes(path.split("."), "."))] : [],
);
const byWholeFqn = indexBy((node) => (hasFqn(node) ? [node.name, ...dottedPaths(node)] : []));

const pathsOf = ({ path, properties }) => (path ? [...prefixes(path.split("/"), "/"), properties] : []);
const byPath = indexBy(pathsOf);

/** A path names files and folders of the root project. A package's nodes count if theirs have the same names. */
function matchPath(value) {
  const parts = value.split("/").filter((part) => part && part !== ".");
  if (!parts.length) return selectable;
  const isOwn = (path) => byPath(path).some((node) => node.package === project.project);
  if (isOwn(parts.join("/"))) return byPath(parts.join("/"));
  const source = parts.map((part) => (part === "**" ? "(?:[^/]+/)*" : `${globSource(part, "[^/]")}/`)).join("");
  const matches = matcherOf(value, source);
  const isFolder = (path) => byPath(path).some((node) => node.path.startsWith(`${path}/`));
  return byPath((path) => matches(`${path}/`) && isOwn(path) && (parts.at(-1) !== "**" || isFolder(path)));
}

function fileNamesOf({ path }) {
  const name = path?.split("/").at(-1);
  return [name, name?.replace(/\.\w+$/, "")];
}

const byPackage = byPattern((node) => [node.package]);
const named = (type) => byDottedName((node) => (node.type === type ? [node.name, `${node.package}.${node.name}`] : []));
const MATERIALIZED_AS_NAMED = ["seed", "snapshot", "test", "function"];

// These name something, so matching nothing is a mistake.
const NAMING = {
  fqn: (value) => (hasWildcard(value) ? byWholeFqn(matcherOf(value)) : byFqn(value)),
  path: matchPath,
  file: byPattern(fileNamesOf),
  package: (value) => byPackage(value === "this" ? project.project : value),
  source: byDottedName((node) => (node.source ? [node.source, node.label, `${node.package}.${node.label}`] : [])),
  exposure: named("exposure"),
  metric: named("metric"),
  semantic_model: named("semantic_model"),
  saved_query: named("saved_query"),
};
const METHODS = {
  ...NAMING,
  tag: byPattern((node) => node.tags),
  group: byPattern((node) => (["semantic_model", "saved_query"].includes(node.type) ? [] : [node.group])),
  resource_type: byChoice([...Object.keys(TYPES), "unit_test"], (node) => [node.type]),
  access: byChoice(["public", "protected", "private"], (node) => [node.access]),
  result: byChoice(Object.keys(STATUSES), (node) => [node.outcome?.status]),
  "config.materialized": indexBy((node) => [
    MATERIALIZED_AS_NAMED.includes(node.type) ? node.type : node.type === "analysis" ? "view" : node.materialized,
  ]),
};

function impliedMethod(value) {
  if (value.includes("/")) return "path";
  return /\.(sql|py|csv)$/i.test(value) ? "file" : "fqn";
}

function parseTerm(term) {
  const [, at, up, stated, value, down] = term.match(/^(@)?(\d*\+)?(?:([\p{L}\d_.]+):)?(.*?)(\+\d*)?$/u);
  const method = stated ?? impliedMethod(value);
  if (!Object.hasOwn(METHODS, method))
    throw new SelectorError(`The graph has no method “${method}”. It has ${Object.keys(METHODS).join(", ")}.`);
  if (at && down) throw new SelectorError(`In “${term}”, @ already selects the children. Drop the + after it.`);
  return { at, up, method, value, down };
}

/** Where `isStrict`, a name that matches nothing is an error. */
function selectTerm(term, isStrict) {
  const { at, up, method, value, down } = parseTerm(term);
  const found = METHODS[method](value);
  if (isStrict && !found.length && Object.hasOwn(NAMING, method))
    throw new SelectorError(`“${value}” matches no node.`);
  if (at) return reach(reach(found, "readers"), "parents");
  const depth = (operator) => (operator === "+" ? Infinity : Number(operator?.replace("+", "") ?? 0));
  return new Set([...reach(found, "parents", depth(up)), ...reach(found, "readers", depth(down))]);
}

function selectUnion(text, isStrict) {
  function intersect(group) {
    const terms = group.split(",");
    if (terms.includes("")) throw new SelectorError(`“${group}” has a comma with nothing on one side.`);
    return terms
      .map((term) => selectTerm(term, isStrict))
      .reduce((kept, next) => new Set([...kept].filter((node) => next.has(node))));
  }
  const groups = text.split(/\s+/).filter(Boolean);
  return new Set(groups.flatMap((group) => [...intersect(group)]));
}

function selectNodes(select = "", exclude = "") {
  const [selected, excluded] = [select.trim() ? selectUnion(select, true) : null, selectUnion(exclude, false)];
  return graphNodes.filter((node) => (!selected || selected.has(node)) && !excluded.has(node));
}

/** A value that stands for this text alone. Spaces and commas are operators, so a wildcard stands in for them. */
const literal = (text) =>
  text
    .replace(/[*?[]/g, "[$&]")
    .replace(/\+(?=\d*$)/, "[+]")
    .replace(/[\s,]/g, "?");

/** The plainest terms that may name a node first. A name can also be a folder's, a test's or another package's. */
function termsFor(node) {
  const qualified = `${node.package}.${node.source ? node.label : node.name}`;
  const path = `path:${literal(node.path)}`;
  if (node.source) return [`source:${literal(node.label)}`, `source:${literal(qualified)}`];
  if (Object.hasOwn(NAMING, node.type)) return [node.name, qualified].map((name) => `${node.type}:${literal(name)}`);
  const fqn = literal(node.fqn.join("."));
  const name = /^[\p{L}\d_.-]+$/u.test(node.label) ? [node.label] : [];
  // With a wildcard, an fqn must match whole, and so no longer takes in a folder of its name.
  return [...name, `fqn:${fqn}`, path, `fqn:${fqn.replace(/\w$/, "[$&]")}`];
}

/** A selector for this node and what it depends on or what depends on it, at most `depth` steps away. */
function lineageSelector(node, depth = "") {
  const terms = termsFor(node);
  function isExact(term) {
    const found = selectTerm(term, false);
    return found.size === 1 && found.has(node);
  }
  const exact = terms.find(isExact);
  return (exact ? [exact] : terms.slice(-2)).map((term) => `${depth}+${term}+${depth}`).join(",");
}
