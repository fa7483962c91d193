// The lines that answer one question: those that a search has found, and those that came since.
import { explain } from './api.js';
import { joined } from './format.js';
import { keyOf } from './lines.js';
import { keep, latest, searchLog } from './log.js';

const MOST_PAGES_AT_ONCE = 10;
const MOST_LINES = 20_000;

export class LogQuery {
  /** @type {Map<string, Line>} */ #lines = new Map();
  /** This is null once the search has reached its end. @type {Maybe<string>} */ #next;
  /** @type {string[]} */ #missing = [];
  /** @type {Set<string>} */ #warnings = new Set();
  /** @type {Set<string>} */ #ended = new Set();
  #failure = '';
  isSearching = false;
  /** Whether lines came faster than the page could take them. */
  hasGap = false;

  /**
   * @param {Record<string, string>} filters are for the search
   * @param {(line: Line) => boolean} matches chooses the same lines as FILTERS, or fewer
   * @param {() => void} onChange
   */
  constructor(filters, matches, onChange) {
    this.filters = filters;
    this.matches = matches;
    this.onChange = onChange;
    this.add([...latest.values()]);
  }

  /** @param {Line[]} lines */
  add(lines) {
    for (const line of lines) {
      if (line.event === 'start' && this.#ended.has(keyOf(line))) continue;
      if (this.matches(line)) keep(this.#lines, line);
      else this.#lines.delete(keyOf(line));
      if (line.event === 'request') this.#noteEnd(keyOf(line));
    }
  }

  /** A search from the newest meets a request's start after its end. @param {string} key */
  #noteEnd(key) {
    if (this.#ended.size >= MOST_LINES) this.#ended.delete(this.#ended.values().next().value ?? '');
    this.#ended.add(key);
  }

  /** A page that stays open for days must not grow without end. */
  get isFull() {
    return this.#lines.size >= MOST_LINES;
  }

  /** Oldest first. */
  get lines() {
    return [...this.#lines.values()].sort((a, b) => a.ts === b.ts ? a.seq - b.seq
      : a.ts < b.ts ? -1 : 1);
  }

  get hasMore() {
    return this.#next !== null;
  }

  /** What the reader must know so as not to take the lines for all that there are. */
  get caveat() {
    return joined(' ', this.#failure && `Older requests cannot be searched: ${this.#failure}.`,
      this.hasGap && 'Some lines came too fast to be shown; reload to search for them.',
      this.#missing.length > 0 && `The logs of these replicas are not included: ${
        this.#missing.join(', ')}.`, ...this.#warnings);
  }

  /** Searches on until COUNT more lines are found, within a bound. @param {number} count */
  async search(count) {
    if (this.isSearching) return;
    this.isSearching = true;
    this.#failure = '';
    this.onChange();
    try {
      for (let pages = 0; this.hasMore && count > 0 && pages < MOST_PAGES_AT_ONCE; pages++) {
        const page = await searchLog(this.filters, this.#next);
        this.add(page.items);
        count -= page.items.filter((line) => line.event !== 'start' && this.matches(line)).length;
        this.#next = page.next;
        this.#missing = page.replicas?.missing ?? [];
        page.warnings?.forEach((warning) => this.#warnings.add(`Note: ${warning}.`));
      }
    } catch (error) {
      this.#failure = explain(error);
    }
    this.isSearching = false;
    this.onChange();
  }
}
