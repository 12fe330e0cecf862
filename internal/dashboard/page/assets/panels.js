// The lists around the map.

import { $, age, badge, capped, count, el, empty, label, link, number, resources, show, swatch, table } from "./dom.js";

export function drawTotals(cluster) {
  const live = cluster.nodes.filter((node) => node.state !== "dead");
  const gpus = live.flatMap((node) => node.gpus);
  const held = gpus.filter((gpu) => gpu.holders.length > 0);
  const idle = held.filter((gpu) => gpu.holders.every((holder) => holder.idle));
  const simulated = gpus.filter((gpu) => gpu.simulated).length;
  const dead = cluster.nodes.length - live.length;
  const total = (name, value, note) => el("div", el("dt", name), el("dd", number(value), el("span.faint", note)));
  show("totals",
    total("Nodes", live.length, dead > 0 && `and ${number(dead)} dead`),
    total("GPUs held", held.length, `of ${number(gpus.length)}${simulated === 0 ? "" : simulated === gpus.length ? " simulated" : `, ${number(simulated)} simulated`}`),
    total("Reserved but idle", idle.length, idle.length === 1 ? "GPU" : "GPUs"),
    total("Groups", cluster.groups.length),
    total("Actors", cluster.actor_count),
    total("Waiting", waiters(cluster).length));
  const leader = cluster.heads.find((head) => head.leader);
  show("heads", [leader?.address, cluster.heads.length > 1 && count(cluster.heads.length, "head"), cluster.version].filter(Boolean).join("  ·  "));
}

function waiters(cluster) {
  const groups = cluster.groups.filter((group) => group.state === "waiting" || group.state === "infeasible");
  return [...groups.map((group) => ["group", group]), ...cluster.actors.map((actor) => ["actor", actor])];
}

const notice = (subject, state, aside, text) => el("div.notice", el("div", subject, badge(state), el("span.faint", aside)), text && el("p", text));

export function drawQueue(cluster) {
  const queue = waiters(cluster);
  const row = ([kind, waiter]) => notice(link(kind, waiter.id, label(waiter)), waiter.state, age(waiter.created), waiter.reason);
  show("queue", queue.length ? capped(queue, row) : empty("Nothing is waiting."));
}

export function drawUnhealthy(cluster) {
  const troubles = [];
  for (const node of cluster.nodes) {
    if (node.state !== "alive" || node.reason) troubles.push([link("node", node.name, node.name), node.state, "", node.reason]);
    for (const gpu of node.gpus.filter((gpu) => gpu.fault)) {
      troubles.push([link("node", node.name, `${node.name}, GPU ${gpu.index}`), "fault", "", gpu.fault]);
    }
  }
  for (const group of cluster.groups.filter((group) => group.state === "failed")) {
    troubles.push([link("group", group.id, label(group)), group.state, "", group.reason]);
  }
  $("unhealthy-section").hidden = troubles.length === 0;
  show("unhealthy", capped(troubles, (trouble) => notice(...trouble)));
}

export function drawGroups(groups, search) {
  const shown = groups.filter((group) => `${label(group)} ${group.namespace} ${group.state}`.toLowerCase().includes(search.toLowerCase()));
  const cells = (group) => [
    link("group", group.id, swatch(group.id), label(group)), badge(group.state), number(group.size),
    resources(group.total), group.strategy, group.namespace, age(group.created),
  ];
  show("groups", shown.length ? table(["Name", "State", "Bundles", "In all", "Strategy", "Namespace", "Age"], shown, cells) : empty("No groups."));
}

export function actorTable({ actors, total }) {
  const cells = (actor) => [
    link("actor", actor.id, label(actor)), [badge(actor.state), actor.death && el("span.faint", ` ${actor.death.cause.replaceAll("_", " ")}`)],
    actor.type, actor.node && link("node", actor.node, actor.node), actor.gpus.join(", "), age(actor.created),
  ];
  return actors.length ? table(["Name", "State", "Type", "Node", "GPUs", "Age"], actors, cells, total) : empty("No actors.");
}

export function eventList(events) {
  const subject = (event) => (event.kind === "job" ? el("b", `job ${label(event)}`) : link(event.kind, event.kind === "node" ? event.name : event.id, label(event)));
  const row = (event) => el("div.event", el("time.faint", new Date(event.time).toLocaleTimeString("en-GB")), el("p", subject(event), " ", event.message));
  return events.length ? events.toReversed().map(row) : empty("No recent events.");
}
