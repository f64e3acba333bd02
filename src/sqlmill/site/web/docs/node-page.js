// The page of one model, source, seed, snapshot, test, macro, exposure or metric. Empty sections are left out.

const MAX_NEIGHBOURS = 14;
const MIN_SECTIONS_FOR_CONTENTS = 5;

async function nodePage(node, query) {
  const [details, lineage] = await Promise.all([
    detailsOf(node),
    node.columns.length > 0 && loadColumnLineage(),
  ]);
  const isMetric = node.kind === "metric"; // its one column is its value
  const content = el(
    "article.page",
    nodeHeader(node, details),
    (details.description || details.sourceDescription) &&
      el("div.description", prose(details.description ?? details.sourceDescription)),
    facts(nodeFacts(node, details)),
    node.outcome?.older && olderNotice(node),
    details.definition && definitionSection(details.definition),
    details.command && commandSection(details.command),
    isMetric
      ? [metricLineage(node, lineage), groupBySection(details)]
      : !node.test && node.parents.length + node.children.length > 0 && neighbourhood(node),
    !isMetric && details.columns && columnsSection(node, details.columns, lineage, query.column),
    details.arguments &&
      section(
        "Arguments",
        { count: details.arguments.length },
        table(["Name", "Type", "Description"], details.arguments, argumentRow),
      ),
    node.tests.length > 0 &&
      section("Tests", { count: node.tests.length }, testTable(node.tests, { withSubject: false })),
    details.trend && trendSection(node, details.trend),
    (details.code || details.compiled) && codeSection(node, details, query.code),
    el(
      "div.relatives",
      relatives("Depends on", [...node.parents, ...node.macros]),
      relatives("Used by", [...node.children, ...node.callers]),
    ),
    settingsSection(node, details),
  );
  addContents([...content.querySelectorAll(".section")]);
  return { title: node.label, content };
}

/** A bar that leads to each section, since a hundred columns put the code a long way down. */
function addContents(sections) {
  if (sections.length < MIN_SECTIONS_FOR_CONTENTS) return;
  function jumpTo(target) {
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  }
  const button = (target) =>
    el("button.tab", { type: "button", onclick: () => jumpTo(target) }, target.getAttribute("aria-label"));
  sections[0].before(el("nav.contents", { "aria-label": "On this page" }, sections.map(button)));
}

function nodeHeader(node, { relation, url }) {
  const chip = (tag) =>
    el(
      "a.chip",
      {
        href: node.test
          ? address(["list", "test"], { filter: tag })
          : lineageAddress({ select: `tag:${literal(tag)}` }),
      },
      `#${tag}`,
    );
  return el(
    "header",
    el(
      "p.eyebrow",
      typeIcon(node),
      el("a", { href: address(["list", node.kind]) }, TYPES[node.kind].many),
      icon("chevron"),
      el("span", breakable(node.path)),
    ),
    el(
      "div.title",
      el("h1", breakable(node.test ? testTitle(node) : node.label)),
      node.tags.map(chip),
      /^https?:\/\//i.test(url ?? "") &&
        el(
          "a.button",
          { href: url, target: "_blank", rel: "noopener noreferrer" },
          `Open ${node.variety ?? ""}`,
          icon("open"),
        ),
    ),
    relation &&
      el(
        "p.subtitle.relation",
        el("code", relation),
        copyButton("Copy the relation's name", () => relation),
      ),
  );
}

