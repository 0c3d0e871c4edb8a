// The card of the selected row, and chips rotated to the map's orientation.

import { aisReasons, dates, scenes } from "./data.js";
import { drawPatch, getChipPatch } from "./layers.js";
import { createSymbol } from "./markers.js";
import {
  createElement,
  formatAngle,
  formatBox,
  formatDistance,
  formatInteger,
  formatLatLon,
  formatMmsi,
  formatTime,
  getElement,
  mapOptional,
} from "./text.js";

const BOX_CLEARANCE_PX = 2;
const CARD_CHIP_PX = 250;

/** A square canvas around the box, with `marginPx` of the scene's pixels on every side. */
export function createChipCanvas(row, sidePx, marginPx, drawsBox = false) {
  const side = Math.round(sidePx * devicePixelRatio);
  const canvas = createElement("canvas", { width: side, height: side });
  const context = canvas.getContext("2d");
  context.fillStyle = "#070b10";
  context.fillRect(0, 0, side, side);
  if (!row.chip) return canvas;
  const patch = getChipPatch(row);
  const pixel = Math.hypot(patch.matrix.a, patch.matrix.b);
  const scale = side / pixel / (Math.max(row.box.width, row.box.height) + 2 * marginPx);
  const canvasMatrix = new DOMMatrix([scale, 0, 0, -scale, side / 2, side / 2]);
  canvasMatrix.translateSelf(-row.position.lng, -row.position.lat);
  row.chip.loadImage().then((image) => {
    drawPatch(context, canvasMatrix, image, row.chip, patch);
    if (!drawsBox) return;
    const { left, top, width, height } = row.box;
    const gap = BOX_CLEARANCE_PX;
    context.strokeStyle = row.status.colour;
    context.lineWidth = devicePixelRatio / (scale * pixel);
    context.strokeRect(left - gap, top - gap, width + 2 * gap, height + 2 * gap);
    if (row.scene.region.projection) drawScaleBar(context, sidePx, scale / devicePixelRatio);
  });
  return canvas;
}

function drawScaleBar(context, sidePx, pxPerM) {
  const longest = sidePx / 3 / pxPerM;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const length = decade * [5, 2, 1].find((digit) => digit * decade <= longest);
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(context, {
    fillStyle: "#fff",
    font: "11px sans-serif",
    shadowColor: "#000",
    shadowBlur: 3,
  });
  context.fillRect(8, sidePx - 10, length * pxPerM, 2);
  context.fillText(formatDistance(length), 8, sidePx - 15);
}

function createPositionField(row) {
  const text = createElement("span", {}, formatLatLon(row));
  const button = createElement("button", { id: "copy", ariaLabel: "Copy the position" }, "Copy");
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Press Ctrl+C"; // a page served over plain HTTP has no clipboard API
    }
  });
  return [text, " ", button];
}

function createTrackField(row, onShowTrack) {
  const [first, last] = [row.first_seen, row.last_seen].map((time) => formatTime(time, 10));
  if (first === last) return "on this date only";
  const button = createElement("button", { id: "track", onclick: () => onShowTrack(row) }, "List");
  return [`${first} to ${last} `, button];
}

function listProperties(row, onShowTrack) {
  const formatSize = (length) =>
    row.width_m == null
      ? formatDistance(length)
      : `${formatInteger(length)} × ${formatDistance(row.width_m)}`;
  const formatAxis = (deg) => `${formatAngle(deg)} or ${formatAngle(deg + 180)}`;
  const formatMotion = (knots) =>
    [`${knots.toFixed(1)} kn`, mapOptional(row.ais_course_deg, formatAngle)]
      .filter(Boolean)
      .join(", ");
  const formatDeclaredLength = (m) =>
    formatDistance(m) + (row.length_mismatch ? ", unlike the measured size" : "");
  const hasTrack = dates.length > 1 && row.first_seen && row.last_seen;
  return Object.entries({
    Position: mapOptional(row.lat, () => createPositionField(row)),
    UTC: mapOptional(row.time, (time) => formatTime(time, 19)),
    Zone: row.zone,
    Seen: hasTrack ? createTrackField(row, onShowTrack) : null,
    MMSI: mapOptional(row.mmsi, formatMmsi),
    Type: row.ais_type,
    Flag: row.ais_flag,
    [row.box ? "Size" : "Length"]: mapOptional(row.length_m, formatSize),
    "AIS length": mapOptional(row.ais_length_m, formatDeclaredLength),
    "AIS motion": mapOptional(row.ais_speed_kn, formatMotion),
    Axis: mapOptional(row.heading_deg, formatAxis),
    "To shore": mapOptional(row.shore_distance_m, formatDistance),
    "To next ship": mapOptional(row.nearest_ship_m, formatDistance),
    "To AIS": mapOptional(row.ais_distance_m, formatDistance),
    Score: row.score?.toFixed(2),
    Contrast: mapOptional(row.contrast_db, (db) => `${Math.round(db)} dB`),
    Polarisations: row.polarisations,
    Pixels: mapOptional(row.box, formatBox),
    Scene: scenes.length > 1 ? row.scene.name : null,
  }).filter(([, value]) => value != null);
}

export function showCard(row, { onSelect, onZoom, onShowTrack }) {
  const card = getElement("card");
  if (card.contains(document.activeElement)) getElement("list").focus({ preventScroll: true });
  card.hidden = !row;
  if (!row) return;
  const properties = listProperties(row, onShowTrack).flatMap(([name, value]) => [
    createElement("dt", {}, name),
    createElement("dd", {}, ...[value].flat()),
  ]);
  const reason =
    row.status.key === "unknown" && (aisReasons[row.ais_reason]?.[1] ?? row.ais_reason);
  card.replaceChildren(
    createElement("h2", {}, createSymbol(row.status), row.title),
    createElement(
      "button",
      { id: "close", ariaLabel: "Close", onclick: () => onSelect(null) },
      "×",
    ),
    createElement("p", {}, reason || row.status.meaning),
    createElement(
      "figure",
      {},
      row.chip && createChipCanvas(row, CARD_CHIP_PX, 17, true),
      createElement("button", { id: "zoom", onclick: () => onZoom(row) }, "Zoom in on the map"),
    ),
    createElement("dl", { className: "properties" }, ...properties),
  );
  card.scrollTop = 0;
}
