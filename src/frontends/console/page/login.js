// Trades the link for a login, and says why a login has ended.
import { call } from './api.js';
import { $ } from './dom.js';
import { clock } from './format.js';

/** A view's address starts with "#/", and whatever else follows a "#" is a link's token. */
export const hasLink = () => /^#[^/]/.test(location.hash);

let linkFailed = false;

export async function logIn() {
  if (!hasLink()) return;
  const token = location.hash.slice(1);
  history.replaceState(null, '', '/');
  const login = await call('login', {}, token).catch(() => null);
  linkFailed = !login;
  if (!login) return;
  sessionStorage.setItem('token', login.token);
  sessionStorage.setItem('started_at', login.started_at);
}

/** @param {Maybe<string>} startedAt is when the proxy started */
function whyLoggedOut(startedAt) {
  const known = sessionStorage.getItem('started_at');
  if (linkFailed) return 'This link has been used, or has expired.';
  if (!known) return 'This tab is not logged in.';
  return startedAt && startedAt !== known
    ? `The proxy restarted at ${clock(startedAt)}, which ended this login. Sessions, pending ` +
      'approvals and the audit log outlast a restart.'
    : 'This login has expired, or was ended with vaultctl.';
}

/** @param {Maybe<string>} startedAt */
export function showLogin(startedAt) {
  $('login-cause').textContent = whyLoggedOut(startedAt);
  $('login').hidden = false;
  $('main').hidden = $('views').hidden = $('halt').hidden = true;
  document.title = 'Log in · vaultproxy';
}
