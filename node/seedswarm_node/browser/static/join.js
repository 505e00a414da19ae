// The volunteer's page: it reads the link, shows the offer, and runs a node from Start until that ends.

import { $ } from "./dom.js";
import { fetchOffer, forgetDownloads, missing, obtain } from "./downloads.js";
import { showChoices, showOffer, showReading, showScreen } from "./join_view.js";
import { runNode } from "./running_node.js";
import * as screens from "./screens.js";
import { SCREENS } from "./screens.js";
import * as storage from "./storage.js";

/** @typedef {import("./tab_types.js").Offer} Offer @typedef {screens.Screen} Screen */

// See `Invite.link`.
const [, run, secret] = /^#([0-9a-f]{64})([0-9a-f]{32})(?![0-9a-f])/.exec(location.hash.toLowerCase()) ?? [];
const link = { run, secret };

/** The offer that the volunteer has been shown. Start agrees to its kit, and to no other. @type {Offer | null} */
let shown = null;
/** It is there while a node runs. @type {AbortController | null} */
let running = null;
/** @type {WebSocket | null} */
let endSocket = null;

/**
 * Asks for the offer again, and shows it.
 * @returns {Promise<{ offer: Offer, obstacle?: undefined } | { offer?: Offer, obstacle: Screen }>}
 */
async function look() {
  const offer = await fetchOffer(link), before = shown;
  if (!offer) return { obstacle: SCREENS.noContact };
  if (offer.run !== run) return { obstacle: SCREENS.otherRun };
  // This page's own scripts belong to the release that it was loaded from.
  if (before && before.downloads["modules.json"].digest !== offer.downloads["modules.json"].digest) {
    location.reload();
    return { obstacle: { state: "loading" } };
  }
  const lacking = await missing(offer), member = await storage.readMember(run);
  showOffer((shown = offer), lacking);
  const mayGoOn = member?.evaluations && offer.invite !== "unknown" && !lacking.some(([name]) => name === "kit");
  if (offer.invite !== "valid" && !mayGoOn) return { offer, obstacle: SCREENS[offer.invite] };
  const agreed = before?.downloads.kit.digest ?? member?.agreed;
  if (agreed && agreed !== offer.downloads.kit.digest) return { offer, obstacle: SCREENS.newCode };
  if (before) return { offer };
  if (offer.invite === "revoked" || offer.invite === "expired") return { offer, obstacle: screens.lapsed(offer.invite) };
  return { offer, obstacle: member?.evaluations ? SCREENS.returned : SCREENS.ready };
}

/** Runs a node, and returns what to show after it. @param {AbortSignal} signal @returns {Promise<Screen>} */
async function work(signal) {
  const { offer, obstacle } = await look();
  if (obstacle) return obstacle;
  const choices = { name: $("own-name").value.trim(), cores: Number($("cores").value) };
  let member = await storage.updateMember(run, () => ({ ...choices, agreed: offer.downloads.kit.digest }));
  const files = await obtain(offer, link, signal, (done, total) => signal.aborted || showScreen(screens.downloading(done, total)));
  showScreen(SCREENS.starting);
  let counted = 0, drawn = Promise.resolve();
  const ending = await runNode({ ...link, ...choices, files, key: member.key }, signal, (reading) => {
    if (!signal.aborted) showScreen(screens.working(reading));
    // Another tab may add to the member's count too.
    const made = reading.evaluations - counted;
    counted = reading.evaluations;
    drawn = drawn.then(async () => {
      if (made) member = await storage.updateMember(run, ({ evaluations }) => ({ evaluations: evaluations + made }));
      if (reading.standing || reading.generation) showReading(reading, member.evaluations);
    }).catch(console.warn);
  });
  await drawn;
  $("state").dataset.digest = ending.digest ?? "";
  return after(ending);
}

/** @param {import("./tab_types.js").Ending} ending @returns {Promise<Screen>} */
async function after(ending) {
  if (ending.kind === "paused") return SCREENS.paused;
  if (ending.kind === "finished") return screens.finished(ending.text);
  if (ending.code === "REPLACED") return SCREENS.replaced;
  if (ending.code === "FAILED") return screens.runFailed(ending.text);
  // The cause may be new code, another run or a lapsed link, which the offer puts better.
  const { offer, obstacle } = await look();
  return obstacle && ending.code !== "BANNED" ? obstacle : screens.stopped(ending, offer?.invite === "revoked");
}

async function start() {
  const controller = (running = new AbortController());
  endSocket?.close();
  showScreen(SCREENS.starting);
  const screen = await work(controller.signal).catch((error) =>
    controller.signal.aborted ? SCREENS.paused : screens.stopped({ kind: "failed", text: error.message }, false),
  );
  // Any download that is still on its way ends too.
  controller.abort();
  running = null;
  if (screen === SCREENS.paused && controller.signal.reason === "restart") start();
  else rest(screen);
}

/** Shows a screen in which no node runs. The run's end then comes through the dashboard's socket. @param {Screen} screen */
function rest(screen) {
  showScreen(screen);
  if (!screen.action) return;
  endSocket = new WebSocket(new URL("end", location.href).href.replace(/^http/, "ws"));
  endSocket.onmessage = ({ data }) => {
    const { state, reason } = JSON.parse(data);
    if (state === "finished") showScreen(screens.finished(reason));
    if (state === "failed") showScreen(screens.runFailed(reason));
  };
}

async function open() {
  if (!run) return SCREENS.damaged;
  try {
    if (typeof WebAssembly !== "object" || typeof DecompressionStream !== "function") return SCREENS.unfit;
    showChoices(await storage.readMember(run));
  } catch {
    return SCREENS.unfit;
  }
  return (await look()).obstacle ?? SCREENS.ready;
}

// The second half of a double click on Start would be a click on Pause.
$("action").addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (running) running.abort();
  else start();
});
for (const id of ["cores", "own-name"]) $(id).addEventListener("change", () => running?.abort("restart"));
$("forget").addEventListener("click", async () => {
  await Promise.all([forgetDownloads(), storage.removeAll("folders", run)]);
  if (shown) showOffer(shown, await missing(shown));
});
addEventListener("hashchange", () => location.reload());
rest(await open());
