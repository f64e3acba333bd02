// The page: the verdict, the graph, each node's details, then tests and queries.

const OPEN_AT_FIRST = 12;

const report = await readData("report");
const detailed = report.nodes.filter((node) => node.diff || node.metric || node.code || node.remarks.length);
const hasCard = new Set(detailed.map((node) => node.id));
const linkTo = (id) => (hasCard.has(id) ? `#${encodeURIComponent(id)}` : null);

const OTHER_ICONS = { function: "macro", semantic_model: "column", saved_query: "analysis" };
const iconOf = (type) => (type in ICONS ? type : (OTHER_ICONS[type] ?? "metric"));
const outcomeBadge = ({ tone, text }) => text && badge(tone, text);
const toneLine = ({ tone, text }) => el(`li.tone-${tone}`, icon(TONE_ICONS[tone]), el("span", text));
const toneLines = (lines) => lines.length > 0 && el("ul.lines", lines.map(toneLine));

function summary() {
  const [first, ...rest] = report.verdicts;
  const passed = report.tests.filter((test) => test.outcome.tone === "good").length;
  const edited = report.nodes.filter((node) => node.status !== "affected").length;
  const [headline, ...details] = (first?.text ?? "No data changes").split(": ");
  return [
    el("p.muted", report.heading),
    el(`h1.tone-${first?.tone ?? "good"}`, icon(TONE_ICONS[first?.tone ?? "good"]), headline),
    details.length > 0 && el("p.lead", breakable(details.join(": "))),
    toneLines(rest),
    report.nodes.length > 0 &&
      facts([
        ["Nodes edited", formatNumber(edited), `${formatNumber(report.nodes.length - edited)} more reached`],
        ["Rows changed", formatNumber(report.totals.changed), `${plural(report.compared, "relation")} compared`],
        ["Rows added", formatNumber(report.totals.added)],
        ["Rows removed", formatNumber(report.totals.removed)],
        report.tests.length > 0 && ["Tests passed", `${formatNumber(passed)} of ${formatNumber(report.tests.length)}`],
      ]),
  ];
}

function nodeName(node) {
  const mark = el("span.tile", { style: { "--tint": STATUS_COLORS[node.status] } }, icon(iconOf(node.type)));
  return [mark, el("span", breakable(node.name))];
}

function nodeLink(node) {
  return el(hasCard.has(node.id) ? "a.name" : "span.name", { href: linkTo(node.id) }, nodeName(node));
}

function overview() {
  const rowOf = (node) =>
    el(
      "tr",
      el("td", nodeLink(node)),
      el("td", outcomeBadge(node.outcome)),
      el("td.wide.muted", node.cause),
      el("td.wide.muted.reach", node.reach || null),
    );
  const headings = ["Node", "Data", "Why", "Reach, from the SQL"];
  return section("Changes", { count: report.nodes.length }, el("div.overview", table(headings, report.nodes, rowOf)));
}

function nodeBody({ diff, metric, code, remarks }) {
  return [
    remarks.length > 0 && el("div.part", toneLines(remarks)),
    code && el("div.part", el("h3", "Code"), codeDiff(code)),
    metric && [periodsChart(metric), metric.changed.rows.length > 0 && grid(metric.changed)],
    diff?.matching && el("div.part", el("h3", "Rows"), rowsBar(diff.rows), el("p.muted.small", diff.matching)),
    diff?.examples.filter((each) => each.is_diff).map(grid),
    diff?.columns.rows.length > 0 && el("div.part", grid(diff.columns)),
    diff?.charts.map(chart),
    diff?.examples.filter((each) => !each.is_diff).map(grid),
  ];
}

/** A card is filled when it is first opened, since a review may have hundreds. */
function nodeCard(node, index) {
  const body = el("div.body");
  const fill = () => body.hasChildNodes() || setChildren(body, nodeBody(node));
  if (index < OPEN_AT_FIRST) fill();
  return el(
    "details.card.node",
    { id: node.id, open: index < OPEN_AT_FIRST, ontoggle: fill },
    el(
      "summary",
      el("h2.name", nodeName(node)),
      el("code.muted.path", node.path),
      outcomeBadge(node.outcome),
      icon("chevron"),
    ),
    body,
  );
}

function tests() {
  const rowOf = ({ name, outcome, message, rows }) =>
    el(
      "tr",
      el("td", el("code", breakable(name)), message && el("pre.message", message), rows && grid(rows)),
      el("td.number", outcomeBadge(outcome)),
    );
  const notPassing = report.tests.filter((test) => test.outcome.tone !== "good").length;
  const listed = table(["Test", el("th.number", "On the new side")], report.tests, rowOf, Math.max(5, notPassing));
  return section("Tests", { count: report.tests.length }, listed);
}

function query({ sql, outcome, grids }) {
  return el(
    "div.card.node",
    codeBlock(sql, "sql"),
    el("div.body", outcome.length > 0 && el("div.part", toneLines(outcome)), grids.map((each) => el("div.part.half.answer", grid(each)))),
  );
}

const logo = el("img", { src: document.querySelector("link[rel=icon]").href, alt: "" });
const hasFailedTests = report.tests.some((test) => test.outcome.tone === "bad");
const graph = report.nodes.length > 0 && lineage();
document.body.append(
  el("header.top", logo, el("b", report.project), el("span.muted", "Review"), themeButton()),
  el(
    "main",
    el("div.summary", summary()),
    report.metrics.length > 0 && metricsSection(report.metrics),
    graph && [graph.element, overview()],
    hasFailedTests && tests(),
    detailed.length > 0 && el("section.section", { "aria-label": "Details" }, detailed.map(nodeCard)),
    report.queries.length > 0 && section("Queries", { count: report.queries.length }, report.queries.map(query)),
    report.tests.length > 0 && !hasFailedTests && tests(),
    el(
      "footer.notes",
      report.notes.map((note) => el("p", note)),
    ),
  ),
);
for (const part of document.querySelectorAll("main > section")) part.id = part.ariaLabel.toLowerCase();
if (graph) graph.draw();
keepPlace();
