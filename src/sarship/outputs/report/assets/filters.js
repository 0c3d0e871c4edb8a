// The filter controls. They hold the state, which is read from them at every update.

import { dates, hasField, scenes, statuses, zones } from "./data.js";
import { formatCount, formatInteger, formatMmsi, getElement, mapOptional } from "./text.js";

export const isPressed = (button) => button.ariaPressed === "true";
const statusButtons = [...getElement("counts").children];

function matchesWord(row, word) {
  if (/^#\d+$/.test(word)) return word === `#${row.id}`;
  if (/^track:\d+$/.test(word)) return word === `track:${row.track_id}`;
  row.searchText ??= [
    row.ais_name,
    mapOptional(row.mmsi, formatMmsi),
    row.ais_type,
    row.ais_flag,
    row.status.title,
    row.zone,
    scenes.length > 1 ? row.scene.name : "",
  ]
    .join(" ")
    .toLowerCase();
  return row.searchText.includes(word);
}

/** Return the controls' values, and a predicate for each group that a count may leave out. */
export function readFilters() {
  const [search, zone, date] = ["search", "zone", "date"].map((id) => getElement(id).value);
  const [minLength, minScore] = ["min-length", "min-score"].map((id) => +getElement(id).value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const selectedScene = scenes[getElement("scene").value];
  const isNewOnly = getElement("new-only").checked;
  const selectedStatuses = statusButtons.filter(isPressed).map((b) => statuses[b.dataset.status]);
  const description = [
    selectedStatuses.map((status) => status.title).join(" or "),
    date,
    zone,
    selectedScene?.name,
    search.trim() && `"${search.trim()}"`,
    minLength && `length ≥ ${minLength} m`,
    minScore && `score ≥ ${minScore}`,
    isNewOnly && "new",
    getElement("in-view").checked && "in view",
  ];
  return {
    zone,
    description: description.filter(Boolean).join(", "),
    matchesStatus: (row) => !selectedStatuses.length || selectedStatuses.includes(row.status),
    matchesScene: (scene) =>
      (!date || scene.date === date) && (!selectedScene || scene === selectedScene),
    matchesFields: (row) =>
      (!zone || row.isInZone(zone)) &&
      (!isNewOnly || row.isNew) &&
      (!minLength || row.length_m >= minLength) &&
      (!minScore || row.score >= minScore) &&
      words.every((word) => matchesWord(row, word)),
  };
}

/** Show how many of `countedRows` each status has. */
export function updateStatusCounts(countedRows) {
  const counts = new Map();
  for (const { status } of countedRows) counts.set(status.key, (counts.get(status.key) ?? 0) + 1);
  for (const button of statusButtons) {
    button.querySelector("b").textContent = formatInteger(counts.get(button.dataset.status) ?? 0);
  }
}

export function setUpFilters(onChange) {
  for (const button of statusButtons) {
    button.addEventListener("click", ({ shiftKey, ctrlKey, metaKey }) => {
      const isAdditive = shiftKey || ctrlKey || metaKey;
      const others = statusButtons.filter((other) => other !== button);
      button.ariaPressed = !isPressed(button) || (!isAdditive && others.some(isPressed));
      if (!isAdditive) others.forEach((other) => (other.ariaPressed = false));
      onChange();
    });
  }
  const sceneOptions = scenes.map((scene, index) => new Option(scene.name, index));
  getElement("scene").append(
    new Option(`All ${formatCount(scenes.length, "scene")}`, "all"),
    ...sceneOptions,
  );
  getElement("scene").hidden = scenes.length < 2 || scenes.length === dates.length;
  getElement("zone").append(
    new Option("Anywhere", ""),
    ...zones.map(({ name }) => new Option(name, name)),
  );
  getElement("zone").hidden = !zones.length || (zones.length === 1 && !hasField("zone"));
  getElement("min-length").parentNode.hidden = !hasField("length_m");
  getElement("new-only").parentNode.hidden = dates.length < 2 || !hasField("first_seen");
  if (!hasField("mmsi")) {
    getElement("search").placeholder = scenes.length > 1 ? "Scene, #id" : "#id";
  }
  for (const id of ["filters", "date"]) getElement(id).addEventListener("input", onChange);
}
