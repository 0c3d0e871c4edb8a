// The listed rows as a CSV file, and as a table for printing.

import { aisReasons, fields, hasField, scenes } from "./data.js";
import { createSymbol } from "./markers.js";
import {
  createElement,
  createTwoLines,
  formatBox,
  formatDistance,
  formatLatLon,
  formatMmsi,
  formatTime,
  getElement,
  mapOptional,
} from "./text.js";

/** The printable width of an A4 or Letter page, in CSS pixels. */
const PAGE_WIDTH_PX = 700;
const MAX_PRINTED_MAP_HEIGHT_PX = 600;

/** Quote as RFC 4180 does, and put an apostrophe before text that a spreadsheet would run. */
function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
  // A spreadsheet may split at semicolons too, which would expose a formula after one.
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Save the fields of a result file, and each row's status. */
export function downloadCsv(listedRows) {
  const records = listedRows.map((row) => [
    ...fields.map((name) => (name === "source" ? row.scene.name : row[name])),
    row.status.key,
  ]);
  const lines = [[...fields, "status"], ...records].map(
    (r) => `${r.map(formatCsvCell).join(",")}\r\n`,
  );
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  createElement("a", { href, download: "ships.csv" }).click();
  URL.revokeObjectURL(href);
}

const PRINTED_COLUMNS = [
  [
    "",
    scenes.some((scene) => scene.hasPixelMesh),
    (row) => row.chip && createElement("img", { src: row.chip.url, alt: "" }),
  ],
  ["No.", true, (row) => mapOptional(row.id, (id) => `#${id}`)],
  ["Status", true, (row) => [createSymbol(row.status), row.status.title, formatReason(row)]],
  [
    "Vessel",
    hasField("mmsi") || hasField("ais_name"),
    (row) => createTwoLines(row.ais_name, mapOptional(row.mmsi, formatMmsi)),
  ],
  ["Scene", scenes.length > 1 && !hasField("time"), (row) => row.scene.name],
  ["UTC", hasField("time"), (row) => mapOptional(row.time, (time) => formatTime(time, 16))],
  ["Position", hasField("lat"), (row) => mapOptional(row.lat, () => formatLatLon(row))],
  ["Box", !hasField("lat"), (row) => mapOptional(row.box, formatBox)],
  ["Zone", hasField("zone"), (row) => row.zone],
  ["Length", hasField("length_m"), (row) => mapOptional(row.length_m, formatDistance)],
  ["Score", true, (row) => row.score?.toFixed(2)],
].filter(([, isVisible]) => isVisible);

function formatReason({ ais_reason }) {
  return mapOptional(ais_reason, (key) => createElement("small", {}, aisReasons[key]?.[0] ?? key));
}

/** Build the full table, since the list holds only its visible rows. */
export function preparePrinting(listedRows, caption) {
  const createRow = (tag, cells) =>
    createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, ...[cell].flat())));
  const body = createElement("tbody");
  for (const row of listedRows) {
    body.append(
      createRow(
        "td",
        PRINTED_COLUMNS.map(([, , createCell]) => createCell(row)),
      ),
    );
  }
  getElement("printed-rows").replaceChildren(
    createElement("caption", {}, caption),
    createElement(
      "thead",
      {},
      createRow(
        "th",
        PRINTED_COLUMNS.map(([title]) => title),
      ),
    ),
    body,
  );
}

/** Printing keeps the map's size on screen, since its tiles could not be repainted in time. */
export function recordMapSize({ x, y }) {
  const scale = Math.min(PAGE_WIDTH_PX / x, MAX_PRINTED_MAP_HEIGHT_PX / y);
  const properties = { "--map-width": `${x}px`, "--map-height": `${y}px`, "--map-scale": scale };
  for (const entry of Object.entries(properties))
    getElement("map-view").style.setProperty(...entry);
}
