// Numbers and times as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent" });

export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
export const rate = (perSecond) => `${compact(perSecond < 1 ? perSecond.toFixed(2) : perSecond)} rows/s`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

export function size(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  let unit = 0;
  for (; bytes >= 999.5 && unit < units.length - 1; unit++) bytes /= 1000;
  return `${unit ? compact(bytes) : whole(bytes)} ${units[unit]}`;
}

export function age(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  const part = (unit, within) => Math.floor((s % within) / unit);
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${part(60, 3600)} min ${s % 60} s`;
  if (s < 86400) return `${part(3600, 86400)} h ${part(60, 3600)} min`;
  return `${Math.floor(s / 86400)} d ${part(3600, 86400)} h`;
}

export function duration(seconds) {
  if (seconds < 1) return `${whole(seconds * 1000)} ms`;
  return seconds < 60 ? `${compact(seconds)} s` : age(seconds);
}
