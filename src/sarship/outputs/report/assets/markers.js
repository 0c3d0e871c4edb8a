// Status symbols, and the canvas layer that draws one for each row.

import { createElement } from "./text.js";

const CIRCLE = "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0";
/** Each status has a shape as well as a colour. All are hollow, so that the ship stays visible. */
const SHAPES = {
  dark: "M0-6.5L6.5 0L0 6.5L-6.5 0Z",
  matched: CIRCLE,
  unknown: "M-4.5-4.5h9v9h-9Z",
  ship: CIRCLE,
  undetected: "M0-6v12M-6 0h12",
  fixed: "M0-5.5L6 5H-6Z",
  ghost: "M-4-4L4 4M4-4L-4 4",
  rejected: `${CIRCLE}M-3.5 3.5l7-7`,
};
const SYMBOL_PX = 18;
const MIN_SYMBOL_PX = 7;
/** Drawn beyond each edge of the view, so that a short drag uncovers no blank strip. */
const CANVAS_MARGIN_PX = 150;

export function createSymbol({ key, colour }) {
  const svg = L.SVG.create("svg");
  const path = svg.appendChild(L.SVG.create("path"));
  svg.setAttribute("class", "symbol");
  svg.setAttribute("viewBox", "-8 -8 16 16");
  path.setAttribute("d", SHAPES[key]);
  Object.assign(path.style, { fill: "none", stroke: colour, strokeWidth: 2 });
  return svg;
}

/** Rasterise a symbol once: copying it is much faster than stroking it. */
function createSprite({ key, colour }) {
  const canvas = createElement("canvas", { width: 2 * SYMBOL_PX, height: 2 * SYMBOL_PX });
  const context = canvas.getContext("2d");
  context.setTransform(2, 0, 0, 2, SYMBOL_PX, SYMBOL_PX);
  context.lineJoin = context.lineCap = "round";
  for (const [strokeStyle, lineWidth] of [
    ["#000a", 4],
    [colour, 2],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth }).stroke(new Path2D(SHAPES[key]));
  }
  return canvas;
}

/** In screen pixels: it grows to enclose the ship at zoom levels that resolve its shape. */
export const computeMarkerRadius = (row, map) =>
  Math.max(row.radius * 2 ** map.getZoom(), SYMBOL_PX / 2);

/** One canvas for all rows: a Leaflet layer for each would take seconds at 100,000 rows. */
export class MarkerCanvas {
  #map;
  #canvas = createElement("canvas", { className: "markers leaflet-zoom-hide" });
  #rows = [];
  /** `{ row, x, y, radius }` in layer pixels, topmost first. */
  #markers = [];

  constructor(map) {
    this.#map = map;
    map.getPane("overlayPane").append(this.#canvas);
    map.on("moveend", () => this.#drawMarkers());
  }

  /** The first rows are drawn on top. */
  showRows(shownRows) {
    this.#rows = shownRows;
    this.#drawMarkers();
  }

  /** Return the row whose marker is nearest to a layer point and contains it, or null. */
  findRow({ x, y }) {
    let [nearestRow, minDistance] = [null, Infinity];
    for (const marker of this.#markers) {
      const distance = Math.hypot(marker.x - x, marker.y - y);
      if (distance < minDistance && distance < marker.radius + 3) {
        [nearestRow, minDistance] = [marker.row, distance];
      }
    }
    return nearestRow;
  }

  #drawMarkers() {
    const map = this.#map;
    const size = map.getSize().add([2 * CANVAS_MARGIN_PX, 2 * CANVAS_MARGIN_PX]);
    const corner = map.containerPointToLayerPoint([-CANVAS_MARGIN_PX, -CANVAS_MARGIN_PX]);
    const ratio = Math.min(devicePixelRatio, 2);
    Object.assign(this.#canvas, { width: size.x * ratio, height: size.y * ratio });
    this.#canvas.style.width = `${size.x}px`;
    L.DomUtil.setPosition(this.#canvas, corner);
    const context = this.#canvas.getContext("2d");
    context.setTransform(ratio, 0, 0, ratio, -corner.x * ratio, -corner.y * ratio);
    this.#markers = this.#selectMarkers(corner, size);
    // Symbols shrink as their density rises, so that the scene stays visible.
    const density = (120 / this.#markers.length) ** 0.2;
    const symbolPx = Math.round(Math.max(MIN_SYMBOL_PX, SYMBOL_PX * Math.min(1, density)));
    for (const { row, x, y, radius } of this.#markers.toReversed()) {
      const isExpanded = radius > SYMBOL_PX;
      const side = isExpanded ? SYMBOL_PX : symbolPx;
      if (isExpanded) {
        const gap = side / 2 / radius;
        context.beginPath();
        context.arc(x, y, radius, gap - Math.PI / 2, 1.5 * Math.PI - gap);
        Object.assign(context, { strokeStyle: row.status.colour, lineWidth: 1.25 }).stroke();
      }
      const top = y - side / 2 - (isExpanded ? radius : 0);
      const sprite = (row.status.sprite ??= createSprite(row.status));
      context.drawImage(sprite, x - side / 2, top, side, side);
    }
  }

  /** Keep the rows on the canvas, less those that an earlier row's marker would hide. */
  #selectMarkers(corner, size) {
    const scale = 2 ** this.#map.getZoom();
    const origin = this.#map.getPixelOrigin();
    const cellPx = this.#rows.length > 10_000 ? MIN_SYMBOL_PX : 2;
    const [occupiedCells, markers] = [new Set(), []];
    for (const row of this.#rows) {
      const x = row.position.lng * scale - origin.x;
      const y = -row.position.lat * scale - origin.y;
      const [left, top] = [x - corner.x, y - corner.y];
      if (left < 0 || top < 0 || left > size.x || top > size.y) continue;
      const cell = Math.floor(top / cellPx) * size.x + Math.floor(left / cellPx);
      if (occupiedCells.has(cell)) continue;
      occupiedCells.add(cell);
      markers.push({ row, x, y, radius: computeMarkerRadius(row, this.#map) });
    }
    return markers;
  }
}
