// The front page: what the project holds, how its last run went, and its own introduction.

const MAX_OVERVIEW_GRAPH = 60;

function overviewPage(name = project.project) {
  const introduction =
    Object.hasOwn(project.overviews, name) && el("div.description", prose(project.overviews[name]));
  if (name !== project.project) {
    return (
      introduction && {
        title: name,
        content: el("article.page", el("p.eyebrow", "Package"), el("h1", name), introduction),
      }
    );
  }
  const trouble = byUrgency(documented.filter(needsAttention));
  const packages = Object.keys(project.overviews).filter((other) => other !== name);
  const content = el(
    "article.page",
    el("h1", name),
    el(
      "p.subtitle",
      [project.adapter, project.generatedAt && `generated ${formatTime(project.generatedAt)}`]
        .filter(Boolean)
        .join(" · "),
    ),
    introduction,
    el("div.tiles", kindsInUse.map(kindTile)),
    healthFacts(),
    trouble.length > 0 &&
      section(
        "Needs attention",
        { count: trouble.length },
        table(["Name", "Result"], trouble, troubleRow, 8),
      ),
    graphNodes.length > 0 &&
      graphNodes.length <= MAX_OVERVIEW_GRAPH &&
      section("Lineage", { action: exploreButton() }, embeddedGraph(graphOf(graphNodes))),
    graphNodes.length > MAX_OVERVIEW_GRAPH &&
      nodesByKind.has("model") &&
      section("Most used models", { action: exploreButton() }, nodeTable(mostUsedModels())),
    packages.length > 0 &&
      section(
        "Packages",
        {},
        el(
          "div.badges",
          packages.map((other) =>
            el("a.button", { href: address(["overview", other]) }, icon("folder"), other),
          ),
        ),
      ),
  );
  return { title: "Overview", content };
}

function kindTile(kind) {
  const [type, { length }] = [TYPES[kind], nodesByKind.get(kind)];
  return el(
    "a.kind-tile.card",
    { href: address(["list", kind]) },
    el("strong", formatNumber(length)),
    el("span", typeIcon({ kind }), length === 1 ? type.one : type.many),
  );
}

function healthFacts() {
  const [models = [], tests = [], sources = []] = ["model", "test", "source"].map((kind) =>
    nodesByKind.get(kind),
  );
  const built = documented.filter(
    (node) => node.outcome && ["model", "seed", "snapshot"].includes(node.kind),
  );
  const checked = sources.filter((source) => source.outcome);
  const share = (test) => `${Math.floor((100 * models.filter(test).length) / models.length)}%`;
  const { run } = project;
  return facts([
    [
      "Last run",
      built.length ? tally(built) : badge("none", run ? "Nothing built" : "Not run"),
      run?.at && [formatTime(run.at), run.seconds ? ` · ${formatDuration(run.seconds)}` : ""],
    ],
    tests.length > 0 && [
      "Tests",
      tally(tests),
      models.length > 0 && `${share((model) => model.tests.length)} of models have tests`,
    ],
    checked.length > 0 && [
      "Source freshness",
      tally(checked),
      `${formatNumber(checked.length)} of ${plural(sources.length, "source")} checked`,
    ],
    models.length > 0 && ["Described", share((model) => model.text), "of models"],
  ]);
}

function troubleRow(node) {
  const subject = nodesById.get(node.test?.subject);
  return el(
    "tr",
    el("td.wide", nodeLink(node, subject ? `${subject.label}: ${testTitle(node)}` : node.label)),
    resultCell(node),
  );
}

const mostUsedModels = () =>
  nodesByKind
    .get("model")
    .toSorted((a, b) => b.children.length - a.children.length)
    .slice(0, 8);
