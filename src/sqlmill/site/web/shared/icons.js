// Line icons on a 16 by 16 grid.

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const ICONS = {
  model: "M8 1.8l5.5 3v6.4L8 14.2l-5.5-3V4.8zM2.5 4.8L8 7.8l5.5-3M8 7.8v6.4",
  source: "M2.8 4c0-2.7 10.4-2.7 10.4 0S2.8 6.7 2.8 4v8c0 2.7 10.4 2.7 10.4 0V4M2.8 8c0 2.7 10.4 2.7 10.4 0",
  seed: "M8 14V8.5C8 4.5 10 3 13.8 3c0 3.8-1.8 5.5-5.8 5.5M8 10.5C8 7 6 5.5 2.2 5.5c0 3.5 2 5 5.8 5",
  snapshot: `${ring(8, 8, 6)}M8 4.8V8l2.3 1.5`,
  exposure: "M2 2.8h12v8.4H2zM5.5 14h5M5.3 8.7V7.5M8 8.7V5.3M10.7 8.7V6.5",
  test: "M8 1.8l5.2 1.9V8c0 3-2.2 5.1-5.2 6.2C5 13.1 2.8 11 2.8 8V3.7zM5.8 8l1.6 1.6 2.9-3.1",
  macro: "M5.5 2.5c-3 0 0 5.5-3.5 5.5 3.5 0 .5 5.5 3.5 5.5M10.5 2.5c3 0 0 5.5 3.5 5.5-3.5 0-.5 5.5-3.5 5.5",
  analysis: "M3.5 2h6l3 3v9h-9zM6 8h4M6 11h4",
  metric: "M2 12l4-4.5 3 2.5 5-6M10.5 4H14v3.5",
  column: "M2.5 2.5h11v11h-11zM6.2 2.5v11M9.8 2.5v11",
  graph:
    "M1.5 6.2h4v3.6h-4zM10.5 2h4v3.6h-4zM10.5 10.4h4V14h-4zM5.5 8c3.5 0 1.5-4.2 5-4.2M5.5 8c3.5 0 1.5 4.2 5 4.2",
  home: "M2.5 7L8 2.2 13.5 7v6.5h-3.7v-4H6.2v4H2.5z",
  folder: "M2 3.5h4.2l1.5 1.8H14v7.2H2z",
  search: `${ring(7, 7, 4.5)}M10.4 10.4L14 14`,
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  chevron: "M6 4l4 4-4 4",
  copy: "M5.5 5.5h8v8h-8zM10.5 3V2.5h-8v8H3",
  open: "M5 11l6-6M6 4.8h5.2V10",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  plus: "M3.5 8h9M8 3.5v9",
  minus: "M3.5 8h9",
  check: "M3.5 8.5l3 3 6-7",
  cross: "M4.2 4.2l7.6 7.6M11.8 4.2l-7.6 7.6",
  alert: "M8 2.3l6.2 11H1.8zM8 6.7v2.8M8 11.4v.1",
  ring: ring(8, 8, 4),
};

function icon(name) {
  return svg(
    "svg.icon",
    { viewBox: "0 0 16 16", width: 16, height: 16, "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );
}
