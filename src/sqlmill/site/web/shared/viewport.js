// Pan and zoom by mouse, touch and keyboard.

const MIN_ZOOM = 0.02;
const MAX_ZOOM = 2.5;
const FIT_MARGIN = 24;

/** Moves the SVG group `scene` within `frame`. Unless `ownsWheel`, a plain wheel still scrolls the page. */
function viewport(frame, scene, ownsWheel) {
  const view = { x: 0, y: 0, zoom: 1 };
  const pointers = new Map();
  let travelled = 0;
  let isMoved = false; // by the reader, since the last `fit`

  const show = () => scene.setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.zoom})`);

  function panBy(dx, dy) {
    view.x += dx;
    view.y += dy;
    isMoved = true;
    show();
  }

  function zoomBy(factor, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
    const ratio = Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, view.zoom * factor)) / view.zoom;
    view.zoom *= ratio;
    panBy((x - view.x) * (1 - ratio), (y - view.y) * (1 - ratio));
  }

  /** Shows all of `area`; if that would take a zoom below `leastZoom`, shows the part around `focus`. */
  function fit(area, leastZoom = MIN_ZOOM, focus = { x: area.x, y: area.y + area.height / 2 }) {
    const [width, height] = [frame.clientWidth, frame.clientHeight];
    const whole = Math.min(1, (width - 2 * FIT_MARGIN) / area.width, (height - 2 * FIT_MARGIN) / area.height);
    view.zoom = Math.max(whole, leastZoom);
    function place(room, length, centre) {
      const slack = room - length * view.zoom;
      if (slack >= 2 * FIT_MARGIN) return slack / 2;
      return Math.min(FIT_MARGIN, Math.max(slack - FIT_MARGIN, room / 2 - centre * view.zoom));
    }
    view.x = place(width, area.width, focus.x - area.x);
    view.y = place(height, area.height, focus.y - area.y);
    panBy(-area.x * view.zoom, -area.y * view.zoom);
    isMoved = false;
  }

  function pointOf(event) {
    const { left, top } = frame.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  frame.addEventListener("pointerdown", (event) => {
    if (event.isPrimary) pointers.clear();
    if (event.button === 0) pointers.set(event.pointerId, pointOf(event));
    travelled = 0;
  });
  frame.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last || !event.buttons) return;
    const now = pointOf(event);
    pointers.set(event.pointerId, now);
    travelled += Math.hypot(now.x - last.x, now.y - last.y);
    // Capture sends the closing click to the frame, so that a drag does not open the box it began on.
    if (travelled > 4) frame.setPointerCapture(event.pointerId);
    const other = [...pointers.values()].find((point) => point !== now);
    const reach = (point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
    if (other) zoomBy(reach(now) / reach(last), other.x, other.y);
    else panBy(now.x - last.x, now.y - last.y);
  });
  for (const name of ["pointerup", "pointercancel"])
    frame.addEventListener(name, (event) => pointers.delete(event.pointerId));
  frame.addEventListener("dragstart", (event) => event.preventDefault());

  function onWheel(event) {
    if (!ownsWheel && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { x, y } = pointOf(event);
    zoomBy(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 200), x, y);
  }
  frame.addEventListener("wheel", onWheel, { passive: false });

  const keys = {
    ArrowLeft: () => panBy(60, 0),
    ArrowRight: () => panBy(-60, 0),
    ArrowUp: () => panBy(0, 60),
    ArrowDown: () => panBy(0, -60),
    "+": () => zoomBy(1.25),
    "=": () => zoomBy(1.25),
    "-": () => zoomBy(0.8),
  };
  frame.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });

  /** Pans just far enough to bring an element of the scene into the frame. */
  function reveal(element) {
    const [inner, outer] = [element.getBoundingClientRect(), frame.getBoundingClientRect()];
    const shortfall = (start, end) =>
      Math.max(0, outer[start] + 12 - inner[start]) || Math.min(0, outer[end] - 12 - inner[end]);
    view.x += shortfall("left", "right");
    view.y += shortfall("top", "bottom");
    show();
  }
  frame.addEventListener(
    "focusin",
    ({ target }) => scene.contains(target) && target.matches(":focus-visible") && reveal(target),
  );

  return { fit, zoomBy, reveal, isMoved: () => isMoved };
}
