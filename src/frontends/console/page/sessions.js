// The list of sessions.
import { call } from './api.js';
import { $, badge, el, field, link, setText, show } from './dom.js';
import { clock, counted, hasWords, joined, number, tagWords, wordsOf } from './format.js';
import { isHalted } from './halts.js';

const PAGE_SESSIONS = 50;

/** Newest first. @type {Session[]} */
let sessions = [];
let mostShown = PAGE_SESSIONS;

/** @param {Session} session */
const isLive = (session) => session.state === 'active' || session.state === 'paused';
export const liveSessions = () => sessions.filter(isLive);
/** @param {Session} session */
export const sessionName = (session) => joined(' · ', session.owner, session.profile) || session.id;

/** Its state, labels and tags. @param {Session} session */
export function sessionBadges(session) {
  const tone = { active: 'good', damaged: 'bad' }[session.state] ?? 'plain';
  return el('span', 'badges',
    isLive(session) && isHalted(session) ? badge('bad', 'halted')
      : badge(/** @type {Tone} */ (tone), session.state),
    ...(session.labels ?? []).map((label) => badge('warn', label)),
    ...tagWords(session.tags).map((tag) => el('span', 'tag', tag)));
}

/** @param {Session} session */
function matches(session) {
  return hasWords(joined(' ', session.id, sessionName(session), session.state, session.project,
    session.pod_name, ...session.labels ?? [], ...tagWords(session.tags)),
  wordsOf(field('session-search').value));
}

/** @param {Session} session */
function row(session) {
  return el('li', 'session', link(`sessions/${session.id}`,
    el('strong', '', sessionName(session)), el('span', 'mono faint', session.id),
    sessionBadges(session),
    el('span', 'faint', session.created_at && `started ${clock(session.created_at)}`)));
}

function showSessions() {
  const found = sessions.filter(matches);
  show($('session-rows'), ...found.slice(0, mostShown).map(row));
  $('more-sessions').hidden = found.length <= mostShown;
  setText($('more-sessions'), `Show more (${number(found.length - mostShown)} not shown)`);
  setText($('session-note'), found.length > 0 ? counted(found.length, 'session') : joined(' ',
    sessions.length > 0 ? 'No session matches.' : 'There are no sessions.',
    'The requests of one that has ended can still be found under Requests.'));
}

export async function pollSessions() {
  const path = `sessions?${field('ended').checked ? 'all=true&' : ''}limit=200`;
  /** @type {Session[]} */
  const listed = [];
  for (let after = ''; ;) {
    const page = await call(path + after);
    listed.push(...page.items);
    if (!page.next) break;
    after = `&after=${page.next}`;
  }
  sessions = listed.sort((a, b) => (b.created_at ?? '').localeCompare(a.created_at ?? ''));
  showSessions();
}

$('session-search').addEventListener('input', showSessions);
// If this fails, the next poll tries again.
$('ended').addEventListener('input', () => pollSessions().catch(showSessions));
$('more-sessions').addEventListener('click', () => {
  mostShown += PAGE_SESSIONS;
  showSessions();
});
