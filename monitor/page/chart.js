import { byId, fill, shape } from "./dom.js";
import { clock } from "./format.js";

const MARGIN = { left: 50, right: 4, top: 6, bottom: 20 };

// ceiling is a round number, at least the value, whose half is round too.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}

// chart draws [time, value] points, oldest first, above an axis that starts at zero.
export function chart(id, points, label) {
  const { clientWidth: width, clientHeight: height } = byId(id);
  const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const peak = Math.max(...points.map(([, value]) => value));
  const top = peak > 0 ? ceiling(peak) : 1;
  const x = (time) => left + ((time - start) / (end - start)) * (right - left);
  const y = (value) => bottom - (value / top) * (bottom - MARGIN.top);

  const levels = [0, top / 2, top].flatMap((value) => [
    shape("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, value && !peak ? "" : label(value)),
  ]);
  const times = Object.entries({ start, middle: (start + end) / 2, end }).map(([anchor, time]) =>
    shape("text", { x: x(time), y: height - 2, "text-anchor": anchor }, clock(time)),
  );
  const line = points.map(([time, value]) => `${x(time)},${y(value)}`).join(" ");
  const marks = [
    shape("polygon", { class: "area", points: `${left},${bottom} ${line} ${right},${bottom}` }),
    shape("polyline", { class: "line", points: line }),
    shape("circle", { cx: right, cy: y(points.at(-1)[1]), r: 4 }),
  ];
  fill(id, shape("svg", {}, ...levels, ...times, ...marks));
}
