// The map, which shows one region at a time.

import { zones } from "./data.js";
import { convertToLatLng } from "./geometry.js";
import { PaintedLayer, createGraticule, paintCoast, paintRadar } from "./layers.js";
import { MarkerCanvas, computeMarkerRadius } from "./markers.js";
import { createElement, formatDistance, formatPosition, getElement, mapOptional } from "./text.js";

const FIT_PADDING = { paddingTopLeft: [16, 48], paddingBottomRight: [16, 20] };
const CLOSE_MAGNIFICATION = 3;
const RING_CLEARANCE_PX = 9;
/** Of the scenes that show one area, only the latest are painted. */
const MAX_STACKED_SCENES = 3;
/** A zone is drawn on the maps whose centre is within this distance of one of its vertices. */
const MAX_ZONE_DISTANCE_M = 3e6;
const OUTLINE_STYLE = { weight: 1, fill: false, interactive: false, pane: "outlines" };

const projectRings = (rings, { projection }) =>
  rings.map((ring) => ring.map((lonLat) => convertToLatLng(projection.projectToPlane(lonLat))));

/** The searched area, or the whole frame if that is not known. */
function getFootprint(scene) {
  const { nodes, footprint, region } = scene;
  if (footprint.length) return (scene.outline ??= projectRings(footprint, region));
  const getSide = (index) => nodes.map((line) => line.at(index));
  const sides = [nodes[0], getSide(-1), nodes.at(-1).toReversed(), getSide(0).reverse()];
  return [sides.flat().map(convertToLatLng)];
}

function createZoneOutlines(region) {
  if (!region.projection) return [];
  return zones.flatMap(({ name, rings }) => {
    const isNear = ({ lng, lat }) => Math.hypot(lng, lat) < MAX_ZONE_DISTANCE_M;
    const nearRings = projectRings(rings, region).filter((ring) => ring.some(isNear));
    if (!nearRings.length) return [];
    const outline = L.polygon(nearRings, { ...OUTLINE_STYLE, color: "#7fe0c3", weight: 1.5 });
    const corner = nearRings.flat().reduce((a, b) => (b.lat - b.lng > a.lat - a.lng ? b : a));
    const html = createElement("span", {}, name);
    const icon = L.divIcon({ className: "tick zone", html, iconAnchor: [0, 16] });
    const label = L.marker(corner, { icon, interactive: false, keyboard: false });
    return [Object.assign(L.layerGroup([outline, label]), { bounds: outline.getBounds() })];
  });
}

function selectPaintedScenes(shownScenes) {
  const isSameArea = (a, b) =>
    a.bounds.pad(0.15).contains(b.bounds) && (a.hasPixelMesh || !b.hasPixelMesh);
  const painted = [];
  for (const scene of shownScenes.toSorted((a, b) => (a.date < b.date) - (a.date > b.date))) {
    const stackedCount = scene.mesh
      ? painted.filter((other) => isSameArea(other, scene)).length
      : 0;
    if (stackedCount < MAX_STACKED_SCENES) painted.push(scene);
  }
  return painted;
}

const mergeBounds = (list) => list.reduce((all, b) => all.extend(b), L.latLngBounds([]));
const computeDiagonal = (bounds) =>
  L.CRS.Simple.distance(bounds.getSouthWest(), bounds.getNorthEast());

export class MapView {
  region = null;
  #scenes = [];
  #rings = new Map();
  #ringRenderer = L.svg({ pane: "markerPane" });

  constructor({ onSelect, onMove }) {
    const options = {
      crs: L.CRS.Simple,
      preferCanvas: true,
      zoomSnap: 0.25,
      wheelPxPerZoomLevel: 120,
      minZoom: -20,
    };
    const map = (this.map = L.map("map", { ...options, center: [0, 0], zoom: 0 }));
    new ResizeObserver(() => map.invalidateSize()).observe(map.getContainer());
    map.attributionControl.setPrefix(false);
    map.createPane("outlines").style.zIndex = 300;
    this.radar = new PaintedLayer({ paintTile: paintRadar }).addTo(map);
    this.coast = new PaintedLayer({ paintTile: paintCoast, zIndex: 2 }).addTo(map);
    this.scale = L.control.scale({ imperial: false });
    [this.footprints, this.zones, this.grid] = [0, 1, 2].map(() => L.layerGroup().addTo(map));
    this.markers = new MarkerCanvas(map);
    this.tooltip = L.tooltip({ direction: "top", offset: [0, -4] });
    map.on({
      click: ({ layerPoint }) => onSelect(this.markers.findRow(layerPoint)),
      mousemove: ({ latlng, layerPoint }) => {
        getElement("cursor").value = this.#formatCursor(latlng);
        this.#showTooltip(this.markers.findRow(layerPoint));
      },
      mouseout: () => {
        getElement("cursor").value = "";
        this.#showTooltip(null);
      },
      zoomend: () => this.#rings.forEach(({ row }, kind) => this.highlightRow(kind, row)),
      moveend: () => {
        this.grid.clearLayers();
        const projection = this.region?.projection;
        if (projection) createGraticule(map, projection).forEach((l) => l.addTo(this.grid));
        onMove();
      },
    });
  }

