// The chart of ships by date, and the controls that step through the dates.

import { dates, getCoverage, scenes, statuses, zones } from "./data.js";
import { createElement, formatCount, formatInteger, getElement } from "./text.js";

const SHIP_STATUSES = ["dark", "matched", "unknown", "ship"].map((key) => statuses[key]);
/** Up to this many dates, each bar is wide enough for its count. */
const MAX_LABELLED_DATES = 16;

const MAX_COVERAGES = new Map(
  zones.map(({ name }) => [
    name,
    Math.max(...dates.map((date) => getCoverage(date, name).fraction)),
  ]),
);

/** Each zone's coverage on `date`: that of `zoneName`, or of every zone if it is empty. */
const listCoverages = (date, zoneName) =>
  zones
    .filter(({ name }) => !zoneName || name === zoneName)
    .map(({ name }) => ({ name, ...getCoverage(date, name) }));

function formatCoverages(coverages) {
  const parts = coverages
    .toSorted((a, b) => a.fraction - b.fraction)
    .map(({ name, fraction, isLowerBound }) => {
      const percentage = fraction > 0 && fraction < 0.01 ? "<1" : Math.round(100 * fraction);
      return `${isLowerBound ? "≥" : ""}${percentage}% of ${name}`;
    });
  return parts.length ? `water searched: ${parts.join(", ")}` : null;
}

export class Timeline {
  #select = getElement("date");

  constructor() {
    getElement("timeline").hidden = dates.length < 2;
    getElement("bars").classList.toggle("dense", dates.length > MAX_LABELLED_DATES);
    const options = dates.map((date) => new Option(date));
    this.#select.append(new Option(`All ${formatCount(dates.length, "date")}`, ""), ...options);
    [getElement("first-date").textContent, getElement("last-date").textContent] = [
      dates[0],
      dates.at(-1),
    ];
    getElement("previous-date").addEventListener("click", () => this.stepDate(-1));
    getElement("next-date").addEventListener("click", () => this.stepDate(1));
    getElement("bars").addEventListener("click", ({ target }) => {
      const date = target.closest("[data-date]")?.dataset.date;
      if (date) this.#selectDate(date === this.#select.value ? "" : date);
    });
  }

  /** Steps through "all dates" at either end. */
  stepDate(step) {
    const { options, selectedIndex } = this.#select;
    if (dates.length < 2) return;
    this.#selectDate(options[(selectedIndex + step + options.length) % options.length].value);
  }

  /** Draw one bar per date for `countedRows`, which every filter but the date has been applied to. */
  drawCounts(countedRows, zoneName) {
    if (dates.length < 2) return;
    const counts = new Map(dates.map((date) => [date, SHIP_STATUSES.map(() => 0)]));
    for (const { scene, status } of countedRows) {
      const index = SHIP_STATUSES.indexOf(status);
      if (index >= 0 && scene.date) counts.get(scene.date)[index]++;
    }
    const totals = dates.map((date) => counts.get(date).reduce((a, b) => a + b));
    const maximum = Math.max(1, ...totals);
    const imagedDates = new Set(scenes.filter((scene) => scene.isSearched).map(({ date }) => date));
    const bars = dates.map((date, index) => {
      const coverages = listCoverages(date, zoneName);
      // Without a zone filter, the counts include ships that lie outside every zone.
      const isImaged = zoneName ? coverages[0].fraction > 0 : imagedDates.has(date);
      const count = isImaged || totals[index] ? formatCount(totals[index], "ship") : "not imaged";
      const title = [`${date}: ${count}`, formatCoverages(coverages)].filter(Boolean).join("; ");
      const label = isImaged || totals[index] ? formatInteger(totals[index]) : "–";
      const bar = createElement("div", { title }, createElement("span", {}, label));
      for (const [statusIndex, value] of [...counts.get(date).entries()].reverse()) {
        if (!value) continue;
        const segment = bar.appendChild(createElement("i"));
        segment.style.height = `calc((100% - 18px) * ${value / maximum})`;
        segment.style.background = SHIP_STATUSES[statusIndex].colour;
      }
      // Among several zones, one that is never fully imaged would hatch every bar.
      const isPartial = coverages.some(
        ({ name, fraction }) =>
          fraction < 0.95 * (coverages.length > 1 ? MAX_COVERAGES.get(name) : 1),
      );
      bar.className = !isImaged ? "not-imaged" : isPartial ? "partial" : "";
      bar.ariaCurrent = date === this.#select.value ? "date" : null;
      bar.dataset.date = date;
      return bar;
    });
    getElement("bars").replaceChildren(...bars);
    const hasHatching = bars.some((bar) => bar.className);
    getElement("date-summary").value =
      bars[dates.indexOf(this.#select.value)]?.title ??
      `Ships by date, up to ${formatInteger(maximum)}${hasHatching ? "; hatched: partly or not imaged" : ""}`;
  }

  #selectDate(date) {
    this.#select.value = date;
    this.#select.dispatchEvent(new Event("input", { bubbles: true }));
  }
}
