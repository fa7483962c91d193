// Reads the audit log: its latest lines as they come, and older ones by search.
import { call } from './api.js';
import { describeEvent, isRequest, keyOf } from './lines.js';
import { decode } from './text.js';

const MOST_KEPT = 2000;
const PAGE_SIZE = 500;

/** The latest lines, oldest first. @type {Map<string, Line>} */
export const latest = new Map();
let lastSeq = 0;

/** The log has one character for each byte. @param {any} value @returns {any} */
function decoded(value) {
  if (typeof value === 'string') return decode(value);
  if (Array.isArray(value)) return value.map(decoded);
  return value && typeof value === 'object'
    ? Object.fromEntries(Object.entries(value).map(([name, each]) => [name, decoded(each)]))
    : value;
}

/** @param {Line[]} lines @returns {Line[]} */
const shown = (lines) =>
  lines.filter((line) => isRequest(line) || describeEvent(line)).map(decoded);

/**
 * Adds a line, unless it is the start of a request that has ended.
 * @param {Map<string, Line>} lines @param {Line} line
 */
export function keep(lines, line) {
  if (line.event !== 'start' || !lines.has(keyOf(line))) lines.set(keyOf(line), line);
}

/** The line that says why an approval is gone, if it is among the latest. @param {string} id */
export const endOfApproval = (id) =>
  [...latest.values()].find((line) => line.event === 'approval_void' && line.approval === id);

/** Returns the new lines, and whether some before them went by unseen. */
export async function pollLog() {
  /** @type {Line[]} */
  const all = await call(`audit/${lastSeq}`);
  const skipped = lastSeq > 0 && all.length > 0 && all[0].seq > lastSeq + 1;
  lastSeq = Math.max(all.at(-1)?.seq ?? 0, lastSeq);
  const lines = shown(all);
  lines.forEach((line) => keep(latest, line));
  [...latest.keys()].slice(0, -MOST_KEPT).forEach((key) => latest.delete(key));
  return { lines, skipped };
}

/**
 * @param {Record<string, string>} filters are left out if they are empty
 * @param {Maybe<string>} after is the last page's `next`
 * @returns {Promise<LogPage>}
 */
export async function searchLog(filters, after) {
  const query = Object.entries({ ...filters, limit: String(PAGE_SIZE), after: after ?? '' })
    .filter(([, value]) => value).map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  const page = await call(`audit?${query.join('&')}`);
  return { ...page, items: shown(page.items) };
}
