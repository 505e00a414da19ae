// What the volunteer's page says in each of its states.

import { bytes, duration, whole } from "./format.js";

/**
 * @typedef {object} Screen
 * @property {string} state A word or two, for the pill and the tab's title.
 * @property {string} [message]
 * @property {string} [detail]
 * @property {number} [done] A share, for the bar.
 * @property {"Start" | "Pause" | "Resume" | "Work here" | "Try again"} [action] Without one, nothing can be done.
 * @property {boolean} [hasTerms] Whether it shows what Start would mean.
 * @property {boolean} [hasTiles] Whether it shows the node's last figures.
 */

const ASK = "Ask the run's owner for another link.";

/** @satisfies {Record<string, Screen>} */
export const SCREENS = {
  ready: { state: "ready", action: "Start", hasTerms: true },
  returned: {
    state: "ready",
    message: "Welcome back. This browser goes on as the same member.",
    action: "Start",
    hasTerms: true,
  },
  newCode: {
    state: "new code",
    message: "The owner has changed the run's code or data. None of it runs until you press Start again.",
    action: "Start",
    hasTerms: true,
  },
  starting: { state: "starting", message: "Starting Python. This takes some seconds.", action: "Pause" },
  paused: { state: "paused", message: "Paused. This tab uses no cores until you resume.", action: "Resume", hasTiles: true },
  replaced: {
    state: "in another tab",
    message: "Another tab has taken over. A browser is one member, and works in one tab at a time.",
    action: "Work here",
  },
  noContact: {
    state: "no contact",
    message: "The run's server does not answer. The run may have ended, or your connection may be down.",
    action: "Try again",
  },
  damaged: { state: "bad link", message: "This link is damaged or cut short. Copy the whole of it again." },
  otherRun: { state: "bad link", message: `This link is for another run than the one that is here now. ${ASK}` },
  unknown: { state: "bad link", message: `This run does not know this link. Copy the whole of it again. ${ASK}` },
  revoked: { state: "revoked", message: `The owner has revoked this link. ${ASK}` },
  expired: { state: "expired", message: `This link has expired. ${ASK}` },
  unfit: {
    state: "failed",
    message: "This browser cannot help: it lacks WebAssembly or storage for this site. Try a current one, with storage allowed.",
  },
};

/** @param {string} [text] */
const sentence = (text = "") => text.replace(/^./, (letter) => letter.toUpperCase()).replace(/[^.]$/, "$&.");

/** @param {number} done @param {number} total @returns {Screen} */
export const downloading = (done, total) => ({
  state: "downloading",
  message: "Downloading. Your browser keeps these files for next time.",
  detail: `${bytes(done)} of ${bytes(total)}`,
  done: done / total,
  action: "Pause",
});

/** For a member whose link has lapsed since. @param {"revoked" | "expired"} fate @returns {Screen} */
export const lapsed = (fate) => ({
  ...SCREENS.returned,
  message: `This link ${fate === "revoked" ? "was revoked" : "has expired"}, but this browser is a member already, and may go on.`,
});

/** @param {import("./tab_types.js").Reading} reading @returns {Screen} */
export function working({ phase, standing, rejection, idle, warning, generation, target, done, secondsLeft }) {
  const common = /** @type {const} */ ({ action: "Pause", detail: sentence(warning), done, hasTiles: true });
  if (phase === "offline") {
    const message = "Not connected. This tab keeps trying, and goes on by itself when the run's server is back.";
    return { ...common, state: "reconnecting", message };
  }
  if (target) {
    const detail = `Generation ${whole(generation)} of ${whole(target)}`;
    return { ...common, state: "catching up", message: "Catching up with the run.", detail, done: generation / target };
  }
  if (phase === "loading") return { ...common, state: "starting", message: "Loading the run." };
  if (standing === "set aside") {
    const message = "This tab's answers failed, or differ from the owner's. It is tried again now and then, and the owner is told.";
    return { ...common, state: standing, message, detail: sentence(rejection) };
  }
  if (idle) return { ...common, state: "waiting", message: "Waiting for work.", detail: sentence(idle) };
  const ahead = [done !== undefined && `${Math.floor(100 * done)}% done`, secondsLeft !== undefined && `about ${duration(secondsLeft)} to go`];
  const detail = common.detail || sentence(ahead.filter(Boolean).join(", "));
  return { ...common, state: "working", message: "Working. Thank you. Keep this tab open.", detail };
}

/** @param {string} [reason] @returns {Screen} */
export const finished = (reason) => ({
  state: "finished",
  message: "The run has finished. Thank you. You can close this tab.",
  detail: reason && sentence(`it ${reason}`),
  hasTiles: true,
});

/** @param {string} [reason] @returns {Screen} */
export const runFailed = (reason) => ({ state: "failed", message: "The run has failed.", detail: sentence(reason) });

/** @param {import("./tab_types.js").Ending} ending @param {boolean} isRevoked Of the link. @returns {Screen} */
export function stopped({ kind, code, text }, isRevoked) {
  const detail = sentence(text);
  if (kind === "failed") return { state: "failed", message: "This tab cannot go on.", detail, action: "Try again" };
  if (code !== "BANNED") return { state: "refused", message: "The run has refused this tab.", detail };
  const message = `${isRevoked ? "This link was revoked, and this" : "This"} browser is banned from the run.`;
  return { state: "banned", message, detail: `${detail} If the owner lifts the ban, reload this page.` };
}
