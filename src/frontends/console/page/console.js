// Starts the page: logs in, shows the view that the address names, and keeps it up to date.
import { Refusal } from './api.js';
import { checkCards, pollApprovals } from './approvals.js';
import { $, setText } from './dom.js';
import { askToHalt, halts, pollHalts } from './halts.js';
import { pollLog } from './log.js';
import { hasLink, logIn, showLogin } from './login.js';
import { openRequests, updateRequests } from './requests.js';
import { openSession, pollSession, updateSession } from './session.js';
import { liveSessions, pollSessions } from './sessions.js';

const POLL_MS = 1000;
const SESSIONS_POLL_MS = 3000;

/** The polls whose last try failed. @type {Set<Function>} */
const failing = new Set();

function showView() {
  const [, name, encoded = ''] = location.hash.split('/');
  const item = new URLSearchParams(`item=${encoded}`).get('item') ?? '';
  const tab = name === 'sessions' || name === 'requests' ? name : 'now';
  const view = tab === 'sessions' && item ? 'session' : tab;
  for (const id of ['now', 'sessions', 'session', 'requests']) $(id).hidden = id !== view;
  for (const link of $('views').children) {
    link.ariaCurrent = link.id === `to-${tab}` ? 'page' : null;
  }
  if (view === 'session') openSession(item);
  if (view === 'requests') openRequests(item);
  checkCards();
  return $(view);
}

/** @param {Tone} tone @param {string} word */
function showState(tone, word) {
  setText($('state'), word);
  $('state').className = `badge ${tone}`;
  $('offline').hidden = word !== 'offline';
}

async function pollLines() {
  const { lines, skipped } = await pollLog();
  updateRequests(lines, skipped);
  updateSession(lines, skipped);
}

/** @param {() => Promise<void>} poll @param {number} interval */
async function keepPolling(poll, interval) {
  try {
    await poll();
    failing.delete(poll);
  } catch (error) {
    failing.add(poll);
    if (error instanceof Refusal && error.status === 401) {
      showState('plain', 'logged out');
      showLogin(error.startedAt);
    }
  }
  if (!$('login').hidden) return;
  if (failing.size > 0) showState('warn', 'offline');
  else showState(halts.length > 0 ? 'bad' : 'good', halts.length > 0 ? 'halted' : 'live');
  checkCards();
  setTimeout(keepPolling, interval, poll, interval);
}

$('halt').addEventListener('click', () => askToHalt(liveSessions()));
addEventListener('hashchange', () => {
  // A new link, pasted into this tab, differs only after the '#'.
  if (hasLink()) return location.reload();
  showView().querySelector('h2')?.focus({ preventScroll: true });
  scrollTo(0, 0);
});

await logIn();
$('main').hidden = $('views').hidden = $('halt').hidden = false;
showView();
keepPolling(() => pollApprovals(pollLines), POLL_MS);
for (const poll of [pollHalts, pollLines]) keepPolling(poll, POLL_MS);
for (const poll of [pollSessions, pollSession]) keepPolling(poll, SESSIONS_POLL_MS);
