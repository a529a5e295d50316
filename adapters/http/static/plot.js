// The map's canvas: drawing, panning, zooming and picking, by pointer and by keyboard.

import { button, fill, h } from "./dom.js";

const REACH = 12; // How near a pointer must come to a point, in pixels.
const FRESH_MS = 6000;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const HELP = "Arrow keys move between records, Enter opens one, + and − zoom, and 0 shows all.";

export function makePlot({ onPick, describe }) {
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": `Map of the records. ${HELP}` });
  const tip = h("div.tip", { role: "status", hidden: true });
  const camera = { x: 0, y: 0, zoom: 1 };
  const fresh = new Set();
  let map = { id: [], x: [], y: [] };
  let [style, places, chosen] = [{}, new Map(), { id: null, links: [] }];
  let [width, height, cursor, frame, resting, drag] = [0, 0, null, 0];

  const screen = (i) => [
    width / 2 + (map.x[i] - camera.x) * camera.zoom * (width / 2 - 12),
    height / 2 + (map.y[i] - camera.y) * camera.zoom * (height / 2 - 12),
  ];
  const placesOf = (ids) => [...ids].map((id) => places.get(id)).filter((i) => i !== undefined);
  const draw = () => (frame ||= requestAnimationFrame(render));

  function render() {
    frame = 0;
    const [pen, ink] = [canvas.getContext("2d"), getComputedStyle(canvas).color];
    const radius = Math.min(7, Math.max(2, 90 / Math.sqrt(map.id.length + 200)) * camera.zoom ** 0.35);
    const circle = (i, size) => (pen.beginPath(), pen.arc(...screen(i), size, 0, 2 * Math.PI));
    const dot = (i, size) => (circle(i, size), (pen.fillStyle = style.colours[i]), pen.fill());
    const ring = (i, size) => (circle(i, size), pen.stroke());
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    const [[centre], links] = [placesOf([chosen.id]), placesOf(chosen.links)];
    pen.globalAlpha = style.hits ? 0.18 : centre === undefined ? 0.82 : 0.45;
    // This small, a square reads as a dot, and needs no path.
    const speck = (i) => ((pen.fillStyle = style.colours[i]), pen.fillRect(...screen(i).map((v) => v - 1.5), 3, 3));
    for (let i = 0; i < map.id.length; i++) (radius < 2.4 ? speck : dot)(i, radius);
    Object.assign(pen, { globalAlpha: 1, strokeStyle: ink, lineWidth: 1 });
    for (const i of placesOf(style.hits ?? [])) dot(i, radius + 2), pen.stroke();
    if (centre !== undefined) {
      pen.beginPath();
      for (const i of links) pen.moveTo(...screen(centre)), pen.lineTo(...screen(i));
      pen.stroke();
      for (const i of [...links, centre]) dot(i, radius + (i === centre ? 4 : 2)), pen.stroke();
    }
    pen.lineWidth = 2;
    for (const i of placesOf([cursor])) ring(i, radius + 5);
    for (const i of placesOf(fresh)) (pen.strokeStyle = style.colours[i]), ring(i, radius + 6);
  }

  /** The point of least cost, which is a function of its offset from a place on the screen. */
  function cheapest([x, y], cost) {
    let [best, least] = [null, Infinity];
    for (let i = 0; i < map.id.length; i++) {
      const [px, py] = screen(i);
      const value = cost(px - x, py - y);
      if (value < least) [best, least] = [map.id[i], value];
    }
    return best;
  }

  const under = (event) =>
    cheapest([event.offsetX, event.offsetY], (dx, dy) => (Math.hypot(dx, dy) <= REACH ? Math.hypot(dx, dy) : Infinity));

  function point(id) {
    if (id === cursor) return;
    [cursor, tip.hidden] = [id, true];
    canvas.classList.toggle("over", id !== null);
    clearTimeout(resting);
    if (id !== null) resting = setTimeout(() => explain(id), 80);
    draw();
  }

  async function explain(id) {
    const content = await describe(id).catch((error) => error.message);
    if (id !== cursor || !places.has(id)) return;
    fill(tip, content).hidden = false;
    const [x, y] = screen(places.get(id));
    tip.style.left = `${Math.max(4, x > width / 2 ? x - tip.offsetWidth - 14 : x + 14)}px`;
    tip.style.top = `${y > height / 2 ? y - tip.offsetHeight - 14 : y + 14}px`;
  }

  function pan(dx, dy) {
    camera.x = Math.max(-1, Math.min(1, camera.x - dx / camera.zoom / (width / 2 - 12)));
    camera.y = Math.max(-1, Math.min(1, camera.y - dy / camera.zoom / (height / 2 - 12)));
    tip.hidden = true;
    draw();
  }

  /** Zoom, keeping still what is at one place on the screen. */
  function zoom(factor, [x, y] = places.has(cursor) ? screen(places.get(cursor)) : [width / 2, height / 2]) {
    const before = camera.zoom;
    camera.zoom = Math.max(1, Math.min(60, before * factor));
    pan((x - width / 2) * (1 - camera.zoom / before), (y - height / 2) * (1 - camera.zoom / before));
  }

  const reset = () => (Object.assign(camera, { x: 0, y: 0, zoom: 1 }), pan(0, 0));

  function step([ax, ay]) {
    const ahead = (dx, dy) => (dx * ax + dy * ay > 0 ? dx * ax + dy * ay + 2 * Math.abs(dx * ay + dy * ax) : Infinity);
    const from = places.get(cursor ?? chosen.id);
    const id = from === undefined ? cheapest([width / 2, height / 2], Math.hypot) : cheapest(screen(from), ahead);
    if (id === null) return;
    const [x, y] = screen(places.get(id));
    if (x < 0 || x > width || y < 0 || y > height) pan(width / 2 - x, height / 2 - y);
    point(id);
  }

  canvas.addEventListener("keydown", (event) => {
    const keys = { "+": () => zoom(1.5), "=": () => zoom(1.5), "-": () => zoom(1 / 1.5), 0: reset };
    keys.Enter = () => cursor !== null && onPick(cursor);
    const action = event.key in ARROWS ? () => step(ARROWS[event.key]) : keys[event.key];
    if (action && !event.ctrlKey && !event.metaKey && !event.altKey) event.preventDefault(), action();
  });
  canvas.addEventListener("pointerdown", (event) => {
    drag = { x: event.clientX, y: event.clientY, moved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag) return point(under(event));
    const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
    if (!drag.moved && Math.hypot(dx, dy) < 4) return;
    drag = { x: event.clientX, y: event.clientY, moved: true };
    pan(dx, dy);
  });
  canvas.addEventListener("pointerup", (event) => {
    const id = drag && !drag.moved ? under(event) : null;
    drag = null;
    if (id !== null) point(null), onPick(id);
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
  for (const name of ["pointerleave", "blur"]) canvas.addEventListener(name, () => point(null));
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), [event.offsetX, event.offsetY]);
  });
  new ResizeObserver(() => {
    [width, height, tip.hidden] = [canvas.clientWidth, canvas.clientHeight, true];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    render();
  }).observe(canvas);

  function set(next, nextStyle) {
    // The points come oldest first, so what has just been stored is at the end.
    const stored = next.layout === map.layout ? Math.max(0, next.total - map.total) : 0;
    const arrived = stored ? next.id.slice(-stored).filter((id) => !places.has(id)) : [];
    for (const id of arrived) fresh.add(id);
    if (arrived.length) setTimeout(() => (arrived.forEach((id) => fresh.delete(id)), draw()), FRESH_MS);
    if (next.id.length && next.layout !== map.layout) Object.assign(camera, { x: 0, y: 0, zoom: 1 });
    [map, style, places] = [next, nextStyle, new Map(next.id.map((id, i) => [id, i]))];
    if (!places.has(cursor)) point(null);
    draw();
  }

  const zoomers = [
    button("+", () => zoom(1.5), { "aria-label": "Zoom in" }),
    button("−", () => zoom(1 / 1.5), { "aria-label": "Zoom out" }),
    button("Fit", reset),
  ];
  return {
    node: h("div.plot.card", null, canvas, h("div.zoom", null, zoomers), h("p.help.quiet.small", null, HELP), tip),
    set,
    draw,
    has: (id) => places.has(id),
    select: (id, links) => ((chosen = { id, links }), draw()),
  };
}
