// Pillow's resampling, to the same rounding. A canvas scales differently in each browser, and
// both the diagnosis and the sharpness check depend on how it is done.
//
// A raster is { pixels, width, height, extent }: a Uint32Array of RGBA, and the [width, height]
// that the picture fills, which is fractional when the last pixel is partly padding.

const WEIGHT_BITS = 22;
const HALF = 1 << (WEIGHT_BITS - 1);
const LEFT_TO_FILTER = 3;

// By EXIF orientation: how far a step right, and a step down, in the upright picture moves in the
// stored one, as [columns, rows].
const STEPS = {
  2: [[-1, 0], [0, 1]],
  3: [[-1, 0], [0, -1]],
  4: [[1, 0], [0, -1]],
  5: [[0, 1], [1, 0]],
  6: [[0, -1], [1, 0]],
  7: [[0, -1], [-1, 0]],
  8: [[0, 1], [-1, 0]],
};

/** The mean of each block of `across` by `down` pixels. `trim` rounds the extent that is kept. */
export function reduce(raster, across, down, trim = (length) => length) {
  if (across === 1 && down === 1) return raster;
  const { pixels, width, height } = raster;
  const extent = [raster.extent[0] / across, raster.extent[1] / down].map(trim);
  const [columns, rows] = extent.map(Math.ceil);
  const means = new Uint32Array(columns * rows);
  for (let top = 0, out = 0; top < rows * down; top += down) {
    const bottom = Math.min(top + down, height);
    for (let left = 0; left < columns * across; left += across) {
      const right = Math.min(left + across, width);
      const count = (bottom - top) * (right - left);
      let red = count >> 1, green = red, blue = red;
      for (let y = top; y < bottom; y++) {
        for (let at = y * width + left, end = y * width + right; at < end; at++) {
          red += pixels[at] & 255;
          green += (pixels[at] >> 8) & 255;
          blue += (pixels[at] >> 16) & 255;
        }
      }
      means[out++] = (red / count) | ((green / count) << 8) | ((blue / count) << 16);
    }
  }
  return { pixels: means, width: columns, height: rows, extent };
}

function hamming(distance) {
  const angle = Math.abs(distance) * Math.PI;
  if (angle === 0) return 1;
  if (angle >= Math.PI) return 0;
  return (Math.sin(angle) / angle) * (Math.fround(0.54) + Math.fround(0.46) * Math.cos(angle));
}

/** For each of `side` outputs: the first input that it draws on, and the weights from there. */
function kernels(length, extent, side) {
  const scale = Math.fround(extent) / side;
  const support = Math.max(scale, 1);
  return Array.from({ length: side }, (_, out) => {
    const centre = (out + 0.5) * scale;
    const first = Math.max(Math.trunc(centre - support + 0.5), 0);
    const end = Math.min(Math.trunc(centre + support + 0.5), length);
    const weights = [];
    for (let at = first; at < end; at++) weights.push(hamming((at - centre + 0.5) / support));
    const sum = weights.reduce((total, weight) => total + weight);
    return { first, weights: weights.map((weight) => (0.5 + (weight / sum) * (1 << WEIGHT_BITS)) | 0) };
  });
}

/** Scales the rows to `side` and writes them as columns, so that two passes scale both ways. */
function scaleAndTranspose({ pixels, width, height, extent }, side) {
  const scaled = new Uint32Array(side * height);
  kernels(width, extent[0], side).forEach(({ first, weights }, column) => {
    for (let y = 0; y < height; y++) {
      let red = HALF, green = HALF, blue = HALF;
      for (let tap = 0, at = y * width + first; tap < weights.length; tap++, at++) {
        const pixel = pixels[at] | 0, weight = weights[tap];
        red = (red + Math.imul(pixel & 255, weight)) | 0;
        green = (green + Math.imul((pixel >> 8) & 255, weight)) | 0;
        blue = (blue + Math.imul((pixel >> 16) & 255, weight)) | 0;
      }
      // No weight is negative, so nothing needs clipping.
      scaled[column * height + y] =
        (red >> WEIGHT_BITS) | ((green >> WEIGHT_BITS) << 8) | ((blue >> WEIGHT_BITS) << 16);
    }
  });
  return { pixels: scaled, width: height, height: side, extent: [extent[1], side] };
}

/** The raster at a new size, as `_scaled` in edge_runtime/photo/__init__.py makes it. */
export function squash(raster, size) {
  const [[width, height], [columns, rows]] = [raster.extent, size];
  if (height > rows && height <= rows + 1) raster = { ...raster, height: rows, extent: [width, rows] };
  const blockSide = (length, axis) => 1 << (32 - Math.clz32(length / size[axis] / LEFT_TO_FILTER / 2));
  raster = reduce(raster, ...raster.extent.map(blockSide), Math.floor);
  return scaleAndTranspose(scaleAndTranspose(raster, columns), rows);
}

/** A width and height as they are once an EXIF orientation is applied, or undone. */
export const turnedSize = (size, orientation) => (orientation > 4 && orientation <= 8 ? [size[1], size[0]] : size);

/** The pixels, width and height of the raster once an EXIF orientation is applied. */
export function turned(raster, orientation) {
  if (!Object.hasOwn(STEPS, orientation)) return raster;
  const steps = STEPS[orientation];
  const [width, height] = steps.map(([columns]) => (columns ? raster.width : raster.height));
  const [right, down] = steps.map(([columns, rows]) => columns + rows * raster.width);
  const corner = -Math.min(right, 0) * (width - 1) - Math.min(down, 0) * (height - 1);
  const [source, pixels] = [raster.pixels, new Uint32Array(width * height)];
  for (let y = 0, out = 0; y < height; y++) {
    for (let x = 0, at = corner + y * down; x < width; x++, at += right) pixels[out++] = source[at];
  }
  return { pixels, width, height };
}
