// The report's data, laid out on its maps.

import {
  convertToLatLng,
  createInterpolator,
  createPatch,
  createStereographicProjection,
} from "./geometry.js";
import { createElement, formatMmsi, formatPosition, getElement, mapOptional } from "./text.js";

const MIN_RADIUS_PX = 8;
const ZONE_SEPARATOR = "; ";

const data = JSON.parse(getElement("data").textContent);
export const { regions, scenes, zones, aisReasons, fields } = data;
export const statuses = Object.fromEntries(data.statuses.map((s, rank) => [s.key, { ...s, rank }]));

function createLazyImage([jpeg, left, top, width, height]) {
  const url = `data:image/jpeg;base64,${jpeg}`;
  let loading;
  // Decoded on first use, since most chips are never displayed.
  const loadImage = () =>
    (loading ??= new Promise((onload, onerror) => {
      const image = createElement("img", { onload: () => onload(image), onerror, src: url });
    }));
  return { left, top, width, height, url, loadImage };
}

function layOutOnEarth(region) {
  region.projection = createStereographicProjection(region.centreDeg);
  region.name = formatPosition(region.centreDeg, 1);
  for (const scene of region.scenes) {
    scene.nodes = scene.mesh.map((line) => line.map(region.projection.projectToPlane));
  }
}

/** Arrange scenes without a georeference in rows. */
function layOutInPixels(region) {
  region.name = "No georeference";
  const area = region.scenes.reduce((sum, scene) => sum + scene.width * scene.height, 0);
  const gap = 0.06 * Math.sqrt(area / region.scenes.length);
  let [x, y, bottom] = [0, 0, 0];
  for (const scene of region.scenes) {
    if (x && x + scene.width / 2 > 1.15 * Math.sqrt(area)) [x, y] = [0, bottom - gap];
    scene.nodes = [y, y - scene.height].map((north) => [
      [x, north],
      [x + scene.width, north],
    ]);
    x += scene.width + gap;
    bottom = Math.min(bottom, y - scene.height);
  }
}

for (const region of regions) {
  region.scenes = region.scenes.map((index) => Object.assign(scenes[index], { region }));
  (region.centreDeg ? layOutOnEarth : layOutInPixels)(region);
}
for (const scene of scenes) {
  scene.projectToPlane = createInterpolator(scene.nodes, scene);
  scene.overview = mapOptional(scene.overview, createLazyImage);
  scene.bounds = L.latLngBounds(scene.nodes.flat().map(convertToLatLng));
  const { matrix } = createPatch(scene, { left: 0, top: 0, width: 1, height: 1 });
  /** In units of the plane. */
  scene.pixelSize = scene.mesh && !scene.hasPixelMesh ? 10 : Math.hypot(matrix.a, matrix.b);
  scene.rows = [];
}

/** A view of one index of the columns. Fields are read on demand, so that loading stays fast. */
class Row {
  #chip;
  #position;

  constructor(index) {
    this.index = index;
    this.scene = scenes[this.sceneIndex];
    this.status = statuses[this.statusKey];
  }

  get chip() {
    return (this.#chip ??= mapOptional(this.encodedChip, createLazyImage));
  }

  get box() {
    if (this.id == null) return null;
    const [left, top] = [this.x_min, this.y_min];
    return { left, top, width: this.x_max - left, height: this.y_max - top };
  }

  /** Through the scene's mesh where possible, so that the marker stays on the imagery. */
  get position() {
    const { region, hasPixelMesh, projectToPlane } = this.scene;
    return (this.#position ??= convertToLatLng(
      region.projection && this.lon != null && !(hasPixelMesh && this.id != null)
        ? region.projection.projectToPlane([this.lon, this.lat])
        : projectToPlane((this.x_min + this.x_max) / 2, (this.y_min + this.y_max) / 2),
    ));
  }

  /** Of a circle around the box, in units of the plane. */
  get radius() {
    if (this.id == null) return 0;
    const diagonalPx = Math.hypot(this.x_max - this.x_min, this.y_max - this.y_min);
    return Math.max(diagonalPx / 2, MIN_RADIUS_PX) * this.scene.pixelSize;
  }

  get vessel() {
    return this.ais_name ?? mapOptional(this.mmsi, formatMmsi);
  }

  get title() {
    return this.vessel ?? `Detection ${this.id}`;
  }

  get isNew() {
    return this.first_seen != null && this.first_seen.slice(0, 10) === this.time.slice(0, 10);
  }

  isInZone(name) {
    return (ZONE_SEPARATOR + this.zone + ZONE_SEPARATOR).includes(
      ZONE_SEPARATOR + name + ZONE_SEPARATOR,
    );
  }
}

for (const [name, column] of Object.entries(data.columns)) {
  const values = column?.codes?.map((code) => column.values[code]) ?? column;
  Object.defineProperty(Row.prototype, name, {
    get() {
      return values && values[this.index];
    },
  });
}

/** In order of review priority. */
export const rows = data.columns.sceneIndex.map((_, index) => new Row(index));
for (const row of rows) row.scene.rows.push(row);

export const hasField = (name) => data.columns[name] != null;

const coverageByDate = Map.groupBy(data.coverage, ([date]) => date);

/** Every UTC date with an input, in order. */
export const dates = [...new Set([...scenes.map((scene) => scene.date), ...coverageByDate.keys()])]
  .filter(Boolean)
  .sort();

/** The searched fraction of a zone's water: a lower bound, if several inputs share the date. */
export function getCoverage(date, zoneName) {
  const entries = (coverageByDate.get(date) ?? []).filter(([, name]) => name === zoneName);
  const fractions = entries.map((entry) => entry[2]).filter(Boolean);
  const fraction = Math.max(0, ...fractions);
  return { fraction, isLowerBound: fractions.length > 1 && fraction < 1 };
}
