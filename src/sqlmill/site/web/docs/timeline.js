// One run along the clock: what each thread did, and the chain of nodes that set the run's length.

const LANES_HEIGHT = 320; // pixels, which many threads share
const LANE_HEIGHT = { least: 6, most: 26 };
const TIMELINE_KEY = {
  critical: "Critical path",
  built: "Built",
  tested: "Tested",
  warn: "Warned",
  bad: "Failed",
};

/** {steps, path}. A step is {node, status, start, seconds, thread}; one of a node since removed has no `node`. */
async function loadRun(run) {
  const { bars, path } = await readData(`run-${project.runs.indexOf(run)}`);
  const steps = bars.map(([place, status, start, seconds, thread]) => {
    return { node: project.nodes[place], status, start, seconds: seconds ?? 0, thread };
  });
  const byId = new Map(steps.map((step) => [step.node?.id, step]));
  return { steps, path: path.map((id) => byId.get(id)).filter(Boolean) };
}

/** Gives a step's `left` and `width`, as shares of the run. */
function clockOf(run, steps) {
  const end = steps.reduce((most, step) => Math.max(most, step.start + step.seconds), run.seconds) || 1;
  function place(step) {
    return { left: percentOf(Math.max(0, step.start), end), width: percentOf(step.seconds, end) };
  }
  const ticks = timeAxis(end, 6).ticks.filter(([value]) => value <= 0.96 * end);
  return { place, ticks: ticks.map(([value, label]) => [percentOf(value, end), label]) };
}

function stepClass(step, isCritical) {
  const { tone } = resultOf(step.status, step.node);
  if (tone === "bad" || tone === "warn") return tone;
  return isCritical ? "critical" : step.node?.test ? "tested" : "built";
}

function timeline(clock, steps, path) {
  const lanes = groupBy(steps, (step) => step.thread ?? "");
  const height = Math.max(LANE_HEIGHT.least, Math.min(LANE_HEIGHT.most, LANES_HEIGHT / lanes.size));
  const [critical, stepOfBar, classes] = [new Set(path), new Map(), new Set()];
  const hint = el("span.muted", "Each row is a thread. Point at a bar to see its node.");
  const readout = el("p.readout", hint);

  function bar(step) {
    const kind = stepClass(step, critical.has(step));
    const href = step.node && nodeAddress(step.node);
    const element = el(`${href ? "a" : "span"}.step.${kind}`, { href, tabindex: -1, style: clock.place(step) });
    stepOfBar.set(element, step);
    classes.add(kind);
    return element;
  }

  function tell({ target }) {
    const step = stepOfBar.get(target);
    if (!step) return;
    const { tone, word } = resultOf(step.status, step.node);
    const name = step.node ? fullLink(step.node) : el("span", "A node since removed");
    setChildren(readout, name, badge(tone, word), el("span", formatDuration(step.seconds)));
  }

  const lane = (own) =>
    el("div.lane", { style: { height: `${height}px` }, "data-dense": own.length > innerWidth / 5 }, own.map(bar));
  const rows = [...lanes.keys()].sort(naturalOrder).map((thread) => lane(lanes.get(thread)));
  const key = Object.entries(TIMELINE_KEY).filter(([kind]) => classes.has(kind));
  return el(
    "figure.timeline.card",
    el(
      "div.lanes",
      { "aria-hidden": "true", onpointerover: tell, onpointerleave: () => setChildren(readout, hint) },
      clock.ticks.map(([left, label]) => el("span.tick", { style: { left } }, label)),
      rows,
    ),
    el(
      "figcaption",
      readout,
      el(
        "ul.step-key",
        key.map(([kind, label]) => el("li", el(`span.step.${kind}`), label)),
      ),
    ),
  );
}

function criticalPathTable(clock, path) {
  const row = (step) =>
    el(
      "tr",
      el("td.grows", fullLink(step.node)),
      el("td.number.time", formatDuration(step.seconds)),
      el(
        "td.wide.track",
        step.start != null && el("div.lane", el(`span.step.${stepClass(step, true)}`, { style: clock.place(step) })),
      ),
    );
  return table(["Node", el("th.number", "Time"), "When it ran"], path, row, 20);
}