  /** Switch to a region, with nothing on it yet, and fit the view to its scenes. */
  showRegion(region) {
    const { map } = this;
    this.region = region;
    this.showScenes([]);
    this.markers.showRows([]);
    this.#rings.forEach(({ ring }) => ring?.remove());
    this.zones.clearLayers();
    createZoneOutlines(region).forEach((layer) => layer.addTo(this.zones));
    if (region.projection) this.scale.addTo(map);
    else this.scale.remove();
    this.closeZoom = Math.round(Math.log2(CLOSE_MAGNIFICATION / region.scenes[0].pixelSize));
    Object.assign(map.options, { minZoom: -20, maxZoom: this.closeZoom + 2 });
    this.fitScenes(region.scenes);
    map.setMinZoom(map.getZoom() - 3);
  }

  /** Paint some scenes of the region, without moving the view. */
  showScenes(shown) {
    if (shown.length === this.#scenes.length && shown.every((s, i) => s === this.#scenes[i]))
      return;
    this.#scenes = shown;
    const painted = new Set(selectPaintedScenes(shown));
    for (const scene of shown) scene.isPainted = painted.has(scene);
    this.radar.showScenes(shown);
    this.coast.showScenes([...painted].filter((scene) => scene.coast.length));
    const style = { ...OUTLINE_STYLE, color: "#8fa6bf", dashArray: "5 4" };
    this.footprints
      .clearLayers()
      .addLayer(L.polyline(shown.filter((scene) => scene.isSearched).flatMap(getFootprint), style));
    const credits = new Set(shown.map((scene) => scene.credit).filter(Boolean));
    const prefix = createElement("span", {}, [...credits].join("; ")).innerHTML;
    this.map.attributionControl.setPrefix(prefix);
  }

  /** Fit the footprints, and the zones on them that are not much larger than the scenes. */
  fitScenes(fitted = this.#scenes) {
    if (!fitted.length) return;
    const frames = mergeBounds(fitted.map((scene) => scene.bounds));
    const zoneBounds = this.zones
      .getLayers()
      .map((layer) => layer.bounds)
      .filter((b) => b.intersects(frames) && computeDiagonal(b) < 2 * computeDiagonal(frames));
    const bounds = mergeBounds([
      ...fitted.flatMap(getFootprint).map((r) => L.latLngBounds(r)),
      ...zoneBounds,
    ]);
    this.map.fitBounds(bounds, { ...FIT_PADDING, animate: false });
  }

  /** Move the "selected" or "hovered" ring to `row`. Null removes it. */
  highlightRow(kind, row) {
    this.#rings.get(kind)?.ring?.remove();
    const ring =
      row && row.scene.region === this.region
        ? L.circleMarker(row.position, {
            radius: computeMarkerRadius(row, this.map) + RING_CLEARANCE_PX,
            color: "#fff",
            weight: 2,
            fill: false,
            dashArray: kind === "hovered" ? "3 5" : null,
            renderer: this.#ringRenderer,
            interactive: false,
          }).addTo(this.map)
        : null;
    this.#rings.set(kind, { row, ring });
  }

  /** Pan `row` into the part of the map that the card does not cover. */
  revealRow(row, coveredPx) {
    const padding = { paddingTopLeft: [60, 60], paddingBottomRight: [coveredPx + 60, 60] };
    this.map.panInside(row.position, { ...padding, animate: false });
  }

  zoomToRow(row, coveredPx) {
    const { map, closeZoom } = this;
    const centre = map.project(row.position, closeZoom).add([coveredPx / 2, 0]);
    map.setView(map.unproject(centre, closeZoom), closeZoom, { animate: false });
  }

  #showTooltip(row) {
    this.map.getContainer().style.cursor = row ? "pointer" : "";
    if (!row) return this.tooltip.close();
    const parts = [row.title, mapOptional(row.length_m, formatDistance), row.status.title];
    const content = createElement("span", {}, parts.filter(Boolean).join(" · "));
    this.tooltip.setLatLng(row.position).setContent(content).openOn(this.map);
  }

  #formatCursor(point) {
    const projection = this.region?.projection;
    if (projection) return formatPosition(projection.projectToLonLat([point.lng, point.lat]), 4);
    const scene = this.#scenes.find(({ bounds }) => bounds.contains(point));
    if (!scene) return "";
    const [left, top] = scene.nodes[0][0];
    return `${scene.name} · x ${Math.floor(point.lng - left)}, y ${Math.floor(top - point.lat)}`;
  }
}
