// edge_runtime/model_file/self_test.py for the browser.

const FORMAT_1_MAP_TOLERANCE = 0.4;
const PROBABILITY_TOLERANCE = 0.3;
const CHECK_TOLERANCE = { relative: 0.25, absolute: 2 };
const LESION = [110, 70, 50];
const SKIN = [200, 150, 140];

export function pattern(side) {
  const pixels = new Uint8Array(side * side * 3);
  for (let y = 0, at = 0; y < side; y++) {
    for (let x = 0; x < side; x++) {
      const inside = (2 * x - side) ** 2 + (2 * y - side) ** 2 < Math.floor((side * side) / 3);
      const texture = Math.floor((x * x + 3 * y * y + x * y) / 16) % 24;
      for (const base of inside ? LESION : SKIN) pixels[at++] = base + texture;
    }
  }
  return pixels;
}

const norm = (values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0));
const errors = (expected, found) => expected.map((value, at) => Math.abs(value - found[at]));

export function accepts(expected, { class_maps, probabilities, checks }) {
  const measures = expected.checks ?? []; // Format 1 has none.
  const mapTolerance = expected.map_tolerance ?? FORMAT_1_MAP_TOLERANCE;
  const allowed = (at) => CHECK_TOLERANCE.absolute + CHECK_TOLERANCE.relative * Math.abs(measures[at]);
  return (
    checks.length === measures.length &&
    errors(measures, checks).every((error, at) => error <= allowed(at)) &&
    class_maps.length === expected.class_maps.length &&
    probabilities.length === expected.probabilities.length &&
    norm(errors(expected.class_maps, class_maps)) <= mapTolerance * norm(expected.class_maps) &&
    Math.max(...errors(expected.probabilities, probabilities)) <= PROBABILITY_TOLERANCE
  );
}
