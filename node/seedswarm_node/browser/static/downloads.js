// Asks the coordinator what it offers, and fetches each of those files once.

import { sha256 } from "./@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, hexToBytes, utf8ToBytes } from "./@noble/hashes/utils.js";
import * as storage from "./storage.js";

/** @typedef {import("./tab_types.js").Link} Link @typedef {import("./tab_types.js").Offer} Offer */

const OFFER_MS = 30000;
// A site may serve several runs, under different paths.
const PLACE = location.pathname;

/** What shows that one holds an invite, without giving it away: `kit_pass` in invites.py. @param {Link} link */
function pass({ secret }) {
  const digest = sha256(concatBytes(utf8ToBytes("seedswarm kit pass 1\0"), sha256(hexToBytes(secret))));
  return { "Seedswarm-Pass": bytesToHex(digest) };
}

/** The offer, or null if the coordinator gives none. @param {Link} link @returns {Promise<Offer | null>} */
export async function fetchOffer(link) {
  try {
    const response = await fetch("offer.json", { headers: pass(link), signal: AbortSignal.timeout(OFFER_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/** The offer's files that this browser does not have. @param {Offer} offer */
export async function missing({ downloads }) {
  const kept = await storage.names("downloads", PLACE);
  return Object.entries(downloads).filter(([, { digest }]) => !kept.includes(digest));
}

/** @param {[string, import("./tab_types.js").Download][]} files */
export const sizeOf = (files) => files.reduce((sum, [, { size }]) => sum + size, 0);

/**
 * All of the offer's files, by name. They take the place of any that were kept before.
 * @param {Offer} offer @param {Link} link @param {AbortSignal} signal
 * @param {(done: number, total: number) => void} onProgress In bytes.
 */
export async function obtain(offer, link, signal, onProgress) {
  const total = sizeOf(await missing(offer)), wanted = Object.entries(offer.downloads);
  let done = 0;
  const files = await Promise.all(
    wanted.map(async ([name, { digest }]) => {
      let data = await storage.read("downloads", [PLACE, digest]);
      if (!data) {
        const response = await fetch(name === "kit" ? name : `runtime/${digest}`, { headers: pass(link), signal });
        data = await checked(response, digest, (count) => onProgress((done += count), total));
        await storage.keep("downloads", [PLACE, digest], data);
      }
      return /** @type {const} */ ([name, new Blob([data])]);
    }),
  );
  for (const kept of await storage.names("downloads", PLACE)) {
    if (!wanted.some(([, { digest }]) => digest === kept)) await storage.remove("downloads", [PLACE, kept]);
  }
  return Object.fromEntries(files);
}

export const forgetDownloads = () => storage.removeAll("downloads", PLACE);

/** @param {Response} response @param {string} digest @param {(count: number) => void} onBytes */
async function checked(response, digest, onBytes) {
  if (!response.ok || !response.body) throw new Error(`the server answered ${response.status}`);
  const hash = sha256.create();
  const counting = new TransformStream({
    transform(/** @type {Uint8Array} */ part, controller) {
      hash.update(part);
      onBytes(part.length);
      controller.enqueue(part);
    },
  });
  const data = new Uint8Array(await new Response(response.body.pipeThrough(counting)).arrayBuffer());
  if (bytesToHex(hash.digest()) !== digest) throw new Error("a file was changed on its way");
  return data;
}
