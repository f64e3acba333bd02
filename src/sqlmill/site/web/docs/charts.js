// Bars over time, and shares of a whole.

const TIME_UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
  ["ms", 0.001],
];
const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const formatDay = (iso) => new Date(iso).toLocaleDateString(undefined, { month: "short", day: "numeric" });
const formatClock = (iso) => new Date(iso).toLocaleTimeString(undefined, { timeStyle: "short" });
const percentOf = (part, whole) => `${(100 * part) / whole}%`;

/** The smallest of 1, 2, 5, 10, 20… that covers `most` in so many steps. */
function roundStep(most, steps) {
  const least = Math.max(1, most / steps);
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((times) => times * power).find((step) => step >= least);
}

/** An axis is {top, ticks: [[value, label]]}, from zero to a round number that is at least `most`. */
function axisOf(most, steps, size, labelOf) {
  const step = roundStep(most / size, steps);
  const count = Math.max(1, Math.ceil(most / size / step));
  const ticks = Array.from({ length: count + 1 }, (_, i) => [i * step * size, i ? labelOf(i * step) : "0"]);
  return { top: count * step * size, ticks };
}

const countAxis = (most, steps) => axisOf(most, steps, 1, compactFormat.format);

function timeAxis(most, steps) {
  const [unit, size] = TIME_UNITS.find(([, length]) => most >= 3 * length) ?? TIME_UNITS.at(-1);
  const inSeconds = unit === "ms" && most >= 0.8;
  return axisOf(most, steps, size, (count) => (inSeconds ? `${count / 1000} s` : `${count} ${unit}`));
}

/**
 * One bar for each run, oldest first: {value, at, tone, note, href, faint, current}. A value may be missing.
 * The caption tells of the bar that is pointed at, or else of the current or last one. `usual` is drawn as a line.
 */
function runChart({ title, bars, axis, format, usual }) {
  const { top, ticks } = axis(Math.max(usual ?? 0, ...bars.map((bar) => bar.value ?? 0)), 4);
  const readout = el("p.readout");
  const valueOf = (bar) => (bar.value == null ? "–" : format(bar.value));
  const noteOf = (bar) => [formatTime(bar.at), bar.note].filter(Boolean).join(" · ");
  const tell = (bar) => setChildren(readout, el("strong", valueOf(bar)), el("span", noteOf(bar)));
  const rest = () => tell(bars.find((bar) => bar.current) ?? bars.at(-1));
  const column = (bar) =>
    el(
      `${bar.href ? "a" : "span"}.slot.tone-${bar.tone}`,
      {
        href: bar.href,
        role: bar.href ? null : "img",
        "aria-label": `${valueOf(bar)}, ${noteOf(bar)}`,
        "aria-current": bar.current && "true",
        "data-faint": bar.faint,
        onpointerenter: () => tell(bar),
        onfocus: () => tell(bar),
      },
      el("span.bar", { style: { height: percentOf(Math.max(0, bar.value ?? 0), top) } }),
    );
  const [first, last] = [bars[0].at, bars.at(-1).at];
  const formatEnd = formatDay(first) === formatDay(last) ? formatClock : formatDay;
  const line = (spec, value, ...label) => el(spec, { style: { bottom: percentOf(value, top) } }, label);
  rest();
  return el(
    "figure.run-chart.card",
    { style: { "--bars": bars.length } },
    el(
      "figcaption",
      el("h3", title, usual != null && el("span.usual-key", `usually ${format(usual)}`)),
      readout,
    ),
    el(
      "div.plot",
      { onpointerleave: rest, onfocusout: rest },
      ticks.map(([value, label]) => line("span.gridline", value, el("span", label))),
      el("div.slots", bars.map(column)),
      usual != null && line("span.usual", usual),
    ),
    el("p.ends", el("span", formatEnd(first)), bars.length > 1 && el("span", formatEnd(last))),
  );
}

/** Only a whole reads 100%. */
const formatShare = ([covered, total]) => (total ? `${Math.floor((100 * covered) / total)}%` : "–");

function meter([covered, total]) {
  const width = percentOf(covered, total || 1);
  return el("span.meter", { "aria-hidden": "true" }, el("span", { style: { width } }));
}
