// The table and the chip gallery. Both are virtualised: only the visible rows are in the DOM.

import { createChipCanvas } from "./card.js";
import { hasField, scenes } from "./data.js";
import { createSymbol } from "./markers.js";
import {
  createElement,
  createTwoLines,
  formatDistance,
  formatInteger,
  formatLatitude,
  formatLongitude,
  getElement,
  mapOptional,
} from "./text.js";

const createPositionLines = ({ lat, lon }) => [
  formatLatitude(lat, 4),
  createElement("br"),
  formatLongitude(lon, 4),
];
const createNumericColumn = (title, field, widthPx, format) => ({
  title,
  width: `${widthPx}px`,
  className: "number",
  visible: hasField(field),
  getKey: (row) => row[field],
  createCell: (row) => [mapOptional(row[field], format)],
});

const hasVessels = hasField("mmsi") || hasField("ais_name");

/** Columns that are empty in every row are omitted. */
const COLUMNS = [
  {
    width: "40px",
    visible: scenes.some((scene) => scene.hasPixelMesh),
    createCell: (row) => [row.chip && createChipCanvas(row, 40, 5)],
  },
  {
    title: "Status",
    width: "minmax(100px, 1fr)",
    visible: true,
    getKey: (row) => row.status.rank,
    createCell: (row) => [
      createSymbol(row.status),
      ...createTwoLines(
        row.status.title,
        [mapOptional(row.id, (id) => `#${id}`), row.zone].filter(Boolean).join(" · "),
      ),
    ],
  },
  {
    title: "Vessel",
    width: "minmax(104px, 2fr)",
    visible: hasVessels,
    getKey: (row) => row.vessel,
    createCell: (row) =>
      row.vessel
        ? createTwoLines(row.vessel, row.ais_type)
        : [mapOptional(row.lat, () => createElement("small", {}, ...createPositionLines(row)))],
  },
  {
    title: hasField("time") ? "Date" : "Scene",
    width: hasField("time") ? "72px" : "minmax(60px, 2fr)",
    visible: scenes.length > 1,
    getKey: (row) => row.time ?? row.scene.name,
    createCell: (row) => [
      createElement("small", { title: row.scene.name }, row.time?.slice(0, 10) ?? row.scene.name),
    ],
  },
  {
    title: "Position",
    width: "84px",
    className: "number",
    visible: hasField("lat") && !hasVessels && scenes.length === 1,
    getKey: (row) => row.lat,
    createCell: (row) => mapOptional(row.lat, () => createPositionLines(row)) ?? [],
  },
  {
    ...createNumericColumn(
      "Box",
      "box",
      110,
      (box) => `${formatInteger(box.width)} × ${formatInteger(box.height)} px`,
    ),
    visible: !hasField("length_m"),
    getKey: (row) => mapOptional(row.box, (box) => box.width * box.height),
  },
  createNumericColumn("Length", "length_m", 52, formatDistance),
  createNumericColumn("Shore", "shore_distance_m", 62, formatDistance),
  {
    ...createNumericColumn("Nearest", "nearest_ship_m", 56, formatDistance),
    hint: "Distance to the nearest other ship",
  },
  createNumericColumn("Score", "score", 44, (score) => score.toFixed(2)),
].filter((column) => column.visible);

const ROW_PX = 46;
const TILE_MIN_PX = 124;
const CAPTION_PX = 20;

function createTableRow(row) {
  const cells = COLUMNS.map(({ className = "", createCell }) =>
    createElement("div", { role: "gridcell", className }, ...createCell(row)),
  );
  return createElement("div", { className: "row" }, ...cells);
}

function createChipTile(row, widthPx) {
  const caption = [row.vessel ?? `#${row.id}`, mapOptional(row.length_m, formatDistance)]
    .filter(Boolean)
    .join(" · ");
  const label = createElement("div", { title: caption }, createSymbol(row.status), caption);
  return createElement("div", { className: "tile" }, createChipCanvas(row, widthPx, 12), label);
}

export class ListView {
  rows = [];
  #sourceRows = [];
  #nodes = new Map();
  #order = { column: COLUMNS[1], sign: 1 };
  #showsChips = false;
  #selected = null;

