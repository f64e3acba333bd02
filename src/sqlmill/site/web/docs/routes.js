// Addresses. All state worth sharing is in the fragment, so links work from a file and on any host.
// A node's address has dbt's form, `#!/model/model.shop.orders`, which descriptions often link to.

function address(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#!/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}

const nodeAddress = (node, query) => (node.hidden ? null : address([node.type, node.id], query));
const lineageAddress = (query) => address(["lineage"], query);

function currentRoute() {
  const [, path = "", search = ""] = location.hash.match(/^#!?\/([^?#]*)\??([^#]*)/) ?? [];
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    return { path: path.split("/").map(decodeURIComponent), query };
  } catch {
    return { path: ["missing", path], query }; // a link cut off in the middle of an escape
  }
}

/** Records a change within the page in its address, without a new step in the history. */
function remember(changes) {
  const { path, query } = currentRoute();
  history.replaceState(history.state, "", address(path, { ...query, ...changes }));
}
