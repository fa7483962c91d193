// One session: what it did in order, where it went, with which credentials, and what it spent.
import { getIfThere } from './api.js';
import { budgetBars, tokenChart } from './chart.js';
import { $, badge, el, facts, sessionLink, setText, show } from './dom.js';
import { clock, counted, joined, number } from './format.js';
import { destination, isRequest, resultOf } from './lines.js';
import { LogQuery } from './log_query.js';
import { Rows } from './request_row.js';
import { sessionBadges, sessionName } from './sessions.js';

const PAGE_ROWS = 200;
const LINES_AT_ONCE = 2000;
const MOST_NAMES = 12;

const rows = new Rows($('timeline'));
/** @type {LogQuery | undefined} */ let query;
/** @type {Maybe<Session>} */ let record;
let id = '';
let mostRows = PAGE_ROWS;

/** @param {string} text */
const none = (text) => el('li', 'faint', text);

/**
 * Counts the requests under each name.
 * @param {Line[]} lines @param {(line: Line) => Maybe<string>} nameOf
 */
function tally(lines, nameOf) {
  /** @type {Map<string, {all: number, denied: number}>} */
  const counts = new Map();
  for (const line of lines) {
    const name = nameOf(line);
    if (!name) continue;
    const { all, denied } = counts.get(name) ?? { all: 0, denied: 0 };
    counts.set(name, { all: all + 1, denied: denied + Number(resultOf(line).kind === 'denied') });
  }
  const items = [...counts].sort((a, b) => b[1].all - a[1].all).map(([name, { all, denied }]) =>
    el('li', 'line', el('span', 'mono', name), el('span', 'counts',
      denied > 0 && badge('bad', `${number(denied)} denied`), ` ${number(all)}`)));
  if (items.length <= MOST_NAMES) return items.length > 0 ? items : [none('None.')];
  const rest = items.splice(MOST_NAMES);
  return [...items, el('li', '', el('details', '',
    el('summary', '', `${number(rest.length)} more`), el('ul', 'stack', ...rest)))];
}

/** @param {LabelSource} source */
function labelItem(source) {
  const cause = { profile: 'from the profile', operator: 'from the operator' }[source.source] ??
    el('span', '', 'from the reply to ',
      el('span', 'mono', `${source.method ?? ''} ${source.host ?? ''}${source.path ?? ''}`),
      source.rule && `, under the rule ${source.rule}`);
  return el('li', '', badge('warn', source.label), ' ', cause, `, at ${clock(source.at)}`,
    source.session !== id && el('span', '', ', in ', sessionLink(source.session)));
}

/** The log still knows a session whose record is gone. @param {Line[]} lines @returns {Session} */
function sessionInLog(lines) {
  const { owner, profile, labels, tags } = lines.findLast(isRequest) ?? {};
  const sources = lines.filter((line) => line.event === 'label_add').map((line) =>
    ({ ...line, label: line.label ?? '', source: 'request', session: id, at: line.ts }));
  const state = record === undefined ? 'loading' : lines.length > 0 ? 'ended' : 'unknown';
  return { id, state, owner, profile, labels, tags, label_sources: sources };
}

/** @param {Session} session @param {Line[]} requests */
function showSummary(session, requests) {
  const calls = requests.filter((line) => line.usage);
  const budgets = session.budgets ?? [];
  const labels = (session.label_sources ?? []).map(labelItem);
  setText($('session-title'), sessionName(session));
  show($('session-facts'), sessionBadges(session), facts([
    ['Session', id], ['Project', session.project], ['Pod', session.pod_name],
    ['Parent', sessionLink(session.parent)],
    ['Started', session.created_at && clock(session.created_at)],
    ['Expires', session.expires_at && clock(session.expires_at)],
  ]));
  show($('spending'), calls.length > 0 ? tokenChart(calls, budgets)
    : el('p', 'faint', 'No model call has stated its tokens.'), ...budgets.flatMap(budgetBars));
  show($('hosts'), ...tally(requests, destination));
  show($('credentials'), ...tally(requests.filter((line) =>
    line.decision !== 'deny' && line.outcome !== 'not_sent'), (line) => line.credential));
  show($('labels'), ...labels.length > 0 ? labels : [none('None.')]);
}

function showSession() {
  if (!query) return;
  const { lines, hasMore } = query;
  const requests = lines.filter(isRequest);
  showSummary(record ?? sessionInLog(lines), requests);
  rows.show(lines.slice(0, mostRows));
  $('later').hidden = !hasMore && lines.length <= mostRows;
  setText($('timeline-note'), query.isSearching ? 'Searching the audit log…' : joined(' ',
    `${counted(requests.length, 'request')}, oldest first.`,
    hasMore && 'There may be more, which the sums on this page leave out.', query.caveat));
}

export async function pollSession() {
  const asked = id;
  if ($('session').hidden) return;
  const reply = /^[a-z\d-]+$/i.test(id) ? await getIfThere(`sessions/${id}`) : null;
  if (asked !== id) return;
  record = reply;
  showSession();
}

/** @param {Line[]} lines are new @param {boolean} skipped says that some before them are missing */
export function updateSession(lines, skipped) {
  if ($('session').hidden || !query) return;
  query.hasGap ||= skipped || query.isFull;
  if (!query.isFull) query.add(lines);
  if (skipped || lines.some(query.matches)) showSession();
}

/** @param {string} session is its id */
export function openSession(session) {
  id = session;
  record = undefined;
  mostRows = PAGE_ROWS;
  query = new LogQuery({ session, order: 'oldest' }, (line) => line.session === session,
    showSession);
  query.search(LINES_AT_ONCE);
  // If this fails, the next poll tries again.
  pollSession().catch(showSession);
}

$('later').addEventListener('click', () => {
  mostRows += PAGE_ROWS;
  query?.search(LINES_AT_ONCE);
});
