// Names come from users, so all text goes in through textContent.
"use strict";
// Changes come in passes, so a rate must span several of those. Samples are five seconds apart.
const RATE_SAMPLES = 6;
const ROLES = { holder: "holds the state", standby: "stands by", seeking: "has not reached its state" };
const element = (id) => document.getElementById(id);
const show = (id, text) => { element(id).textContent = text; };
const count = (number) => Math.round(number).toLocaleString("en");

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function span(seconds) {
  const [length, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${count(seconds / length)} ${unit}`;
}

function fill(id, rows, whenEmpty) {
  const body = element(id);
  body.replaceChildren();
  for (const cells of rows.length ? rows : [[whenEmpty]]) {
    const row = body.insertRow();
    row.className = rows.length ? "" : "empty";
    cells.forEach((text) => Object.assign(row.insertCell(), { textContent: text, colSpan: rows.length ? 1 : 4 }));
  }
}

function draw(samples, key) {
  const top = Math.max(1, ...samples.map((sample) => sample[key]));
  const x = (index) => (100 * index) / Math.max(1, samples.length - 1);
  element(`${key}-line`).setAttribute("points", samples.map((sample, index) => `${x(index)},${98 - (96 * sample[key]) / top}`).join(" "));
  show(`${key}-top`, count(top));
}

function setHealth(className, textContent, note) {
  Object.assign(element("health"), { className, textContent });
  show("note", note);
}

function showLoad({ load, waiting_loads: waiting }) {
  element("load").hidden = !load;
  if (!load) return;
  show("load-name", `Loading ${load.name}`);
  Object.assign(element("load-bar"), { max: Math.max(1, load.estimated_rows), value: load.rows });
  const facts = [`${count(load.rows)} of about ${count(load.estimated_rows)} rows`, `${count(load.rate)} a second`];
  if (load.seconds_left !== null) facts.push(`${span(load.seconds_left)} left`);
  if (waiting) facts.push(`${count(waiting)} more waiting`);
  show("load-facts", facts.join(" · "));
}

function condition(stats) {
  if (stats.failure) return ["bad", "Failed"];
  if (!stats.healthy) return ["bad", "Stuck"];
  if (stats.role === "standby") return ["good", "Standby"];
  return stats.waiting_for ? ["waiting", "Waiting"] : ["good", "Healthy"];
}

function samplesOf(stats) {
  const points = [...stats.trend, { time: stats.time, rows: stats.rows, lag: stats.lag_seconds }];
  return points.map((point, index) => {
    const past = points[Math.max(0, index - RATE_SAMPLES)];
    return { ...point, rate: (point.rows - past.rows) / Math.max(1, point.time - past.time) };
  });
}

function showNotice(id, text) {
  element(id).hidden = !text;
  show(`${id}-text`, text ?? "");
}

function listPipelines(pipelines, chosen) {
  element("all").hidden = false;
  fill("pipelines", pipelines.map((stats) => ["", condition(stats)[1], span(stats.lag_seconds), count(stats.rows)]));
  pipelines.forEach((stats, index) => {
    const link = Object.assign(document.createElement("a"), { href: `#${stats.name}`, textContent: stats.name });
    if (stats === chosen) link.setAttribute("aria-current", "true");
    const cells = element("pipelines").rows[index].cells;
    cells[0].append(link);
    cells[1].className = condition(stats)[0];
  });
}

// Of several pipelines, the one in the address is shown in full, or else the first that is in trouble.
function renderAll(answer) {
  const pipelines = answer.pipelines ?? [answer];
  const chosen = pipelines.find((stats) => `#${stats.name}` === location.hash) ?? pipelines.find((stats) => !stats.healthy) ?? pipelines[0];
  if (answer.pipelines) listPipelines(pipelines, chosen);
  render(chosen);
}

function render(stats) {
  showLoad(stats);
  const course = stats.source ? ` · from ${stats.source} to ${stats.destination}` : "";
  show("identity", `Client ${stats.client_id} · ${ROLES[stats.role]}${course}`);
  showNotice("parked", stats.parked);
  showNotice("stop", stats.last_stop && `${new Date(stats.last_stop.time * 1000).toLocaleString()}: ${stats.last_stop.text}`);
  const samples = samplesOf(stats);
  const { rate } = samples.at(-1);
  const [state, word] = condition(stats);
  const note = stats.failure ?? stats.waiting_for ?? (stats.position ? `at ${stats.position}` : "no position yet");
  setHealth(state, stats.name ? `${stats.name}: ${word}` : word, note);
  show("lag", span(stats.lag_seconds));
  show("unread", `${size(stats.lag_bytes)} unread`);
  show("rate", count(rate));
  show("rows", count(stats.rows));
  show("bytes", `changes, ${size(stats.bytes)}`);
  show("retries", count(stats.retries));
  show("dead", `${count(stats.dead_letters)} dead letters`);
  ["rate", "lag"].forEach((key) => draw(samples, key));
  document.querySelectorAll(".since").forEach((label) => { label.textContent = `${span(stats.time - samples[0].time)} ago`; });

  const busiest = stats.tables.sort((a, b) => b.rows - a.rows).slice(0, 10);
  const name = (table) => (table.database ? `${table.database}.${table.table}` : "(others)");
  fill("tables", busiest.map((table) => [name(table), ...[table.insert, table.update, table.delete].map(count)]), "No changes yet");
  fill("files", stats.files.slice(0, 10).map((file) => [file.name, file.read ? count(file.read) : "unread", size(file.size)]), "No files");
  fill("warnings", stats.warnings.map((warning) => [warning.text, new Date(warning.time * 1000).toLocaleTimeString()]), "None");
}

async function refresh() {
  try {
    renderAll(await (await fetch("stats", { signal: AbortSignal.timeout(5000) })).json());
  } catch {
    setHealth("bad", "Unreachable", "binferry does not answer; these are its last figures");
  }
  setTimeout(refresh, 1000);
}
refresh();
