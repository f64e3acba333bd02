// Draws a lineage graph. It knows nothing of projects: the caller gives the boxes their words and colours.

const BOX = { head: 46, row: 24, inset: 40, maxText: 230 };
// A graph too large to fit opens no smaller than this: in a page or on a phone, around a node, and alone.
const READABLE_ZOOM = 0.7;
const LEGIBLE_ZOOM = 0.5;
const OUTLINE_ZOOM = 0.35;
const PHONE_WIDTH = 640;

/**
 * Returns {element, draw, select}. `draw` takes:
 *   nodes:  [{id, label, note, icon, color, tone, href, dashed, faded, rows: [name]}]
 *   edges:  [{from, to, faded}] between nodes
 *   links:  [{from: [id, row], to: [id, row]}] between rows, drawn lit
 *   legend: [{label, color}] or [{label, tone}]
 *   focus:  the id to mark and to keep in view, and focusRow, one of its rows
 * A `fullPage` graph fills its parent and takes the wheel; otherwise it is as tall as it needs to be.
 */
function lineageGraph({ fullPage = false, onPick } = {}) {
  const scene = svg("g");
  const frame = el(
    "div.graph-frame",
    { tabindex: 0, role: "group", "aria-label": "Lineage graph. Arrow keys pan; plus and minus zoom." },
    svg("svg", scene),
  );
  const view = viewport(frame, scene, fullPage);
  const key = el("ul.graph-legend", { "aria-label": "Legend" });
  const controls = el(
    "div.graph-controls",
    iconButton("minus", "Zoom out", () => view.zoomBy(0.8)),
    iconButton("plus", "Zoom in", () => view.zoomBy(1.25)),
    iconButton("fit", "Fit to view", () => view.fit(whole)),
  );
  const element = el(fullPage ? "div.graph.full" : "div.graph.card", frame, el("footer", key, controls));
  let whole = boundsOf([]);
  let area = whole; // what is not faded
  let centre;
  let boxes = new Map();
  let drawn = new Map();
  let curves = [];

  function settle() {
    if (!frame.clientWidth) return;
    if (!fullPage) {
      const zoom = Math.max(READABLE_ZOOM, Math.min(1, (frame.clientWidth - 2 * FIT_MARGIN) / area.width));
      frame.style.height = `${Math.min(440, Math.ceil(area.height * zoom) + 2 * FIT_MARGIN + 8)}px`;
    }
    const isRoomy = fullPage && frame.clientWidth > PHONE_WIDTH;
    view.fit(area, isRoomy ? (centre ? LEGIBLE_ZOOM : OUTLINE_ZOOM) : READABLE_ZOOM, centre);
  }
  // The footer has the graph's width but not its height, so `settle` does not set off the observer again.
  // A view that the reader has chosen stays as it is.
  new ResizeObserver(() => view.isMoved() || settle()).observe(element.lastChild);

  /** Marks one node and its edges, and keeps it in view. */
  function select(id) {
    for (const [other, shape] of drawn) shape.classList.toggle("selected", other === id);
    for (const { edge, curve } of curves) curve.classList.toggle("near", edge.from === id || edge.to === id);
    const box = boxes.get(id);
    centre = box && { x: box.x + box.width / 2, y: box.y + box.height / 2 };
    if (box && view.isMoved()) view.reveal(drawn.get(id));
  }

  function draw({ nodes, edges, links = [], legend = [], focus, focusRow }) {
    boxes = new Map(nodes.map((node) => [node.id, measureBox(node)]));
    const routes = new Map();
    const addRoute = (from, to, rest) =>
      boxes.has(from) && boxes.has(to) && routes.set(`${from}\n${to}`, { from, to, ...rest });
    for (const edge of edges) addRoute(edge.from, edge.to, edge);
    for (const link of links) addRoute(link.from[0], link.to[0], { byRow: true });
    layOut([...boxes.values()], [...routes.values()]);
    whole = boundsOf([...boxes.values(), ...[...routes.values()].flatMap((route) => route.waypoints)]);
    const bright = [...boxes.values()].filter((box) => !box.node.faded);
    area = bright.length && bright.length < boxes.size ? boundsOf(bright) : whole;

    const curveOf = (route, fromRow, toRow) =>
      edgeCurve(boxes.get(route.from), fromRow, boxes.get(route.to), toRow, route.waypoints);
    curves = [...routes.values()]
      .filter((edge) => !edge.byRow)
      .map((edge) => ({
        edge,
        curve: svg(edge.faded ? "path.edge.faded" : "path.edge", { d: curveOf(edge) }),
      }));
    const lit = links.map(({ from, to }) => {
      const route = routes.get(`${from[0]}\n${to[0]}`);
      return route && svg("path.edge.lit", { d: curveOf(route, from[1], to[1]) });
    });
    const inReadingOrder = [...boxes.values()].sort((a, b) => a.x - b.x || a.y - b.y);
    drawn = new Map(
      inReadingOrder.map((box) => [box.id, drawBox(box, box.id === focus ? focusRow : null, onPick)]),
    );
    setChildren(
      scene,
      curves.map(({ curve }) => curve),
      lit,
      [...drawn.values()],
    );
    setChildren(key, legend.map(legendEntry));

    select(focus);
    settle();
  }

  return { element, draw, select };
}

