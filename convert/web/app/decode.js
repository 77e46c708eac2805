// From a photo's file to a raster (see resample.js), by the browser's decoders.

import { MAX_MEGAPIXELS } from "./constants.js";
import { Problem } from "./problem.js";
import { reduce } from "./resample.js";

// A photo that cannot be decoded at reduced scale takes 12 bytes a pixel of the phone's memory.
const MAX_WHOLE_MEGAPIXELS = 51;
const JPEG_SCALES = [8, 4, 2];

function checkSize([width, height], megapixels) {
  if (width * height > megapixels * 1e6) throw new Problem("tooLarge");
}

/** An image that is loaded but never shown gives its size without being decoded. */
function measure(parts) {
  const image = new Image();
  return new Promise((resolve, reject) => {
    image.onload = () => resolve([image.naturalWidth, image.naturalHeight]);
    image.onerror = () => reject(new Problem("unreadable"));
    image.src = URL.createObjectURL(new Blob(parts));
  }).finally(() => URL.revokeObjectURL(image.src));
}

/** Invisible pixels turn black, as in Python. */
function rasterOf(picture, width, height) {
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.drawImage(picture, 0, 0);
  picture.close();
  const pixels = new Uint32Array(context.getImageData(0, 0, width, height).data.buffer);
  // A canvas that the browser could not fill stays transparent.
  if (!pixels.some(Boolean)) throw new Problem("damaged");
  return { pixels, width, height, extent: [width, height] };
}

async function decodeWhole(parts, size, options) {
  checkSize(size, MAX_WHOLE_MEGAPIXELS);
  const bitmap = await createImageBitmap(new Blob(parts), options);
  return rasterOf(bitmap, bitmap.width, bitmap.height);
}

/** Chromium's decoder is libjpeg, like Pillow's. Null if this browser cannot reduce the scale. */
async function decodeReduced(data, size, scale, options) {
  // At full scale ImageDecoder leaves the colour planes to the canvas, which spreads them otherwise.
  if (scale === 1 || !globalThis.ImageDecoder) return null;
  const extent = size.map((length) => length / scale);
  const [desiredWidth, desiredHeight] = extent.map(Math.ceil);
  const decoder = new ImageDecoder({ ...options, data, type: "image/jpeg", desiredWidth, desiredHeight });
  const { image } = await decoder.decode().finally(() => decoder.close());
  if (image.displayWidth === desiredWidth && image.displayHeight === desiredHeight) {
    return { ...rasterOf(image, desiredWidth, desiredHeight), extent };
  }
  image.close();
  return null;
}

/**
 * The stored size, and `atLeast`, which gives the picture as stored for a wanted width and height.
 * A JPEG is reduced, but not below those.
 */
export async function open({ format, parts, size }, options) {
  size ??= await measure(parts);
  checkSize(size, MAX_MEGAPIXELS);
  const rasters = {};
  const atLeast = async (wanted) => {
    const fits = (scale) => size.every((length, axis) => length >= scale * wanted[axis]);
    const scale = (format === "jpeg" && JPEG_SCALES.find(fits)) || 1;
    return (rasters[scale] ??=
      (await decodeReduced(parts[0], size, scale, options)) ??
      reduce(await decodeWhole(parts, size, options), scale, scale));
  };
  return { size, atLeast };
}
