// How nodes, results and descriptions look wherever they turn up.

function typeIcon(node) {
  const type = TYPES[node.kind];
  return el("span.type-icon", { style: { color: node.color ?? type.color } }, icon(type.icon));
}

function nodeLink(node, label = node.label) {
  const content = [typeIcon(node), el("span", breakable(label))];
  return node.hidden
    ? el("span.node-link.muted", { title: "Hidden from the docs" }, content)
    : el("a.node-link", { href: nodeAddress(node) }, content);
}

function columnLink([id, column]) {
  const node = nodesById.get(id);
  return el(
    node.hidden ? "span.mono" : "a.mono",
    { href: nodeAddress(node, { column }) },
    breakable(`${node.label}.${column}`),
  );
}

const joined = (items, separator = ", ") => items.flatMap((item, i) => (i ? [separator, item] : [item]));
/** Phrases in one line, which wraps only between them. */
const dotted = (...phrases) => joined(phrases.filter(Boolean).map((phrase) => el("span.phrase", phrase)), " · ");
const summaryOf = (node) => node.text?.split("\n", 1)[0] ?? "";
const rowCount = (node) =>
  node.rows == null ? null : `${node.approximate ? "≈ " : ""}${formatNumber(node.rows)}`;

function statusBadge(node) {
  const { tone, word } = statusOf(node);
  return badge(tone, word, { title: olderNote(node) });
}

function olderNote({ outcome, test }) {
  if (!outcome?.older) return null;
  const { reason, cause } = outcome.older;
  const other = nodesById.get(cause)?.label;
  if (reason === "expired") return "Checked longer ago than its limit";
  if (reason === "rebuilt") return `${other ?? "What it reads"} was rebuilt since`;
  if (other) return `${other} was edited, and not built since`;
  return test ? "It, or what it tests, was edited since" : "Its code was edited since";
}

function countText({ word, count }) {
  if (count == null) return word;
  return word === "Error" ? plural(count, "error") : `${formatNumber(count)} ${word.toLowerCase()}`;
}

const countBadge = (result) => badge(result.tone, countText(result));

/** One badge for each result among the nodes, the worst first: "1 failed", "2 older", "12 passed". */
function tally(nodes) {
  function wordOf(node) {
    const { tone, word } = statusOf(node);
    return tone === "older" ? "Older" : node.outcome ? resultOf(node.outcome.status, node).word : word;
  }
  const groups = [...groupBy(byUrgency(nodes), wordOf)];
  return el(
    "span.badges",
    groups.map(([word, group]) => countBadge({ tone: statusOf(group[0]).tone, word, count: group.length })),
  );
}

const testKind = ({ test }) => (test.column ? `${test.kind} on ${test.column}` : test.kind);

/** A generated name is hard to read, so a test that has one goes by what it checks. */
const testTitle = (test) => (test.test.named ? test.label : testKind(test));

/** A link that says enough away from the page of what a test checks. */
function fullLink(node) {
  const subject = nodesById.get(node.test?.subject);
  return [
    nodeLink(node, subject ? `${subject.label}: ${testTitle(node)}` : node.label),
    node.hidden && !node.test && el("span.chip.aside", node.kind === "operation" ? "hook" : "hidden"),
  ];
}

function outcomeNote({ outcome, type }) {
  if (outcome?.age != null) return `Newest row was ${formatAge(outcome.age)} old`;
  return type === "test" && outcome?.failures ? plural(outcome.failures, "failing row") : null;
}

const durationOf = ({ outcome }) => (outcome?.seconds ? formatDuration(outcome.seconds) : null);

function resultCell(node) {
  const note = [outcomeNote(node), olderNote(node)].filter(Boolean).join(" · ") || null;
  return el("td.outcome", el("span.badges", statusBadge(node), note && el("span.muted.small", note)));
}

function testTable(tests, { withSubject }) {
  return table(
    ["Test", withSubject && "Checks", "Result", el("th.number", "Time")],
    byUrgency(tests),
    (test) =>
      el(
        "tr",
        el(
          "td.wide",
          nodeLink(test, testTitle(test)),
          test.test.named && !test.hidden && el("span.chip.aside", testKind(test)),
        ),
        withSubject &&
          el(
            "td.wide.subject",
            el(
              "span.links",
              subjectsOf(test).map((subject) => nodeLink(subject)),
            ),
          ),
        resultCell(test),
        el("td.number.muted.time", durationOf(test)),
      ),
  );
}

function prose(html) {
  const content = parseMarkdownHtml(html);
  for (const image of content.querySelectorAll("img")) {
    const source = image.getAttribute("src");
    // A path from the root means the site's root, wherever the site is hosted.
    image.setAttribute("src", embeddedImages.get(source) ?? source.replace(/^\/(?!\/)/, ""));
  }
  for (const code of content.querySelectorAll("code.language-sql, code.language-python")) {
    setChildren(
      code,
      joined(highlightLines(code.textContent, code.className.replace("language-", "")), "\n"),
    );
  }
  for (const link of content.querySelectorAll("a")) {
    const target = link.getAttribute("href");
    if (/^https?:/i.test(target)) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    else if (/^#[^!/]/.test(target)) link.addEventListener("click", scrollToHeading);
  }
  return el("div.prose", content);
}

/** The fragment is the site's address, so a link to a heading scrolls without changing it. */
function scrollToHeading(event) {
  event.preventDefault();
  const letters = (text) => text.toLowerCase().replace(/[^\p{L}\d]/gu, "");
  const wanted = letters(decodeURIComponent(event.currentTarget.hash));
  [...document.querySelectorAll("main :is(h1, h2, h3, h4)")]
    .find((heading) => letters(heading.textContent) === wanted)
    ?.scrollIntoView();
}

/** What lineageGraph draws for these nodes; with a `trace`, that column's path is lit and the rest fades. */
function graphOf(nodes, trace) {
  const kinds = new Set([...nodes].map((node) => node.kind));
  const tones = new Set([...nodes].map(troubleTone));
  return {
    nodes: [...nodes].map((node) => {
      const type = TYPES[node.kind];
      return {
        id: node.id,
        label: node.label,
        note: node.hidden ? "hidden" : (node.materialized ?? type.one.toLowerCase()),
        icon: type.icon,
        color: node.color ?? type.color,
        tone: troubleTone(node),
        href: nodeAddress(node, { column: trace?.rows.get(node.id)?.[0] }),
        dashed: node.hidden || node.materialized === "ephemeral",
        faded: trace && !trace.rows.has(node.id),
        rows: trace?.rows.get(node.id),
      };
    }),
    edges: [...nodes].flatMap((node) =>
      node.parents.map((parent) => ({ from: parent.id, to: node.id, faded: Boolean(trace) })),
    ),
    links: trace?.links,
    legend: [
      ...Object.keys(TYPES)
        .filter((kind) => kinds.has(kind))
        .map((kind) => ({ label: TYPES[kind].one, color: TYPES[kind].color })),
      ...[
        { label: "Warning", tone: "warn" },
        { label: "Failure", tone: "bad" },
      ].filter(({ tone }) => tones.has(tone)),
    ],
  };
}

function troubleTone(node) {
  const [worst] = byUrgency([node, ...node.tests].filter(needsAttention));
  return worst && statusOf(worst).tone;
}

function embeddedGraph(content) {
  const graph = lineageGraph();
  graph.draw(content);
  return graph.element;
}

const exploreButton = (query) => el("a.button", { href: lineageAddress(query) }, icon("graph"), "Explore");
