// From a scene's pixels to a map's plane, whose x runs east and y north.

const EARTH_DIAMETER_M = 2 * 6371008.8;
const RADIAN = Math.PI / 180;
const { sin, cos } = Math;

/** Stereographic, in metres from a centre: conformal, and valid at the poles and across 180°. */
export function createStereographicProjection([lon0, lat0]) {
  const [sin0, cos0] = [sin(lat0 * RADIAN), cos(lat0 * RADIAN)];
  return {
    projectToPlane([lon, lat]) {
      const [east, north] = [(lon - lon0) * RADIAN, lat * RADIAN];
      const toward = cos(north) * cos(east);
      const scale = EARTH_DIAMETER_M / (1 + sin0 * sin(north) + cos0 * toward);
      return [scale * cos(north) * sin(east), scale * (cos0 * sin(north) - sin0 * toward)];
    },
    /** Longitudes stay within 180° of the centre's. */
    projectToLonLat([x, y]) {
      const radius = Math.hypot(x, y) || 1e-9;
      const arc = 2 * Math.atan(radius / EARTH_DIAMETER_M);
      const east = Math.atan2(x * sin(arc), radius * cos0 * cos(arc) - y * sin0 * sin(arc));
      const north = Math.asin(cos(arc) * sin0 + (y * sin(arc) * cos0) / radius);
      return [lon0 + east / RADIAN, north / RADIAN];
    },
  };
}

/** Return a bilinear function from scene pixels to the plane, through the mesh `nodes`. */
export function createInterpolator(nodes, { width, height }) {
  const locateCell = (fraction, count) => {
    const index = Math.max(0, Math.min(Math.floor(fraction * (count - 1)), count - 2));
    return [index, fraction * (count - 1) - index];
  };
  return (x, y) => {
    const [column, u] = locateCell(x / width, nodes[0].length);
    const [row, v] = locateCell(y / height, nodes.length);
    const interpolateRow = (line, axis) =>
      line[column][axis] * (1 - u) + line[column + 1][axis] * u;
    return [0, 1].map(
      (axis) =>
        interpolateRow(nodes[row], axis) * (1 - v) + interpolateRow(nodes[row + 1], axis) * v,
    );
  };
}

const getCorners = ({ left, top, width, height }) => [
  [left, top],
  [left + width, top],
  [left + width, top + height],
  [left, top + height],
];

/** Return a pixel rectangle with its affine matrix to the plane, and its bounds there. */
export function createPatch(scene, rectangle) {
  const { left, top, width, height } = rectangle;
  const [x, y] = [left + width / 2, top + height / 2];
  const computeSlope = (from, to, length) => to.map((end, axis) => (end - from[axis]) / length);
  const matrix = new DOMMatrix([
    ...computeSlope(scene.projectToPlane(left, y), scene.projectToPlane(left + width, y), width),
    ...computeSlope(scene.projectToPlane(x, top), scene.projectToPlane(x, top + height), height),
    ...scene.projectToPlane(x, y),
  ]).translate(-x, -y);
  const bounds = L.bounds(getCorners(rectangle).map((corner) => scene.projectToPlane(...corner)));
  return { ...rectangle, matrix, bounds };
}

/** Leaflet's CRS.Simple names y "lat" and x "lng". */
export const convertToLatLng = ([x, y]) => L.latLng(y, x);
