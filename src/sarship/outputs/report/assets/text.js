// Text formatting and DOM helpers. Data enters the page only as text nodes, never as markup.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

/** Apply `transform`, or return null if `value` is null. */
export const mapOptional = (value, transform) => (value == null ? null : transform(value));

export const formatInteger = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
export const formatCount = (count, noun) =>
  `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatDistance = (m) =>
  m < 1000 ? `${formatInteger(m)} m` : `${(m / 1000).toFixed(1)} km`;
export const formatAngle = (deg) => `${Math.round(deg)}°`;
export const formatMmsi = (mmsi) => String(mmsi).padStart(9, "0");
const wrapLongitude = (lon) => ((((lon + 180) % 360) + 360) % 360) - 180;
export const formatLatitude = (lat, digits) =>
  `${Math.abs(lat).toFixed(digits)}°${lat < 0 ? "S" : "N"}`;
export const formatLongitude = (lon, digits) =>
  `${Math.abs(wrapLongitude(lon)).toFixed(digits)}°${wrapLongitude(lon) < 0 ? "W" : "E"}`;
export const formatPosition = ([lon, lat], digits) =>
  `${formatLatitude(lat, digits)} ${formatLongitude(lon, digits)}`;
export const formatLatLon = ({ lat, lon }) => `${lat.toFixed(5)}, ${lon.toFixed(5)}`;
/** The first `length` characters of an ISO 8601 time. */
export const formatTime = (time, length) => time.slice(0, length).replace("T", " ");
export const formatBox = ({ left, top, width, height }) =>
  `${Math.round(width)} × ${Math.round(height)} at ${Math.round(left)}, ${Math.round(top)}`;

export const createTwoLines = (first, second) => [
  first,
  mapOptional(second || null, (text) => createElement("small", {}, text)),
];
