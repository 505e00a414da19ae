// The leaderboard, the events, the stages and the table of nodes.

import { $, element, fill, write } from "./dom.js";
import { bytes, counted, moment, rate, whole } from "./format.js";
import { hasEnded } from "./summary.js";

/** @import { Leader, Row, RunEvent, Stage, Status } from "./types.js" */

/** @param {Status} run @param {string} find */
export function showLists(run, find) {
  $("members").hidden = $("node-list").hidden = run.role === "node";
  const most = run.leaders[0]?.checked;
  fill("leaders", run.leaders, (node) => leader(node, node.checked / most));
  $("beyond").hidden = run.ranked <= run.leaders.length;
  write("ranked", `The first ${run.leaders.length} of ${whole(run.ranked)}.`);
  fill("events", run.events, event);
  $("stage-list").hidden = !run.stages.length;
  fill("stages", run.stages, stage);
  // When a run is over, to be offline says nothing of a node.
  fill("nodes", run.nodes.map((node) => ({ ...node, away: !node.online && !hasEnded(run), ranked: run.ranked })), row);
  write("shown", found(run, find.trim()));
  $("more").hidden = run.nodes.length >= run.nodes_found;
}

/** @param {Status} run @param {string} find */
function found(run, find) {
  if (run.nodes_found) return `${whole(run.nodes.length)} of ${whole(run.nodes_found)}`;
  return find ? `No node matches “${find}”.` : "No node has joined yet.";
}

/** @param {Leader} node @param {number} share */
function leader(node, share) {
  const name = element("bdi", "", node.name);
  name.title = node.name;
  const item = element("li", "", element("span", "dim", whole(node.rank)), name, whole(node.checked));
  item.style.setProperty("--share", `${100 * share}%`);
  return item;
}

/** @param {RunEvent} event */
const event = ([seconds, text]) =>
  element("li", "", element("time", "dim", moment(new Date(1000 * seconds))), element("span", "", text));

/** @param {Stage} stage @param {number} index */
const stage = ({ generation, changes }, index) =>
  element("li", "", element("span", "dim", `${index + 2}, from generation ${whole(generation)}`), element("span", "", changes || "the owner changed the run"));

/** @param {Row} node */
function row(node) {
  const labels = [node.relay && "relay", node.vouched && "vouched for", node.away && node.state !== "banned" && "offline"];
  const state = element("span", "pill", node.state);
  state.dataset.state = node.state;
  const name = element("td", "", element("bdi", "", node.name), " ", element("span", "dim", labels.filter(Boolean).join(", ")));
  name.append(element("div", "dim narrow", amounts(node)), node.reason && element("div", "dim reason", node.reason));
  const numbers = [
    node.rank ? whole(node.rank) : "",
    node.state === "anchor" ? "" : whole(node.checked),
    whole(node.evaluations),
    node.busy_seconds ? rate(node.evaluations / node.busy_seconds) : "",
    bytes(node.message_bytes),
  ];
  const cells = numbers.map((text) => element("td", "number wide", text));
  return element("tr", node.away ? "offline" : "", name, element("td", "", state), ...cells);
}

/**
 * What a phone shows in place of the columns of numbers.
 * @param {Row} node
 */
function amounts({ rank, ranked, checked, evaluations }) {
  const all = counted(evaluations, "evaluation");
  return rank ? `rank ${whole(rank)} of ${whole(ranked)}, with ${whole(checked)} checked of ${all}` : all;
}