function legendEntry({ label, color, tone }) {
  return tone
    ? el(`li.tone-${tone}`, icon(TONE_ICONS[tone]), label)
    : el("li", el("span.swatch", { style: { "--tint": color } }), label);
}

let ruler;

/** The text, shortened in the middle if need be, since long names tend to differ at their ends. */
function fitText(text, font) {
  ruler ??= { pen: el("canvas").getContext("2d"), style: getComputedStyle(document.documentElement) };
  ruler.families ??= {
    sans: ruler.style.getPropertyValue("--sans"),
    mono: ruler.style.getPropertyValue("--mono"),
  };
  ruler.pen.font = font.replace(/sans|mono/, (family) => ruler.families[family]);
  const { width } = ruler.pen.measureText(text);
  if (width <= BOX.maxText) return { text, width };
  const half = Math.floor((text.length * BOX.maxText) / width / 2) - 1;
  return { text: `${text.slice(0, half)}…${text.slice(-half)}`, width: BOX.maxText };
}

function measureBox(node) {
  const label = fitText(node.label, "600 13px sans");
  const note = fitText(node.note ?? "", "11px sans");
  const rows = (node.rows ?? []).map((name) => ({ name, ...fitText(name, "12px mono") }));
  const head = BOX.inset + Math.max(label.width, note.width + (node.tone ? 18 : 0));
  const width = Math.ceil(Math.max(head, ...rows.map((row) => row.width + 14))) + 14;
  return {
    id: node.id,
    node,
    label,
    note,
    rows,
    width,
    height: BOX.head + (rows.length && rows.length * BOX.row + 4),
  };
}

function drawBox({ node, label, note, rows, x, y, width, height }, focusRow, onPick) {
  const mark = (name, className, at) => svg(`path.${className}`, { d: ICONS[name], transform: at });
  const pick = (event) => {
    if (!onPick || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    onPick(node.id);
  };
  const box = svg(
    node.href ? "a.box" : "g.box",
    {
      href: node.href,
      transform: `translate(${x} ${y})`,
      "data-id": node.id,
      style: { "--tint": node.color },
      onclick: node.href && pick,
    },
    svg("title", node.label),
    svg("rect.body", { width, height, rx: 8 }),
    svg("rect.tile", { x: 8, y: 11, width: 24, height: 24, rx: 6 }),
    mark(node.icon ?? "model", "glyph", "translate(12 15)"),
    svg("text.label", { x: BOX.inset, y: 20 }, label.text),
    svg("text.note", { x: BOX.inset, y: 35 }, note.text),
    node.tone &&
      mark(TONE_ICONS[node.tone], `mark.tone-${node.tone}`, `translate(${width - 22} 25) scale(.8)`),
    rows.map((row, i) =>
      svg(
        row.name === focusRow ? "g.row.origin" : "g.row",
        { transform: `translate(0 ${BOX.head + i * BOX.row})` },
        svg("rect", { x: 5, width: width - 10, height: BOX.row - 2, rx: 5 }),
        svg("text", { x: 13, y: 15 }, row.text),
      ),
    ),
  );
  box.classList.toggle("dashed", Boolean(node.dashed));
  box.classList.toggle("faded", Boolean(node.faded));
  return box;
}

function edgeCurve(from, fromRow, to, toRow, waypoints) {
  function heightOf(box, row) {
    const index = box.rows.findIndex(({ name }) => name === row);
    return box.y + (index < 0 ? BOX.head / 2 : BOX.head + (index + 0.5) * BOX.row - 1);
  }
  let [x, y] = [from.x + from.width, heightOf(from, fromRow)];
  let path = `M${x} ${y}`;
  for (const stop of [...waypoints, { x: to.x - 6, y: heightOf(to, toRow), width: 5 }]) {
    const bend = (x + stop.x) / 2;
    [x, y, path] = [
      stop.x + stop.width,
      stop.y,
      `${path}C${bend} ${y} ${bend} ${stop.y} ${stop.x} ${stop.y}h${stop.width}`,
    ];
  }
  return `${path}m-4 -3.5l4 3.5l-4 3.5`;
}
