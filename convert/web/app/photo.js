// From a photo to the pixels that the network sees: edge_runtime/photo/__init__.py for the browser.
//
// Each step rounds as Python's does, since one level's difference in the pixels can move an int8
// model's probabilities by 0.04.

import { toSrgb, transformOf } from "./colour.js";
import { open } from "./decode.js";
import { insideSurround, isWhole } from "./framing.js";
import { readHeader } from "./headers.js";
import { Problem } from "./problem.js";
import { squash, turned, turnedSize } from "./resample.js";

const MAX_FILE_BYTES = 200e6;
const WHOLE = [0, 0, 1, 1];

/** The square of `side` pixels from `left` and `top`, as RGB bytes. */
function packedRgb({ pixels, width }, left, top, side) {
  const rgb = new Uint8Array(side * side * 3);
  for (let y = 0, out = 0; y < side; y++) {
    for (let at = (top + y) * width + left, end = at + side; at < end; at++) {
      rgb[out++] = pixels[at];
      rgb[out++] = pixels[at] >> 8;
      rgb[out++] = pixels[at] >> 16;
    }
  }
  return rgb;
}

function pngOf({ pixels, width, height }) {
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), width), 0, 0);
  return canvas.convertToBlob();
}

async function read(file, side, framing) {
  const header = await readHeader(file);
  const { format, orientation, profile } = header;
  const transform = profile && transformOf(profile);
  const browserConverts = !format || (profile && !transform);
  const options = { colorSpaceConversion: browserConverts ? "default" : "none" };
  const photo = await open(header, options);

  /** The whole photo is scaled so that the box comes out at the right size. */
  async function pixelsOf([left, top, right, bottom]) {
    const [width, height] = [right - left, bottom - top].map((share) => Math.round(side / share));
    const stored = turnedSize([width, height], orientation);
    const whole = turned(squash(await photo.atLeast(stored), stored), orientation);
    const corner = (share, length) => Math.min(Math.round(share * length), length - side);
    const pixels = packedRgb(whole, corner(left, width), corner(top, height), side);
    if (transform) toSrgb(pixels, transform);
    return pixels;
  }

  const untrimmed = await pixelsOf(WHOLE);
  const box = framing === "trim" ? insideSurround(untrimmed, side) : WHOLE;
  const pixels = isWhole(box) ? untrimmed : await pixelsOf(box);
  const [width, height] = turnedSize(photo.size, orientation);
  const shortSide = Math.round(Math.min(width * (box[2] - box[0]), height * (box[3] - box[1])));
  // An <img> turns a JPEG or a PNG upright, but not a WebP.
  const needsTurning = format === "webp" && orientation > 1;
  const upright = needsTurning ? await pngOf(turned(await photo.atLeast(photo.size), orientation)) : file;
  return { pixels, box, shortSide, upright };
}

/**
 * `pixels`: the `box` of the upright frame that `framing` keeps, as `side` by `side` sRGB bytes.
 * `shortSide`: that box's, in the original. `upright`: a Blob that an <img> shows the same way up.
 */
export async function prepare(file, side, framing) {
  if (file.size > MAX_FILE_BYTES) throw new Problem("tooLarge");
  return read(file, side, framing).catch((error) => {
    throw error instanceof Problem ? error : new Problem("damaged");
  });
}
