// Follows one column up to where its value comes from, and down to all that it feeds.

const placeKey = (place) => place.join("\n");
let columnIndex;

async function loadColumnLineage() {
  const byNode = await readData("lineage");
  if (!columnIndex) {
    columnIndex = { byNode, kinds: new Map(), feeds: new Map(), fed: new Map(), filtered: new Map() };
    for (const [id, { columns, filters }] of Object.entries(byNode)) {
      for (const [name, kind, feeds] of columns) {
        columnIndex.kinds.set(placeKey([id, name]), kind);
        columnIndex.feeds.set(placeKey([id, name]), feeds);
        for (const feed of feeds) pushTo(columnIndex.fed, placeKey(feed), [id, name]);
      }
      for (const place of filters) pushTo(columnIndex.filtered, placeKey(place), id);
    }
  }
  return columnIndex;
}

/** `rows` maps each node on the path to its columns on the path, and `links` joins those columns. */
function traceColumn(lineage, origin) {
  const places = new Map([[placeKey(origin), origin]]);
  const links = [];
  for (const steps of [lineage.feeds, lineage.fed]) {
    const waiting = [origin];
    for (const place of waiting) {
      for (const next of steps.get(placeKey(place)) ?? []) {
        links.push(steps === lineage.feeds ? { from: next, to: place } : { from: place, to: next });
        if (!places.has(placeKey(next))) waiting.push(next);
        places.set(placeKey(next), next);
      }
    }
  }
  const rows = new Map();
  for (const [id, name] of places.values()) pushTo(rows, id, name);
  return { rows, links };
}

const ORIGINS = { passthrough: "Passed through from ", renamed: "Renamed from ", computed: "Computed from " };

/** Sentences on how the column is made, where it decides which rows are kept, and what is not known. */
function explainColumn(lineage, node, column) {
  const key = placeKey([node.id, column]);
  const [kind, feeds = []] = [lineage.kinds.get(key), lineage.feeds.get(key)];
  const filtered = known(lineage.filtered.get(key));
  const isOpaque = ({ id, kind }) =>
    ["model", "snapshot"].includes(kind) &&
    (!lineage.byNode[id]?.complete || lineage.byNode[id].columns.some(([, how]) => how === "unknown"));
  const opaque = node.children.filter(isOpaque);
  const linksTo = (nodes) =>
    joined(nodes.map((other) => el(other.hidden ? "span" : "a", { href: nodeAddress(other) }, other.label)));

  let origin = "Where this column comes from is unknown.";
  if (ORIGINS[kind] && feeds.length) origin = [ORIGINS[kind], joined(feeds.map(columnLink)), "."];
  else if (kind === "computed") origin = "Computed without reading any one column.";
  else if (node.kind === "source" || node.kind === "seed")
    origin = `Enters the project in this ${node.kind}.`;
  return el(
    "p.explanation",
    origin,
    filtered.length > 0 && [" Filters, joins or groups the rows of ", linksTo(filtered), "."],
    opaque.length > 0 && [
      " It may also be used by ",
      linksTo(opaque),
      ", whose SQL is not fully understood.",
    ],
  );
}
