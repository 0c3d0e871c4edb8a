// Map layers: radar imagery, land and the graticule. Only the visible tiles are painted.

import { convertToLatLng, createPatch } from "./geometry.js";
import { createElement, formatLatitude, formatLongitude } from "./text.js";

const getTilePixelRatio = () => Math.min(devicePixelRatio, 2);

/** Its `paintTile` option gets a canvas, the matrix from the plane to it, its bounds, and scenes. */
export const PaintedLayer = L.GridLayer.extend({
  options: { minZoom: -Infinity, tileSize: 512, updateWhenZooming: false },
  scenes: [],

  createTile({ x, y, z }, done) {
    const side = Math.round(this.options.tileSize * getTilePixelRatio());
    const canvas = createElement("canvas", { width: side, height: side });
    const span = this.options.tileSize / 2 ** z;
    const bounds = L.bounds([x * span, -y * span], [(x + 1) * span, -(y + 1) * span]);
    const canvasMatrix = new DOMMatrix([side / span, 0, 0, -side / span, -x * side, -y * side]);
    const area = L.latLngBounds([bounds.min, bounds.max].map((point) => [point.y, point.x]));
    const nearbyScenes = this.scenes.filter((scene) => scene.bounds.intersects(area));
    const painting =
      nearbyScenes.length &&
      this.options.paintTile(canvas.getContext("2d"), canvasMatrix, bounds, nearbyScenes);
    Promise.resolve(painting).then(() => done(null, canvas));
    return canvas;
  },

  showScenes(scenes) {
    this.scenes = scenes;
    this.redraw();
  },
});

const CHIPS_FROM_MAGNIFICATION = 1.5;

/** Split an overview along its scene's mesh, into patches that are each nearly affine. */
function splitOverview(scene) {
  const computeCuts = (start, length, side, nodes) => {
    const inner = nodes.map((_, index) => (index * side) / (nodes.length - 1));
    const end = Math.min(start + length, side);
    return [start, ...inner.filter((cut) => cut > start && cut < end), end];
  };
  const { overview, nodes } = scene;
  const xs = computeCuts(overview.left, overview.width, scene.width, nodes[0]);
  const ys = computeCuts(overview.top, overview.height, scene.height, nodes);
  return ys.slice(1).flatMap((bottom, row) =>
    xs.slice(1).map((right, column) => {
      const [left, top] = [xs[column], ys[row]];
      return createPatch(scene, { left, top, width: right - left, height: bottom - top });
    }),
  );
}

/** Draw a patch of `image`, plus `bleed` scene pixels around it to avoid gaps between patches. */
export function drawPatch(context, canvasMatrix, image, extent, patch, bleed = 0) {
  const [left, top] = [patch.left - bleed, patch.top - bleed];
  const [width, height] = [patch.width + 2 * bleed, patch.height + 2 * bleed];
  const [kx, ky] = [image.width / extent.width, image.height / extent.height];
  const source = [(left - extent.left) * kx, (top - extent.top) * ky, width * kx, height * ky];
  context.setTransform(canvasMatrix.multiply(patch.matrix));
  context.drawImage(image, ...source, left, top, width, height);
}

export const getChipPatch = (row) => (row.patch ??= createPatch(row.scene, row.chip));

export async function paintRadar(context, canvasMatrix, bounds, nearbyScenes) {
  const painted = nearbyScenes.filter((scene) => scene.overview && scene.isPainted);
  const images = await Promise.all(painted.map((scene) => scene.overview.loadImage()));
  const minMagnification = CHIPS_FROM_MAGNIFICATION * getTilePixelRatio();
  const scenesWithChips = new Set(
    nearbyScenes.filter((scene) => canvasMatrix.a * scene.pixelSize > minMagnification),
  );
  // No-data is black, and the maximum keeps every date's ships visible where scenes overlap.
  Object.assign(context, { globalCompositeOperation: "lighten", imageSmoothingQuality: "medium" });
  painted.forEach((scene, index) => {
    const cellPx = scene.overview.width / images[index].width;
    const bleedPx = 2 / (canvasMatrix.a * scene.pixelSize) + cellPx;
    if (cellPx <= 1) scenesWithChips.delete(scene);
    for (const patch of (scene.patches ??= splitOverview(scene))) {
      if (!patch.bounds.intersects(bounds)) continue;
      drawPatch(context, canvasMatrix, images[index], scene.overview, patch, bleedPx);
    }
  });
  context.globalCompositeOperation = "source-over";
  const isInTile = (row) => row.chip && getChipPatch(row).bounds.intersects(bounds);
  const chipRows = [...scenesWithChips].flatMap((scene) => scene.rows.filter(isInTile));
  for (const row of chipRows.sort((a, b) => b.index - a.index)) {
    drawPatch(context, canvasMatrix, await row.chip.loadImage(), row.chip, row.patch);
  }
}

