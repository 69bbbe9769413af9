import { chart } from "./chart.js";
import { byId, element, fill, say } from "./dom.js";
import { age, clock, compact, count, duration, percent, rate, size, whole } from "./format.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;
// The source is under back-pressure once it waits for this share of its time.
const PRESSURE = 0.25;
// Throughput is averaged over this many samples, so that a trickle is a line and not spikes.
const SMOOTHING = 5;

const STATES = { stalled: ["Stalled", "bad"], starting: ["Starting", "warn"], running: ["Healthy", "good"] };

const newestFirst = (events) => (events ?? []).toReversed();
const empty = (tag, text) => element(tag, "empty", text);
const secondsSince = (report, time) => (Date.parse(report.Now) - Date.parse(time)) / 1000;
const inUnit = (backlog) => (backlog.Unit === "bytes" ? size : compact);

function figure(name, value, note = "", tone = "") {
  return element("div", tone, element("dt", "", name), element("dd", "", value, element("small", "", note)));
}

function showProcess(report) {
  const states = report.Pipelines.map((p) => p.State);
  const [state, tone] = STATES[Object.keys(STATES).find((s) => states.includes(s)) ?? "starting"];
  say("state", state, tone);
  document.title = [state, report.Pipelines[report.Chosen]?.Sink, "ingest"].filter(Boolean).join(" · ");
  const facts = [report.Host, `up ${age(secondsSince(report, report.Started))}`, report.Memory && `${size(report.Memory)} in memory`];
  fill("process", facts.filter(Boolean).join(" · "));
  fill("version", `ingest ${report.Version}`);

  const stalled = report.Pipelines.filter((p) => p.State === "stalled");
  const waited = Math.max(...stalled.map((p) => p.WaitingSeconds));
  const sinks = stalled.map((p) => p.Sink).join(", ");
  showNotice(sinks && `Commits to ${sinks} are not landing: data has waited ${age(waited)}. The log says why.`);
}

function showNotice(text) {
  byId("notice").hidden = !text;
  fill("notice", text);
}

function showChoices(report) {
  byId("pipelines").hidden = report.Pipelines.length < 2;
  const links = report.Pipelines.map((p, n) => {
    const link = element("a", STATES[p.State][1], p.Sink);
    link.href = `#${n}`;
    link.title = STATES[p.State][0];
    link.ariaCurrent = n === report.Chosen ? "page" : null;
    return link;
  });
  fill("pipelines", ...links);
}

function backlogFigure({ Backlog: backlog, WaitingSeconds: waiting }) {
  const left = inUnit(backlog)(backlog.Left);
  const unit = backlog.Unit === "bytes" ? "" : "records ";
  if (backlog.Total > 0) {
    const done = Math.max(0, Math.floor(100 - (100 * backlog.Left) / backlog.Total));
    return figure("Progress", `${done}%`, `${left} ${unit}to go`);
  }
  return backlog.Unit ? figure("Lag", left, `${unit}not yet read`) : figure("Oldest uncommitted", age(waiting));
}

function showFigures(report, p) {
  const lastCommit = p.LastCommit ? `${age(secondsSince(report, p.LastCommit))} ago` : "None yet";
  fill(
    "figures",
    figure("Rows committed", p.CommittedRows < 1e9 ? whole(p.CommittedRows) : compact(p.CommittedRows), `${size(p.Bytes)} read`),
    figure("Rows per second", compact(p.WriteRate.toFixed(2)), `${size(p.ByteRate)}/s of input`),
    backlogFigure(p),
    figure("Last commit", lastCommit, count(p.Checkpoints, "checkpoint"), p.State === "stalled" ? "bad" : ""),
    figure("Rejects", whole(p.Rejected), `of ${compact(p.Decoded + p.Rejected)} records`, p.Rejected ? "warn" : ""),
  );
  const times = Object.entries({ Watermark: report.Watermark, "Complete through": report.ValidThrough });
  fill("event-times", times.flatMap(([name, time]) => (time ? `${name} ${time} UTC` : [])).join(" · "));
}

// bottleneck names the stage that holds the source back, if one does.
function bottleneck(p) {
  if (p.State === "stalled") return "commit";
  const { blocked, ...stages } = p.Load;
  return blocked < PRESSURE ? "" : Object.keys(stages).reduce((a, b) => (stages[b] > stages[a] ? b : a));
}

function showStages(p, checkpoint) {
  const slowest = bottleneck(p);
  const stalled = p.State === "stalled";
  const tone = stalled ? "bad" : "warn";
  // Time is counted when work ends, and a stalled commit has not ended.
  const load = stalled ? { ...p.Load, commit: 1 } : p.Load;
  const lastCommit = checkpoint ? `took ${duration(checkpoint.Seconds)}` : "none yet";
  const stage = (key, name, value) => {
    if (!(key in load)) return [];
    const bar = element("div");
    bar.style.width = percent(load[key]);
    const note = `${percent(load[key])} ${key === "blocked" ? "blocked" : "busy"}`;
    const parts = [element("span", "muted", name), element("b", "", value), element("div", "meter", bar), element("small", "", note)];
    return [element("li", key === slowest ? tone : "", ...parts)];
  };
  fill(
    "stages",
    ...stage("blocked", "Source", `${size(p.ByteRate)}/s`),
    ...stage("decode", "Decode", rate(p.DecodeRate)),
    ...stage("transform", "SQL", rate(p.WriteRate)),
    ...stage("write", "Write", rate(p.WriteRate)),
    ...stage("commit", "Commit", stalled ? "not landing" : lastCommit),
  );
  const name = slowest === "transform" ? "SQL" : slowest;
  say("pressure", slowest ? `Back-pressure from the ${name} stage` : "No back-pressure", slowest && tone);
}

