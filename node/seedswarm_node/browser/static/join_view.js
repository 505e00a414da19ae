// Draws the volunteer's page.

import { $, element, fill, tile, write } from "./dom.js";
import { bytes, counted, duration, precise, rough, whole } from "./format.js";
import { sizeOf } from "./downloads.js";

/** @typedef {import("./tab_types.js").Reading} Reading */

// Each core takes a Python of its own, so by default a tab takes no more than this.
const USUAL_CORES = 4, MOST_CORES = 32;

const STANDINGS = /** @type {Record<string, string>} */ ({
  trusted: "its answers count",
  "on probation": "the owner's machine is checking its first answers",
  "set aside": "its answers do not count for now",
});

/** @param {import("./screens.js").Screen} screen */
export function showScreen({ state, message = "", detail = "", done, action, hasTerms, hasTiles }) {
  document.title = `${state} · ${$("name").textContent} · seedswarm`;
  write("state", state);
  write("message", message);
  write("detail", detail);
  write("action", action ?? "");
  $("state").dataset.state = $("done").dataset.state = state;
  $("news").hidden = !message;
  $("done").hidden = done === undefined;
  $("done").value = done ?? 0;
  $("terms").hidden = !hasTerms;
  $("controls").hidden = !action;
  $("action").dataset.kind = action === "Pause" ? "pause" : "start";
  $("tiles").hidden = !hasTiles;
}

/**
 * @param {import("./tab_types.js").Offer} offer
 * @param {[string, import("./tab_types.js").Download][]} missing Its files that are yet to be downloaded.
 */
export function showOffer({ title, description, downloads, files, file_count: count }, missing) {
  write("name", title);
  write("description", description);
  const runtime = sizeOf(missing.filter(([name]) => name !== "kit"));
  const parts = [runtime && `Python for the browser (${bytes(runtime)})`];
  if (count && missing.some(([name]) => name === "kit")) parts.push(`the run's files (${bytes(downloads.kit.size)})`);
  const fetched = parts.filter(Boolean).join(" and ");
  const download = fetched ? `Start fetches ${fetched} from this site, once.` : "This browser has all that it needs.";
  write("download", `${download} While it works, only a few numbers travel.`);
  $("kit").hidden = !count;
  write("kit-size", `The run's ${count === 1 ? "file" : counted(count, "file")}`);
  const rest = count > files.length ? [`and ${whole(count - files.length)} more`] : [];
  fill("kit-files", [...files, ...rest], (name) => element("li", "", element("bdi", "", name)));
  $("stored").hidden = missing.length === Object.keys(downloads).length;
}

/** Fills the form in, with what the volunteer chose last time if there was one. @param {import("./tab_types.js").Member} [member] */
export function showChoices(member) {
  const cores = Math.min(navigator.hardwareConcurrency || 1, MOST_CORES);
  const usual = matchMedia("(pointer: coarse)").matches ? 1 : Math.min(Math.ceil(cores / 2), USUAL_CORES);
  $("cores").replaceChildren(...Array.from({ length: cores }, (_, at) => new Option(`${at + 1} of ${cores}`, `${at + 1}`)));
  $("cores").value = String(Math.min(member?.cores ?? usual, cores));
  $("own-name").value = member?.name ?? "";
  showNameKept(Boolean(member?.evaluations));
}

/** @param {boolean} isKept */
function showNameKept(isKept) {
  $("own-name").readOnly = isKept;
  $("name-note").hidden = !isKept;
}

/** @param {Reading} reading @param {number} evaluations The member's, in all its visits. */
export function showReading(reading, evaluations) {
  const { name, standing, busySeconds, rank, ranked, share } = reading;
  showNameKept(evaluations > 0);
  $("own-name").placeholder = name;
  $("watch").setAttribute("href", `./?${new URLSearchParams({ find: name })}`);
  const part = rank ? `${share ? `${rough(100 * share)}%` : "a small part"} of the volunteers' work` : "once it has checked work";
  fill("tiles", [
    { id: "standing", title: "Standing", value: standing || "new", note: STANDINGS[standing] ?? "" },
    { id: "evaluations", title: "Your evaluations", value: whole(evaluations), note: `${duration(busySeconds)} of work since Start` },
    { id: "rank", title: "Rank", value: rank ? `${whole(rank)} of ${whole(ranked)}` : "none yet", note: part },
    progress(reading),
  ], tile);
}

/** @param {Reading} reading */
function progress({ generation, loss }) {
  return { id: "generation", title: "Generation", value: whole(generation), note: loss === undefined ? "" : `loss ${precise(loss)}` };
}
