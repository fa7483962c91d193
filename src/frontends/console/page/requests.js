// The view of all requests, with its search, and the short list of the latest refusals.
import { $, field, setText } from './dom.js';
import { counted, hasWords, joined, tagWords, wordsOf } from './format.js';
import { isRequest, resultOf } from './lines.js';
import { LogQuery } from './log_query.js';
import { Rows } from './request_row.js';

const PAGE_ROWS = 100;
const MOST_REFUSALS = 6;
const TYPING_MS = 250;
const RESULTS = ['allowed', 'denied', 'held', 'failed'];

const rows = new Rows($('request-rows'));
const refusalRows = new Rows($('refusal-rows'));
/** @type {LogQuery | undefined} */ let query;
/** @type {LogQuery | undefined} */ let refusals;
let mostRows = PAGE_ROWS;
let isPaused = false;
let typing = 0;

/** The log has a URL's host and path apart, and never its query. @param {string} word */
function wordsInLog(word) {
  const url = /^(?:[a-z]+:\/\/)?([\w-]+(?:\.[\w-]+)+|\[[\da-f:]+\])(?::\d+)?(\/[^?#]*)?([?#].*)?$/i
    .exec(word);
  if (url) return [url[1].replace(/^\[|\]$/g, ''), url[2] ?? ''].filter((part) => part.length > 1);
  return /^[\w.-]+=./.test(word) ? word.split('=').filter(Boolean) : [word];
}

/** @param {Line} line */
const textOf = (line) => [...Object.values(line), ...tagWords(line.tags), line.usage?.model]
  .filter((value) => value !== null && (typeof value !== 'object' || Array.isArray(value)))
  .join(' ');

function search() {
  const typed = wordsOf(field('search').value);
  const named = typed.find((word) => RESULTS.includes(word.toLowerCase()));
  const kinds = [field('result').value, named?.toLowerCase() ?? ''].filter(Boolean);
  const words = typed.filter((word) => word !== named).flatMap(wordsInLog);
  const hours = Number(field('period').value);
  const since = hours > 0 ? new Date(Date.now() - hours * 3_600_000).toISOString() : '';
  const decision = { denied: 'deny', held: 'deny', allowed: 'allow' }[kinds[0]] ?? '';
  query = new LogQuery({ q: words.join(' '), decision, since, order: 'newest' },
    (line) => line.ts >= since && hasWords(textOf(line), words) &&
      kinds.every((kind) => isRequest(line) && resultOf(line).kind === kind), showRequests);
  mostRows = PAGE_ROWS;
  rows.show([]);
  query.search(PAGE_ROWS);
}

/** @param {LogQuery} asked */
function whyEmpty(asked) {
  if (asked.hasMore) return asked.caveat ? '' : 'Nothing matches so far.';
  return field('search').value || field('result').value || asked.filters.since
    ? 'No request in the audit log matches.' : 'The audit log has no requests.';
}

function showRequests() {
  if (!query) return;
  const lines = query.lines.reverse();
  const newer = isPaused || rows.isInUse ? Math.max(0, lines.findIndex((l) => rows.has(l))) : 0;
  rows.show(lines.slice(newer, newer + mostRows));
  $('request-rows').ariaBusy = String(query.isSearching);
  $('older').hidden = !query.hasMore && lines.length <= newer + mostRows;
  setText($('newer'), newer > 0 ? `${counted(newer, 'newer row')} held back` : '');
  setText($('request-note'), query.isSearching ? 'Searching the audit log…'
    : joined(' ', !lines.some(isRequest) && whyEmpty(query), query.caveat));
}

function showRefusals() {
  if (!refusals) return;
  const lines = refusals.lines.slice(-MOST_REFUSALS).reverse();
  if (!refusalRows.isInUse) refusalRows.show(lines);
  setText($('refusal-note'), lines.length > 0 || refusals.isSearching ? ''
    : refusals.caveat ||
      `Nothing was refused ${refusals.hasMore ? 'lately' : 'in the last 24 hours'}.`);
}

function searchRefusals() {
  const since = new Date(Date.now() - 24 * 3_600_000).toISOString();
  refusals = new LogQuery({ decision: 'deny', since, order: 'newest' },
    (line) => isRequest(line) && resultOf(line).kind === 'denied', showRefusals);
  refusals.search(MOST_REFUSALS);
}

/** @param {Line[]} lines are new @param {boolean} skipped says that some before them are missing */
export function updateRequests(lines, skipped) {
  if (!refusals || refusals.isFull) searchRefusals();
  refusals?.add(lines);
  showRefusals();
  if ($('requests').hidden || !query) return;
  query.add(lines);
  query.hasGap ||= skipped;
  const isIdle = !isPaused && !rows.isInUse && !query.isSearching && mostRows === PAGE_ROWS;
  if (query.isFull || (query.hasGap && isIdle)) search();
  else showRequests();
}

/** @param {string} words are searched for, unless there are none */
export function openRequests(words) {
  if (words) {
    field('search').value = words;
    field('result').value = field('period').value = '';
  }
  search();
}

$('search').addEventListener('input', () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_MS);
});
$('result').addEventListener('input', search);
$('period').addEventListener('input', search);
$('older').addEventListener('click', () => {
  mostRows += PAGE_ROWS;
  query?.search(PAGE_ROWS);
});
$('pause').addEventListener('click', () => {
  isPaused = !isPaused;
  $('pause').ariaPressed = String(isPaused);
  showRequests();
});
