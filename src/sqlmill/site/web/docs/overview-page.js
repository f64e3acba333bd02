// The front page: what the project holds, how it is doing, and its own introduction.

const MAX_OVERVIEW_GRAPH = 60;

async function overviewPage(name = project.project) {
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
  const trouble = byUrgency(project.nodes.filter(needsAttention));
  const older = documented.filter((node) => statusOf(node).tone === "older");
  const coverage = (await readData("coverage")).total;
  const packages = Object.keys(project.overviews).filter((other) => other !== name);
  const content = el(
    "article.page",
    el("h1", name),
    el(
      "p.subtitle",
      dotted(
        project.adapter,
        `target ${project.target}`,
        project.generatedAt && `generated ${formatTime(project.generatedAt)}`,
      ),
    ),
    verdict(trouble, older),
    el("div.health", healthFacts()),
    trouble.length > 0 &&
      section("Needs attention", { count: trouble.length }, table([], trouble, troubleRow, 6)),
    introduction,
    el("div.tiles", kindsInUse.map(kindTile)),
    el(
      "div.side-by-side",
      project.runs.length > 1 && section("Runs", { action: pageButton("runs", "All runs") }, runsChart()),
      coverage[0][1] > 0 &&
        section("Coverage", { action: pageButton("coverage", "What is missing") }, coverageFacts(coverage)),
    ),
    older.length > 0 &&
      section("Older results", { count: older.length }, table([], older, troubleRow, 6)),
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

const pageButton = (page, label) => el("a.button", { href: address([page]) }, label);

/** The worst that is true of the project, by every node's latest result. */
function headline(trouble, older) {
  const run = project.runs.at(-1);
  const counts = groupBy(trouble, (node) => statusOf(node).tone);
  const [failures, warnings] = ["bad", "warn"].map((tone) => counts.get(tone)?.length ?? 0);
  const skipped = project.nodes.filter((node) => node.outcome?.status === "skipped").length;
  const found = [
    ["bad", run?.stopped && `The last ${run.command} stopped early`],
    ["bad", failures && plural(failures, "failure")],
    ["warn", warnings && plural(warnings, "warning")],
    ["warn", skipped && `${formatNumber(skipped)} skipped`],
    ["older", older.length && plural(older.length, "older result")],
  ].filter(([, text]) => text);
  if (found.length) return [found[0][0], joined(found.map(([, text]) => el("span.phrase", text)))];
  return project.nodes.some((node) => node.outcome) ? ["good", "Nothing has failed"] : ["none", "Not run"];
}

function verdict(trouble, older) {
  const [tone, text] = headline(trouble, older);
  const run = project.runs.at(-1);
  const note = run
    ? dotted(["Last run: ", el("code", runTitle(run))], formatTime(run.at), runDuration(run))
    : "No run on this target has been recorded.";
  return el(
    `div.verdict.card.tone-${tone}`,
    el("span.verdict-icon", icon(TONE_ICONS[tone])),
    el("div", el("strong", text), el("p.muted", note)),
    run && pageButton("runs", "Timeline"),
  );
}

/** Hidden nodes count too. */
function healthFacts() {
  const ofKinds = (...kinds) => project.nodes.filter((node) => kinds.includes(node.kind));
  const built = ofKinds("model", "seed", "snapshot").filter((node) => node.materialized !== "ephemeral");
  const [tests, sources, hooks] = ["test", "source", "operation"].map((kind) => ofKinds(kind));
  const checked = sources.filter((source) => source.outcome);
  return facts([
    built.length > 0 && ["Models, seeds and snapshots", tally(built)],
    tests.length > 0 && ["Tests", tally(tests)],
    checked.length > 0 && [
      "Source freshness",
      tally(checked),
      checked.length < sources.length && `${formatNumber(checked.length)} of ${plural(sources.length, "source")} checked`,
    ],
    hooks.some(needsAttention) && ["Hooks", tally(hooks)],
  ]);
}

const troubleRow = (node) => el("tr", el("td.name", fullLink(node)), resultCell(node));

const mostUsedModels = () =>
  nodesByKind
    .get("model")
    .toSorted((a, b) => b.children.length - a.children.length)
    .slice(0, 8);
