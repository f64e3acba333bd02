// How much of the project has tests and descriptions, and where they are missing.

// In the order of each list of shares in coverage.py.
const SHARES = ["Nodes tested", "Nodes described", "Columns tested", "Columns described"];
const GAPS = {
  tests: ["No tests", ([tested]) => !tested[0]],
  description: ["No description", ([, described]) => !described[0]],
  columns: ["Columns not described", ([, , , [covered, total]]) => covered < total],
};

const shareText = ([covered, total]) => `${formatNumber(covered)} of ${formatNumber(total)}`;

function coverageFacts(shares) {
  const fact = (share, i) => [SHARES[i], [formatShare(share), meter(share)], shareText(share)];
  return el("div.coverage", facts(shares.map(fact)));
}

function shareCell(share, i) {
  return el(
    "td.share",
    { "data-label": SHARES[i], title: shareText(share) },
    el("div", meter(share), el("span.number", formatShare(share))),
  );
}

async function coveragePage(query) {
  const { total, folders, nodes } = await readData("coverage");
  const folderRow = ([folder, shares]) =>
    el(
      "tr",
      el("td.wide", breakable(folder || "."), el("span.count", formatNumber(shares[0][1]))),
      shares.map(shareCell),
    );
  const content = el(
    "article.page",
    el("h1", "Coverage"),
    el(
      "p.subtitle",
      "Tests and descriptions of this project’s models, seeds, snapshots and sources. Inherited descriptions do not count.",
    ),
    coverageFacts(total),
    folders.length > 1 && section("By folder", {}, table(["Folder", ...SHARES], folders, folderRow, 12)),
    gapsSection(nodes, query.lacking),
  );
  return { title: "Coverage", content };
}

/** What most depends on comes first, since a test or a description does the most good there. */
function gapsSection(sharesById, chosen) {
  const nodes = known(Object.keys(sharesById)).sort(
    (a, b) => b.children.length - a.children.length || naturalOrder(a.label, b.label),
  );
  const lacking = (gap) => nodes.filter((node) => GAPS[gap][1](sharesById[node.id]));
  const body = el("div");
  const row = (node) =>
    el(
      "tr",
      el("td.wide", nodeLink(node)),
      el("td.number.uses", formatNumber(node.children.length)),
      sharesById[node.id].map(shareCell).slice(2),
    );
  function show(gap) {
    for (const [name, tab] of tabs) tab.setAttribute("aria-pressed", name === gap);
    const headings = ["Name", el("th.number", "Used by"), ...SHARES.slice(2)];
    const found = lacking(gap);
    setChildren(body, found.length ? table(headings, found, row, 15) : el("p.card.empty", "Nothing is missing."));
  }
  const tabs = Object.entries(GAPS).map(([gap, [label]]) => {
    function onclick() {
      show(gap);
      remember({ lacking: gap });
    }
    const count = el("span.count", formatNumber(lacking(gap).length));
    return [gap, el("button.tab", { type: "button", onclick }, label, count)];
  });
  show(Object.hasOwn(GAPS, chosen) ? chosen : "tests");
  return section("What is missing", {}, el("div.tabs", tabs.map(([, tab]) => tab)), body);
}
