// Numbers, times and lists as words.

/** @param {number} count */
export const number = (count) => count.toLocaleString('en');
/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
/** @param {string} separator @param {Maybe<string | false>[]} parts */
export const joined = (separator, ...parts) => parts.filter(Boolean).join(separator);
/** @param {Maybe<Record<string, string>>} tags */
export const tagWords = (tags) => Object.entries(tags ?? {}).map((pair) => pair.join('='));
/** @param {string} text */
export const wordsOf = (text) => text.split(/\s+/).filter(Boolean);

/** Letter case does not count. @param {string} text @param {string[]} words */
export function hasWords(text, words) {
  const lower = text.toLowerCase();
  return words.every((word) => lower.includes(word.toLowerCase()));
}

/** @param {number} bytes */
export function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const unit = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** unit).toFixed(1))} ${units[unit]}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(1))} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

const TIME = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const DAY = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short' });

/** The local time, with the day unless that is today. @param {string} time */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return joined(' ', !isToday && DAY.format(date), TIME.format(date));
}
