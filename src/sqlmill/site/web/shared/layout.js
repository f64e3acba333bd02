// Places a directed graph in columns from left to right, with few crossings and level edges.

const COLUMN_GAP = 56;
const ROW_GAP = 16;
const MAX_WAYPOINTS = 3000; // past this, steering edges around boxes costs more than it shows

/**
 * Gives each box ({id, width, height}) an x and y, and each edge ({from, to}) the `waypoints` it passes
 * in the columns between its ends.
 */
function layOut(boxes, edges) {
  const byId = new Map(boxes.map((box) => [box.id, Object.assign(box, { before: [], after: [], rank: 0 })]));
  const ends = edges.map((edge) => [byId.get(edge.from), byId.get(edge.to)]);
  for (const [from, to] of ends) linkBoxes(from, to);
  assignRanks(boxes);

  const columns = [];
  const loose = new Set(boxes.filter((box) => !box.before.length && !box.after.length));
  for (const box of boxes) if (!loose.has(box)) (columns[box.rank] ??= []).push(box);
  const steer = ends.reduce((sum, [from, to]) => sum + to.rank - from.rank - 1, 0) <= MAX_WAYPOINTS;
  if (steer) for (const box of boxes) Object.assign(box, { before: [], after: [] });
  edges.forEach((edge, i) => (edge.waypoints = steer ? addWaypoints(...ends[i], columns) : []));

  const filled = columns.filter(Boolean);
  arrangeRows(filled);
  let x = 0;
  for (const column of filled) {
    const width = column.reduce((most, box) => Math.max(most, box.width), 0);
    for (const box of column) Object.assign(box, { x, width });
    x += width + COLUMN_GAP;
  }
  placeBelow([...loose], boundsOf(filled.flat()));
}

/** Boxes with no edges go in a grid beneath the rest, since one column of them would dwarf the graph. */
function placeBelow(boxes, above) {
  const [width, height] = ["width", "height"].map((side) =>
    boxes.reduce((most, box) => Math.max(most, box[side]), 0),
  );
  const across = Math.max(
    Math.floor(above.width / (width + ROW_GAP)),
    Math.ceil(Math.sqrt(boxes.length / 2)),
  );
  boxes.forEach((box, i) => {
    box.width = width;
    box.x = (i % across) * (width + ROW_GAP);
    box.y = above.y + above.height + 2 * ROW_GAP + Math.floor(i / across) * (height + ROW_GAP);
  });
}

/** The smallest rectangle around the boxes. */
function boundsOf(boxes) {
  if (!boxes.length) return { x: 0, y: 0, width: 1, height: 1 };
  const least = (valueOf) => boxes.reduce((found, box) => Math.min(found, valueOf(box)), Infinity);
  const most = (valueOf) => -least((box) => -valueOf(box));
  const [x, y] = [least((box) => box.x), least((box) => box.y)];
  return { x, y, width: most((box) => box.x + box.width) - x, height: most((box) => box.y + box.height) - y };
}

function linkBoxes(from, to) {
  from.after.push(to);
  to.before.push(from);
}

/** Each box goes right of all its parents; one with no parents moves up beside its first child. */
function assignRanks(boxes) {
  const waiting = new Map(boxes.map((box) => [box, box.before.length]));
  const ready = boxes.filter((box) => !box.before.length);
  for (const box of ready) {
    for (const child of box.after) {
      child.rank = Math.max(child.rank, box.rank + 1);
      waiting.set(child, waiting.get(child) - 1);
      if (!waiting.get(child)) ready.push(child);
    }
  }
  for (const box of ready) {
    if (!box.before.length && box.after.length)
      box.rank = Math.min(...box.after.map((child) => child.rank)) - 1;
  }
}

function addWaypoints(from, to, columns) {
  const waypoints = [];
  for (let rank = from.rank + 1; rank < to.rank; rank++) {
    const waypoint = { width: 0, height: 0, before: [], after: [] };
    (columns[rank] ??= []).push(waypoint);
    linkBoxes(waypoints.at(-1) ?? from, waypoint);
    waypoints.push(waypoint);
  }
  linkBoxes(waypoints.at(-1) ?? from, to);
  return waypoints;
}

/** Sweeps to and fro, drawing each box toward the mean height of its neighbours on one side. */
function arrangeRows(columns) {
  const middle = (box) => box.y + box.height / 2;
  for (const column of columns) {
    for (const box of column) box.wanted = 0;
    stackColumn(column);
  }
  for (const side of ["before", "after", "before", "after", "before", "after", "before"]) {
    for (const column of side === "before" ? columns : columns.toReversed()) {
      for (const box of column) {
        const near = box[side].length ? box[side] : [box];
        box.wanted = near.reduce((sum, other) => sum + middle(other), 0) / near.length;
      }
      stackColumn(column.sort((a, b) => a.wanted - b.wanted));
    }
  }
}

/** The least movement from the wanted heights that leaves no overlap: boxes that collide move as one run. */
function stackColumn(column) {
  const runs = [];
  let offset = 0;
  for (const box of column) {
    box.y = offset;
    const run = { count: 1, shift: box.wanted - box.height / 2 - offset };
    while (runs.length && runs.at(-1).shift > run.shift) {
      const above = runs.pop();
      run.shift = (above.shift * above.count + run.shift * run.count) / (above.count + run.count);
      run.count += above.count;
    }
    runs.push(run);
    offset += box.height + ROW_GAP;
  }
  let next = 0;
  for (const run of runs) for (let i = 0; i < run.count; i++) column[next++].y += run.shift;
}