function nodeFacts(node, details) {
  const { kind, outcome } = node;
  const isEphemeral = node.materialized === "ephemeral";
  const isStored = ["model", "seed", "snapshot", "source"].includes(kind) && !isEphemeral;
  const when = outcome?.at && formatTime(outcome.at);
  const capitalised = (text) => text[0].toUpperCase() + text.slice(1).replaceAll("_", " ");
  const { owner, freshness, settings } = details;
  return [
    node.materialized && [
      "Materialized as",
      capitalised(node.materialized),
      isEphemeral && "Inlined where it is used",
    ],
    node.variety && [
      "Type",
      capitalised(node.variety),
      settings?.maturity && `${capitalised(settings.maturity)} maturity`,
    ],
    owner && [
      "Owner",
      owner.name ?? settingText(owner.email),
      owner.name && owner.email && settingText(owner.email),
    ],
    node.test &&
      node.parents.length > 0 && [
        "Checks",
        el(
          "span.links",
          subjectsOf(node).map((subject) => nodeLink(subject)),
        ),
        node.test.column,
      ],
    node.test && [
      "Kind",
      node.test.generic ? el("code", node.test.kind) : capitalised(node.test.kind),
      details.severity && `Severity: ${details.severity}`,
    ],
    isStored && node.rows != null && ["Rows", rowCount(node), node.approximate && "The database's estimate"],
    isStored && !details.built && ["Relation", el("span.muted", "Not in the catalog")],
    kind === "metric" && ["Name", el("code", breakable(node.name))],
    kind !== "metric" && node.columns.length > 0 && [
      "Columns",
      formatNumber(node.columns.length),
      `${formatNumber(node.columns.filter(([, text]) => text).length)} described`,
    ],
    kind === "source" &&
      (outcome || freshness) && [
        "Freshness",
        statusBadge(node),
        [outcomeNote(node), when && el("div", "Checked ", when)],
      ],
    kind !== "source" &&
      (isStored || node.test) && [
        "Last run",
        el("span.badges", statusBadge(node), el("span.muted.small", outcomeNote(node) ?? durationOf(node))),
        when,
      ],
    node.tests.length > 0 && ["Tests", tally(node.tests)],
  ];
}

function olderNotice(node) {
  return el("p.older-notice", icon("snapshot"), `This result is older. ${olderNote(node)}.`);
}

/** Two steps each way where that stays readable, and otherwise one. */
function neighbourhood(node) {
  const within = (depth) =>
    new Set([...reach([node], "parents", depth), ...reach([node], "children", depth)]);
  const near = within(2).size <= MAX_NEIGHBOURS ? within(2) : within(1);
  const action = exploreButton({ select: lineageSelector(node), node: node.id });
  return section("Lineage", { action }, embeddedGraph({ ...graphOf(near), focus: node.id }));
}

function argumentRow({ name, type, description }) {
  return el(
    "tr",
    el("td.mono", name),
    el("td.mono.muted", type),
    el("td.wide", description ? prose(description) : null),
  );
}

function codeSection(node, { code, compiled, language, masked }, chosen) {
  // A generic test's source is one generated call, so its compiled SQL is what there is to read.
  const versions = Object.entries(
    node.test?.generic ? { compiled, source: code } : { source: code, compiled },
  ).filter(([, text]) => text);
  const body = el("div");
  let shown;
  function show(version) {
    const [name, text] = (shown = version);
    tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", versions[i] === version));
    setChildren(
      body,
      name === "compiled" &&
        masked &&
        el(
          "p.code-note",
          "“…” stands for a hidden model’s SQL, or for what may have come from a row, a var or the environment.",
        ),
      codeBlock(text, language),
    );
  }
  const tabs = versions.map((version) => {
    function onclick() {
      show(version);
      remember({ code: version[0] });
    }
    return el("button.tab", { type: "button", onclick }, version[0] === "source" ? "Source" : "Compiled");
  });
  show(versions.find(([name]) => name === chosen) ?? versions[0]);
  return section(
    "Code",
    {},
    el(
      "div.card.code-card",
      el(
        "header",
        tabs,
        copyButton("Copy the code", () => shown[1]),
      ),
      body,
    ),
  );
}

function relatives(title, nodes) {
  const row = (node) =>
    el(
      "tr",
      el("td", nodeLink(node)),
      el("td.number.muted.small", node.materialized ?? TYPES[node.kind].one.toLowerCase()),
    );
  return nodes.length > 0 && section(title, { count: nodes.length }, table([], nodes, row, 12));
}

function settingText(value) {
  if (Array.isArray(value)) return value.map(settingText).join(", ");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function settingsSection(node, { settings, freshness, testArguments, meta, description, sourceDescription }) {
  const entries = [
    ...Object.entries({ ...testArguments }),
    ...Object.entries({
      ...settings,
      ...freshness,
      group: node.group,
      access: node.access,
      package: node.package,
      unique_id: node.id,
    }),
    ...Object.entries({ ...meta }).map(([key, value]) => [`meta.${key}`, value]),
  ].filter(([, value]) => value != null);
  const rows = entries.map(([key, value]) => el("div", el("dt", key), el("dd.mono", settingText(value))));
  if (description && sourceDescription)
    rows.unshift(el("div", el("dt", `About ${node.source}`), el("dd", prose(sourceDescription))));
  return section("Details", {}, el("dl.settings.card", rows));
}
