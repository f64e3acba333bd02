// The recorded runs: one of them in detail, and what they show together.

const runTitle = (run) => [run.command, ...run.flags.map((flag) => `--${flag.replace("_", "-")}`)].join(" ");
const runAddress = (run) => (run.hasTimeline ? address(["runs"], { run: run.id }) : null);

/** [{tone, word, count}], the worst first. */
function resultsOfRun(run) {
  const results = Object.entries(run.statuses)
    .filter(([status]) => status !== "no-op")
    .map(([status, count]) => ({ ...resultOf(status), count }));
  if (run.stopped) results.push({ tone: "bad", word: "Stopped early" });
  return results.sort((a, b) => TONES_BY_URGENCY.indexOf(a.tone) - TONES_BY_URGENCY.indexOf(b.tone));
}

const runTone = (run) => resultsOfRun(run)[0]?.tone ?? "good";
const runBadges = (run) => el("span.badges", resultsOfRun(run).map(countBadge));
const runDuration = (run) => (run.stopped ? null : formatDuration(run.seconds));

function runsChart(current) {
  const bars = project.runs
    .filter((run) => run.hasTimeline)
    .map((run) => ({
      value: run.stopped ? null : run.seconds,
      at: run.at,
      tone: runTone(run),
      note: [runTitle(run), ...resultsOfRun(run).slice(0, 1).map(countText)].join(" · "),
      href: runAddress(run),
      current: run === current,
    }));
  return runChart({ title: "Duration of each run", bars, axis: timeAxis, format: formatDuration });
}

async function runsPage(query) {
  const page = (...content) => ({ title: "Runs", content: el("article.page", el("h1", "Runs"), content) });
  if (!project.runs.length)
    return page(el("p.subtitle", `No run on the target ${project.target} has been recorded.`));
  const asked = project.runs.find((run) => run.id === query.run && run.hasTimeline);
  const run = asked ?? project.runs.at(-1);
  return page(
    el(
      "p.subtitle",
      `${plural(project.runs.length, "run")} on the target ${project.target}.`,
      query.run && !asked && " The run in this link is no longer among the last, so the newest is shown.",
    ),
    project.runs.length > 1 && el("div.charts", runsChart(run)),
    runSections(run, await loadRun(run)),
    el("div.side-by-side", slowestSection(), el("div", slowerSection(), flappingSection())),
    section(
      "All runs",
      { count: project.runs.length },
      table(["Finished", "Command", "Results", el("th.number", "Time")], project.runs.toReversed(), runRow, 10),
    ),
  );
}

function runSections(run, { steps, path }) {
  const timed = steps.filter((step) => step.start != null && step.status !== "skipped");
  const failed = steps.filter((step) => step.node && resultOf(step.status).tone === "bad");
  const sum = (some) => some.reduce((total, step) => total + step.seconds, 0);
  const clock = clockOf(run, timed);
  const failedRow = ({ node, status }) =>
    el("tr", el("td.grows", fullLink(node)), el("td.number", badge("bad", resultOf(status, node).word)));
  return [
    section(
      run === project.runs.at(-1) ? "Last run" : "Earlier run",
      { action: runBadges(run) },
      facts([
        ["Command", el("code", runTitle(run)), formatTime(run.at)],
        !run.stopped && ["Duration", runDuration(run), `${formatDuration(sum(steps))} of work in all`],
        path.length > 0 && ["Critical path", formatDuration(sum(path)), plural(path.length, "node")],
      ]),
      timed.length > 0 && timeline(clock, timed, path),
    ),
    failed.length > 0 && section("Failed in this run", { count: failed.length }, table([], failed, failedRow, 8)),
    path.length > 0 &&
      section(
        "Critical path",
        {},
        criticalPathTable(clock, path),
        el("p.footnote", "Each of these waits for the one before, so more threads cannot shorten this chain."),
      ),
  ];
}

function runRow(run) {
  return el(
    "tr",
    el("td.when", el(run.hasTimeline ? "a" : "span", { href: runAddress(run) }, formatTime(run.at))),
    el("td.mono", runTitle(run)),
    el("td.wide", runBadges(run)),
    el("td.number.muted.time", runDuration(run)),
  );
}

/** A section with a row for each [id, ...figures], or nothing if there are none. */
function nodeList(title, entries, cellsOf) {
  const row = ([id, ...figures]) => el("tr", el("td.grows", fullLink(nodesById.get(id))), cellsOf(...figures));
  return entries.length > 0 && section(title, {}, table([], entries, row));
}

const slowestSection = () =>
  nodeList("Slowest, by their usual time", project.slowest, (seconds) => [
    el("td.bar-cell", meter([seconds, project.slowest[0][1]])),
    el("td.number.time", formatDuration(seconds)),
  ]);

const slowerSection = () =>
  nodeList("Grew slower", project.slower, (before, now) =>
    el("td.number.time", el("span.muted", formatDuration(before), " → "), formatDuration(now)),
  );

function flappingSection() {
  function mark(status) {
    const { tone, word } = resultOf(status);
    return el(`span.tone-${tone}`, { role: "img", "aria-label": word, title: word }, icon(TONE_ICONS[tone]));
  }
  return nodeList("Tests that flap", project.flapping, (statuses) =>
    el("td.wide.marks-cell", el("span.marks", statuses.map(mark))),
  );
}
