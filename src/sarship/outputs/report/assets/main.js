// The entry point: connects the filters, the map, the timeline, the list and the card.

import { showCard } from "./card.js";
import { regions, rows, scenes, statuses } from "./data.js";
import { downloadCsv, preparePrinting, recordMapSize } from "./export.js";
import { isPressed, readFilters, setUpFilters, updateStatusCounts } from "./filters.js";
import { ListView } from "./list.js";
import { MapView } from "./map.js";
import { createSymbol } from "./markers.js";
import { formatCount, formatInteger, getElement } from "./text.js";
import { Timeline } from "./timeline.js";

let filters;
let filteredRows = [];
let selectedRow = null;

/** The card lies over the map's right side, except on a narrow screen. */
function measureCoveredWidth() {
  const card = getElement("card");
  return getComputedStyle(card).position === "absolute" ? card.offsetWidth : 0;
}

const handlers = {
  onSelect(row) {
    selectedRow = row;
    if (row && row.scene.region !== mapView.region) showRegion(row.scene.region);
    showCard(row, handlers);
    mapView.highlightRow("selected", row);
    if (row) mapView.revealRow(row, measureCoveredWidth());
    list.selectRow(row);
  },
  onHover: (row) => mapView.highlightRow("hovered", row),
  onZoom(row) {
    mapView.zoomToRow(row, measureCoveredWidth());
    getElement("map-view").scrollIntoView({ block: measureCoveredWidth() ? "nearest" : "start" });
  },
  onShowTrack(row) {
    getElement("search").value = `track:${row.track_id}`;
    [getElement("date").value, getElement("scene").value] = ["", "all"];
    applyFilters();
  },
  onMove: () => getElement("in-view").checked && listRows(),
};
const timeline = new Timeline(); // first, since the map takes the height that it leaves
const mapView = new MapView(handlers);
const list = new ListView(handlers);

function applyFilters() {
  filters = readFilters();
  const { matchesFields, matchesScene, matchesStatus, zone } = filters;
  const matchingRows = rows.filter(matchesFields);
  const rowsInScenes = matchingRows.filter((row) => matchesScene(row.scene));
  filteredRows = rowsInScenes.filter(matchesStatus);
  updateStatusCounts(rowsInScenes);
  timeline.drawCounts(matchingRows.filter(matchesStatus), zone);
  if (selectedRow && !filteredRows.includes(selectedRow)) handlers.onSelect(null);
  const regionScene = mapView.region?.scenes.find(matchesScene);
  const { region } = regionScene ?? filteredRows[0]?.scene ?? scenes.find(matchesScene) ?? mapView;
  if (region) showRegion(region);
  listRows();
  list.selectRow(selectedRow);
}

function listRows() {
  const view = getElement("in-view").checked && mapView.map.getBounds();
  const isInView = (row) => row.scene.region === mapView.region && view.contains(row.position);
  const listed = view ? filteredRows.filter(isInView) : filteredRows;
  list.showRows(listed);
  const prefix = listed.length < rows.length ? `${formatInteger(listed.length)} of ` : "";
  getElement("shown").value = prefix + formatCount(rows.length, "row");
}

function showRegion(region) {
  if (region !== mapView.region) mapView.showRegion(region);
  getElement("region").value = regions.indexOf(region);
  getElement("show-coast").hidden = !region.scenes.some((scene) => scene.coast.length);
  mapView.showScenes(region.scenes.filter(filters.matchesScene));
  mapView.markers.showRows(filteredRows.filter((row) => row.scene.region === region));
  mapView.highlightRow("selected", selectedRow);
}

function setUpMapTools() {
  const formatRegion = (region) => `${region.name} · ${formatCount(region.scenes.length, "scene")}`;
  const select = getElement("region");
  select.append(...regions.map((region, index) => new Option(formatRegion(region), index)));
  select.hidden = regions.length < 2;
  select.addEventListener("change", () => {
    const region = regions[select.value];
    if (!region.scenes.some(filters.matchesScene)) {
      [getElement("date").value, getElement("scene").value] = ["", "all"];
    }
    handlers.onSelect(null);
    mapView.showRegion(region);
    applyFilters();
  });
  getElement("tools").hidden = !regions.length;
  getElement("scene").addEventListener("change", () => mapView.fitScenes());
  getElement("fit").addEventListener("click", () => mapView.fitScenes());
  for (const [id, layer] of [
    ["show-radar", mapView.radar],
    ["show-coast", mapView.coast],
  ]) {
    getElement(id).addEventListener("click", ({ target }) => {
      target.ariaPressed = !isPressed(target);
      if (isPressed(target)) layer.addTo(mapView.map);
      else layer.remove();
    });
  }
}

function setUpTabs() {
  const tabs = document.querySelectorAll("[data-tab]");
  for (const tab of tabs) {
    tab.addEventListener("click", () => {
      tabs.forEach((other) => (other.ariaPressed = other === tab));
      const panelId = tab.getAttribute("aria-controls");
      for (const panel of document.querySelectorAll(".panel")) panel.hidden = panel.id !== panelId;
      list.showChips(tab.dataset.tab === "chips");
    });
  }
}

function setUpExport() {
  getElement("export").addEventListener("click", () => downloadCsv(list.rows));
  mapView.map.on("resize", ({ newSize }) => recordMapSize(newSize));
  recordMapSize(mapView.map.getSize());
  addEventListener("beforeprint", () => {
    const caption = [getElement("shown").value, filters.description].filter(Boolean).join(": ");
    preparePrinting(list.rows, caption);
  });
  addEventListener("afterprint", () => getElement("printed-rows").replaceChildren());
}

function handleKey({ key, target, ctrlKey, metaKey }) {
  if (key === "Escape") handlers.onSelect(null);
  const step = { "[": -1, "]": 1 }[key];
  if (step && !metaKey && !ctrlKey && target.id !== "search") timeline.stepDate(step);
}

function signalReady() {
  requestAnimationFrame(() => (document.body.dataset.ready = Math.round(performance.now())));
}

for (const node of document.querySelectorAll("[data-status]")) {
  node.querySelector("span").prepend(createSymbol(statuses[node.dataset.status]));
}
setUpFilters(applyFilters);
setUpMapTools();
setUpTabs();
setUpExport();
document.addEventListener("keydown", handleKey);
applyFilters();
if (mapView.radar.isLoading()) mapView.radar.once("load", signalReady);
else signalReady();