  constructor(handlers) {
    this.handlers = handlers;
    this.container = getElement("list");
    const widths = COLUMNS.map(({ width }) => width);
    const minWidthPx = widths.reduce((sum, width) => sum + +width.match(/\d+/)[0] + 8, 16);
    this.container.style.setProperty("--columns", widths.join(" "));
    this.container.style.setProperty("--min-width", `${minWidthPx}px`);
    for (const column of COLUMNS) {
      const { title, hint = "", className = "" } = column;
      const button =
        title &&
        createElement("button", { title: hint, onclick: () => this.#sortByColumn(column) }, title);
      column.header = createElement("div", { role: "columnheader", className }, button);
      getElement("columns").append(column.header);
    }
    this.container.addEventListener("scroll", () => this.#drawRows());
    this.container.addEventListener("mouseleave", () => handlers.onHover(null));
    this.container.addEventListener("keydown", (event) => this.#handleKey(event));
    new ResizeObserver(() => this.#redrawRows()).observe(this.container);
  }

  showRows(sourceRows, showsChips = this.#showsChips) {
    const { column, sign } = this.#order;
    const keyed = sourceRows.map((row) => [column.getKey(row), row]);
    // Unknown values go last in either direction.
    keyed.sort(([a], [b]) => (a == null) - (b == null) || sign * ((a > b) - (a < b)));
    [this.rows, this.#sourceRows, this.#showsChips] = [
      keyed.map(([, row]) => row),
      sourceRows,
      showsChips,
    ];
    for (const { header } of COLUMNS) header.ariaSort = null;
    column.header.ariaSort = sign > 0 ? "ascending" : "descending";
    this.container.classList.toggle("gallery", showsChips);
    this.container.ariaRowCount = this.rows.length;
    getElement("empty").hidden = this.rows.length > 0;
    this.container.scrollTop = 0;
    this.#redrawRows();
  }

  showChips(showsChips) {
    this.showRows(this.#sourceRows, showsChips);
    this.selectRow(this.#selected);
  }

  selectRow(row) {
    this.#selected = row;
    const index = this.rows.indexOf(row);
    if (index >= 0) {
      const { columnCount, height } = this.#computeLayout();
      const top = Math.floor(index / columnCount) * height;
      const minScrollTop =
        top + height + getElement("columns").offsetHeight - this.container.clientHeight;
      this.container.scrollTop = Math.min(Math.max(this.container.scrollTop, minScrollTop), top);
    }
    this.#drawRows();
  }

  #sortByColumn(column) {
    const first = column.className === "number" ? -1 : 1;
    this.#order = { column, sign: column === this.#order.column ? -this.#order.sign : first };
    this.showRows(this.#sourceRows);
  }

  #handleKey(event) {
    const { columnCount } = this.#computeLayout();
    const step = { ArrowDown: columnCount, ArrowUp: -columnCount, ArrowRight: 1, ArrowLeft: -1 }[
      event.key
    ];
    const index = this.rows.indexOf(this.#selected);
    if (event.key === "Enter" && event.target === this.container && index >= 0) {
      this.handlers.onZoom(this.#selected);
    }
    if (!step) return;
    event.preventDefault();
    const next = this.rows[index < 0 ? 0 : index + step];
    if (next) this.handlers.onSelect(next);
  }

  #computeLayout() {
    const columnCount = this.#showsChips
      ? Math.max(1, Math.floor(this.container.clientWidth / TILE_MIN_PX))
      : 1;
    const width = Math.floor(this.container.clientWidth / columnCount);
    return { columnCount, width, height: this.#showsChips ? width + CAPTION_PX : ROW_PX };
  }

  #redrawRows() {
    this.#nodes.clear();
    getElement("rows").replaceChildren();
    this.#drawRows();
  }

  #drawRows() {
    const { columnCount, width, height } = this.#computeLayout();
    getElement("rows").style.height = `${Math.ceil(this.rows.length / columnCount) * height}px`;
    const first = Math.max(0, Math.floor(this.container.scrollTop / height) - 2) * columnCount;
    const end = Math.min(
      first + (Math.ceil(this.container.clientHeight / height) + 5) * columnCount,
      this.rows.length,
    );
    for (const [index, node] of this.#nodes) {
      if ((index < first || index >= end) && this.#nodes.delete(index)) node.remove();
    }
    for (let index = first; index < end; index++) {
      const row = this.rows[index];
      if (!this.#nodes.has(index)) {
        const node = this.#showsChips ? createChipTile(row, width) : createTableRow(row);
        const box = {
          left: (index % columnCount) * width,
          top: Math.floor(index / columnCount) * height,
          ...(this.#showsChips && { width }),
          height,
        };
        for (const [name, px] of Object.entries(box)) node.style[name] = `${px}px`;
        Object.assign(node, { role: "row", ariaRowIndex: index + 1 });
        node.addEventListener("click", () => this.handlers.onSelect(row));
        node.addEventListener("dblclick", () => this.handlers.onZoom(row));
        node.addEventListener("mouseenter", () => this.handlers.onHover(row));
        getElement("rows").insertBefore(node, this.#findNextNode(index));
        this.#nodes.set(index, node);
      }
      this.#nodes.get(index).ariaSelected = row === this.#selected;
    }
  }

  /** Keeps the nodes in reading order, whichever way the list scrolls. */
  #findNextNode(index) {
    return [...getElement("rows").children].find((node) => node.ariaRowIndex > index + 1) ?? null;
  }
}
