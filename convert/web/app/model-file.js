// The model file: a TFLite graph with a ZIP archive of metadata appended.

import { Problem } from "./problem.js";

const READABLE_VERSIONS = [1, 2, 3];
const INFO_MEMBER = "edge-derm.json";
const OLDER_FORMAT_DEFAULTS = {
  checks: [],
  min_side: 0,
  candidate_floors: {},
  framing: "whole",
  photo_types: ["dermoscopy"],
  close_ups: null,
  prior: null,
  has_maps: true,
  context: {},
};
const END_RECORD_BYTES = 22;
const ENTRY_BYTES = 46;
const LOCAL_HEADER_BYTES = 30;

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

function crc32(bytes) {
  let crc = -1;
  for (let at = 0; at < bytes.length; at++) crc = CRC_TABLE[(crc ^ bytes[at]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

async function readMember(bytes, member) {
  const view = new DataView(bytes.buffer);
  const short = (at) => view.getUint16(at, true);
  const long = (at) => view.getUint32(at, true);
  const part = (at, length) => bytes.subarray(at, at + length);
  let entry = long(bytes.length - END_RECORD_BYTES + 16);
  while (new TextDecoder().decode(part(entry + ENTRY_BYTES, short(entry + 28))) !== member) {
    entry += ENTRY_BYTES + short(entry + 28) + short(entry + 30) + short(entry + 32);
  }
  const header = long(entry + 42);
  const start = header + LOCAL_HEADER_BYTES + short(header + 26) + short(header + 28);
  const packed = new Blob([part(start, long(entry + 20))]).stream();
  const content = await new Response(packed.pipeThrough(new DecompressionStream("deflate-raw"))).arrayBuffer();
  if (crc32(new Uint8Array(content)) !== long(entry + 16)) throw new Error("wrong checksum");
  return new TextDecoder().decode(content);
}

/** The metadata, and the graph once it has been checked against its checksum. */
export async function readModel(bytes) {
  const info = await readMember(bytes, INFO_MEMBER).then(JSON.parse).catch(() => null);
  if (!info) throw new Problem("modelDamaged");
  if (!READABLE_VERSIONS.includes(info.format_version)) throw new Problem("modelTooNew");
  const graph = bytes.subarray(0, info.graph_bytes);
  if (crc32(graph) !== info.graph_crc32) throw new Problem("modelDamaged");
  return { graph, info: { ...OLDER_FORMAT_DEFAULTS, ...info } };
}