const LAND_COLOUR = "#c9a86a29";
const COAST_COLOUR = "#d9c9a3cc";

/** Decode a scene's delta-encoded rings, and project them to the plane. */
function decodeRings(scene) {
  return scene.coast.map(([deltas, inlandEdges]) => {
    const points = [];
    for (let index = 0, x = 0, y = 0; index < deltas.length; index += 2) {
      points.push(L.point(scene.projectToPlane((x += deltas[index]), (y += deltas[index + 1]))));
    }
    return { points, inlandEdges, bounds: L.bounds(points) };
  });
}

/** Add points `first` to `last` to the path, skipping those within a pixel of the previous one. */
function tracePath(context, { a, d, e, f }, points, first, last) {
  let [penX, penY] = [0, 0];
  for (let index = first; index <= last; index++) {
    const x = a * points[index].x + e;
    const y = d * points[index].y + f;
    if (index === first) context.moveTo(x, y);
    else if (index === last || Math.abs(x - penX) + Math.abs(y - penY) > 1) context.lineTo(x, y);
    else continue;
    penX = x;
    penY = y;
  }
}

export function paintCoast(context, canvasMatrix, bounds, nearbyScenes) {
  const isVisible = (ring) =>
    ring.bounds.intersects(bounds) &&
    ring.bounds.min.distanceTo(ring.bounds.max) * canvasMatrix.a > 0.5;
  const ringsByScene = nearbyScenes.map((scene) =>
    (scene.rings ??= decodeRings(scene)).filter(isVisible),
  );
  for (const rings of ringsByScene) {
    context.beginPath();
    for (const { points } of rings) tracePath(context, canvasMatrix, points, 0, points.length - 1);
    context.fill();
  }
  // Filled in one operation, or land would darken where scenes overlap.
  Object.assign(context, { globalCompositeOperation: "source-in", fillStyle: LAND_COLOUR });
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  Object.assign(context, { globalCompositeOperation: "source-over", strokeStyle: COAST_COLOUR });
  Object.assign(context, { lineWidth: getTilePixelRatio(), lineJoin: "bevel" }).beginPath();
  for (const { points, inlandEdges } of ringsByScene.flat()) {
    let first = 0;
    for (const edge of [...inlandEdges, points.length - 1]) {
      if (edge > first) tracePath(context, canvasMatrix, points, first, edge);
      first = edge + 1;
    }
  }
  context.stroke();
}

const GRATICULE_STEPS_DEG = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60,
];
const GRATICULE_SAMPLES = 96;

const sampleRange = (from, to, count) =>
  Array.from({ length: count + 1 }, (_, index) => from + ((to - from) * index) / count);

/** [[west, east], [south, north]] of a view. */
function computeExtentDeg(view, projection) {
  const xs = sampleRange(view.getWest(), view.getEast(), 8);
  const ys = sampleRange(view.getSouth(), view.getNorth(), 8);
  const points = xs.flatMap((x) => ys.map((y) => projection.projectToLonLat([x, y])));
  const pole = [90, -90].find((lat) =>
    view.contains(convertToLatLng(projection.projectToPlane([0, lat]))),
  );
  if (pole) points.push([-180, pole], [180, pole]);
  const [lons, lats] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return [lons, lats].map((values) => [Math.min(...values), Math.max(...values)]);
}

export function createGraticule(map, projection) {
  const extent = computeExtentDeg(map.getBounds(), projection);
  const size = map.getSize();
  // Labels avoid the controls in the corners.
  const labelBounds = [
    L.bounds([110, 90], [size.x - 60, size.y - 48]),
    L.bounds([4, 110], [size.x, size.y - 60]),
  ];
  const layers = [];
  [formatLongitude, formatLatitude].forEach((formatLabel, axis) => {
    const [low, high] = extent[axis];
    const step = GRATICULE_STEPS_DEG.find((s) => (high - low) / s <= 6) ?? 90;
    const digits = Math.max(0, Math.ceil(-Math.log10(step)));
    const end = Math.min(high, low + 359.9);
    for (let value = Math.ceil(low / step) * step; value <= end; value += step) {
      const line = sampleRange(...extent[1 - axis], GRATICULE_SAMPLES).map((other) =>
        convertToLatLng(projection.projectToPlane(axis ? [other, value] : [value, other])),
      );
      const style = { color: "#9aa9ba", weight: 1, opacity: 0.22, interactive: false };
      layers.push(L.polyline(line, { ...style, pane: "outlines" }));
      const start = line.find((point) =>
        labelBounds[axis].contains(map.latLngToContainerPoint(point)),
      );
      if (!start) continue;
      const html = createElement("span", {}, formatLabel(value, digits));
      const icon = L.divIcon({ className: "tick", html, iconAnchor: axis ? [0, 16] : [-4, 2] });
      layers.push(L.marker(start, { icon, interactive: false, keyboard: false }));
    }
  });
  return layers;
}
