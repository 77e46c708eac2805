// edge_runtime/photo/framing.py for the browser. A box is [left, top, right, bottom], in fractions.

const BLACK_BELOW = 40;
const [FLAT_WITHIN, PLAIN_WITHIN, EDGE_BEYOND] = [2, 10, 25];
const STRAY_SHARE = 32;
const LEAST_KEPT_SHARE = 5;
const LAYERS = 2;
const PLACED_SIDE = 28;

export const isWhole = ([left, top, right, bottom]) => right - left === 1 && bottom - top === 1;

/** `offsetOf(line, along)` is where a pixel's bytes begin. */
function surroundLines(rgb, lines, length, offsetOf) {
  const colour = [0, 1, 2].map((channel) => {
    let sum = 0;
    for (let along = 0; along < length; along++) sum += rgb[offsetOf(0, along) + channel];
    return Math.floor(sum / length);
  });
  const isBlack = Math.max(...colour) < BLACK_BELOW;
  const strays = (line, within) => {
    const isStray = (value, own) => (isBlack ? value >= BLACK_BELOW : Math.abs(value - own) > within);
    let count = 0;
    for (let along = 0; along < length; along++) {
      const at = offsetOf(line, along);
      count += colour.some((own, channel) => isStray(rgb[at + channel], own));
    }
    return count;
  };
  let plain = 0;
  while (plain < lines && strays(plain, PLAIN_WITHIN) * STRAY_SHARE <= length) plain++;
  if (!plain) return 0;
  const count = Math.min(plain + 1, lines);
  const isFlat = strays(0, FLAT_WITHIN) * STRAY_SHARE <= length;
  const hasEdge = count < lines && 2 * strays(count, EDGE_BEYOND) > length;
  return isFlat || hasEdge ? count : 0;
}

/** What is left of a photo, squashed to a square, without the surround at each side. */
export function insideSurround(rgb, side) {
  let [left, top, right, bottom] = [0, 0, side, side];
  const at = (x, y) => 3 * (y * side + x);
  for (let layer = 0; layer < LAYERS; layer++) {
    const [width, height] = [right - left, bottom - top];
    const cuts = [
      surroundLines(rgb, width, height, (line, along) => at(left + line, top + along)),
      surroundLines(rgb, height, width, (line, along) => at(left + along, top + line)),
      surroundLines(rgb, width, height, (line, along) => at(right - 1 - line, top + along)),
      surroundLines(rgb, height, width, (line, along) => at(left + along, bottom - 1 - line)),
    ];
    const kept = Math.min(width - cuts[0] - cuts[2], height - cuts[1] - cuts[3]);
    if (!cuts.some(Boolean) || kept * LEAST_KEPT_SHARE < side) break;
    [left, top, right, bottom] = [left + cuts[0], top + cuts[1], right - cuts[2], bottom - cuts[3]];
  }
  return [left, top, right, bottom].map((edge) => edge / side);
}

/** One axis of `placed`. */
function spread(values, start, end) {
  const result = new Array(PLACED_SIDE).fill(0);
  const width = end - start;
  for (let cell = 0; cell < PLACED_SIDE; cell++) {
    const place = Math.min(Math.max(((cell + 0.5) * values.length) / PLACED_SIDE - 0.5, 0), values.length - 1);
    const value = values[Math.floor(place)] * (1 - (place % 1)) + values[Math.ceil(place)] * (place % 1);
    const from = start * PLACED_SIDE + cell * width;
    result.forEach((_, to) => {
      result[to] += (value * Math.max(Math.min(from + width, to + 1) - Math.max(from, to), 0)) / width;
    });
  }
  return result;
}

/** The rows of a map of `box`, as those of a map of the whole photo. */
export function placed(grid, box) {
  if (isWhole(box)) return grid;
  const [left, top, right, bottom] = box;
  const transposed = (rows) => rows[0].map((_, column) => rows.map((row) => row[column]));
  const wide = grid.map((row) => spread(row, left, right));
  return transposed(transposed(wide).map((column) => spread(column, top, bottom)));
}