function showCharts(p, points) {
  const bounded = p.Backlog.Total > 0;
  fill("lag-title", bounded ? "Left to read" : "Lag");
  fill("lag-unit", p.Backlog.Unit);
  if (points.length < 3) {
    for (const id of ["throughput", "lag"]) fill(id, empty("p", "Gathering figures…"));
    return;
  }
  const later = points.slice(1);
  const rates = later.map((point, n) => {
    const from = points[Math.max(0, n + 1 - SMOOTHING)];
    return [point.Time, (1000 * (point.Written - from.Written)) / Math.max(1, point.Time - from.Time)];
  });
  chart("throughput", rates, compact);
  if (p.Backlog.Unit) chart("lag", later.map((point) => [point.Time, point.Backlog]), inUnit(p.Backlog));
  else fill("lag", empty("p", "This source does not tell how much is unread."));
}

function showCheckpoints(p, checkpoints) {
  const rows = checkpoints.map((c) =>
    element(
      "tr",
      "",
      element("td", "", element("span", "muted", whole(c.Number))),
      element("td", "", clock(c.At)),
      element("td", "number", whole(c.Rows)),
      element("td", c.Rejects ? "number warn" : "number", whole(c.Rejects)),
      element("td", "number", duration(c.Seconds)),
    ),
  );
  fill("checkpoints", ...rows);
  byId("no-checkpoints").hidden = rows.length > 0;
  fill("conflicts", `every ${duration(p.IntervalSeconds)} · ${count(p.Conflicts, "conflict")}`);
}

function showTable(table, upkeep) {
  byId("table-card").hidden = !table;
  byId("checkpoints-card").classList.toggle("half", Boolean(table));
  if (!table) return;
  say("table-state", ...(table.NeedsUpkeep ? ["Needs upkeep", "warn"] : ["In good shape", "good"]));
  const files = table.DataFiles + table.DeleteFiles;
  fill(
    "table",
    figure("Rows", compact(table.Rows)),
    figure("Size", size(table.Bytes)),
    figure("Snapshots", whole(table.Snapshots)),
    figure("Data files", whole(table.DataFiles)),
    figure("Delete files", whole(table.DeleteFiles)),
    figure("Average file", size(files && table.Bytes / files)),
  );
  // The latest run of each task.
  const runs = upkeep
    .filter((run, n) => upkeep.findIndex((other) => other.Task === run.Task) === n)
    .map((run) => {
      const outcome = run.Error ? ` failed: ${run.Error}` : `: ${count(run.Files, "file")} in ${duration(run.Seconds)}`;
      return element("li", run.Error && "bad", element("span", "", run.Task + outcome), element("small", "", clock(run.At)));
    });
  fill("upkeep", ...(runs.length ? runs : [empty("li", "None has run in this process.")]));
}

function showRejects(p, rejects) {
  const items = rejects.map((r) => {
    const place = r.Line ? `line ${r.Line}` : `offset ${r.Offset}`;
    const record = r.Record ? [element("code", "", r.Record)] : [];
    return element("li", "", element("span", "", r.Reason), element("small", "", `${r.Split} ${place} · ${clock(r.At)}`), ...record);
  });
  fill("rejects", ...(items.length ? items : [empty("li", "No record has been rejected.")]));
  fill("rejects-go-to", p.RejectsGoTo && `kept in ${p.RejectsGoTo}`);
}

function show(report) {
  showProcess(report);
  const p = report.Pipelines[report.Chosen];
  const main = document.querySelector("main");
  main.hidden = !p;
  main.classList.remove("stale");
  if (!p) return;
  const history = report.History;
  showChoices(report);
  fill("source", p.Source);
  fill("sink", p.Sink);
  showFigures(report, p);
  showStages(p, history.Checkpoints?.at(-1));
  showCharts(p, history.Points);
  showCheckpoints(p, newestFirst(history.Checkpoints));
  showTable(p.Table, newestFirst(history.Upkeep));
  showRejects(p, newestFirst(history.Rejects));
}

function showLost() {
  say("state", "Not answering", "bad");
  document.title = "Not answering · ingest";
  showNotice("The process does not answer: it has ended, or cannot be reached. These figures are the last that it gave.");
  document.querySelector("main").classList.add("stale");
}

function refresh() {
  const url = `status.json?pipeline=${Number(location.hash.slice(1))}`;
  return fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then((response) => response.json())
    .then(show, showLost);
}

function poll() {
  refresh().finally(() => setTimeout(poll, POLL_MS));
}

addEventListener("hashchange", refresh);
poll();
