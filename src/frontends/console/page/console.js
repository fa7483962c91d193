// Everything that is shown goes through el(), which makes text nodes and never parses markup.

const POLL_MS = 1000;
const SESSIONS_POLL_MS = 3000;
const MOST_KEPT = 2000;
const MOST_ROWS = 200;
const MOST_SESSIONS = 30;
const MOST_APPROVALS = 20;
const LONG_PREVIEW = { size: 1000, lines: 16 };
// A card that has just appeared or moved must not take a click that was meant for another.
const SETTLE_MS = 700;

const $ = (id) => document.getElementById(id);
const state = {
  requests: new Map(), seq: 0, missed: 0, expanded: null, paused: false,
  sessions: [], cards: new Map(), halts: [],
};

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter((child) => child !== null && child !== undefined));
  return node;
}

function button(className, text, onClick) {
  const node = el('button', className, text);
  node.addEventListener('click', onClick);
  return node;
}

function facts(pairs) {
  return el('dl', '', ...pairs.filter(([, value]) => value)
    .flatMap(([name, value]) => [el('dt', '', name), el('dd', '', value)]));
}

// Leaves what has not changed alone, so that a selection or the focus in it survives.
function show(parent, nodes) {
  const keep = new Map([...parent.children].map((old) => [old.outerHTML, old]));
  const wanted = nodes.map((node) => {
    const old = keep.get(node.outerHTML);
    keep.delete(node.outerHTML);
    return old ?? node;
  });
  const staying = new Set(wanted);
  [...parent.children].filter((old) => !staying.has(old)).forEach((old) => old.remove());
  wanted.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
}

// Bytes that could reorder or hide the text around them are spelled out.
function plain(text) {
  return String(text ?? '').replace(/[^\n -~]/g,
    (odd) => `\\x${odd.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const unit = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${Number((bytes / 1024 ** unit).toFixed(1))} ${units[unit]}`;
}

const number = (count) => count.toLocaleString('en');
const clock = (time) => new Date(time).toLocaleTimeString('en-GB');

function timeLeft(time) {
  const minutes = Math.max(0, Math.round((new Date(time) - Date.now()) / 60000));
  return minutes < 120 ? `${minutes} min` : `${Math.round(minutes / 60)} h`;
}

function destination(line) {
  const scheme = line.scheme || 'https';
  const isUsual = line.port === { http: 80, https: 443 }[scheme] || !line.port;
  const port = isUsual ? '' : `:${line.port}`;
  const host = line.host?.includes(':') ? `[${line.host}]` : line.host ?? '';
  return plain((scheme === 'https' ? '' : `${scheme}://`) + host + port);
}

// The token is in sessionStorage, which belongs to this port and tab. A cookie would go to every
// port on loopback.
async function call(method, path, body, token = sessionStorage.getItem('token')) {
  const response = await fetch(`/v1/${path}`, {
    method, headers: { Authorization: `Bearer ${token}` }, body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(method === 'GET' ? 5000 : 60000),
  });
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.message), { status: response.status });
  return reply;
}

// What was listed a moment ago may be gone.
const getIfThere = (path) => call('GET', path).catch((error) => {
  if (error.status !== 404) throw error;
  return null;
});

async function act(path, body) {
  let message;
  try {
    message = ((await call('POST', path, body)).warnings ?? []).join('; ');
  } catch (error) {
    message = error.status ? error.message : 'The proxy did not answer. Check with vaultctl.';
  }
  $('notice').textContent = message;
  $('notice').hidden = !message;
}

// Requests

function resultOf(line) {
  if (line.event === 'start') return 'open';
  if (line.decision === 'deny') return 'denied';
  if (line.outcome === 'unknown') return 'unknown';
  return line.reason ? 'failed' : 'allowed';
}

function takeLine(line) {
  if (state.seq > 0) state.missed += line.seq - state.seq - 1;
  state.seq = line.seq;
  if (line.event !== 'start' && line.event !== 'request') return;
  state.requests.set(line.request_id, line);
  if (state.requests.size > MOST_KEPT) state.requests.delete(state.requests.keys().next().value);
}

function passesFilters(line) {
  const text = [line.method, destination(line) + (line.path ?? ''), line.session, line.owner,
    line.profile, line.rule, line.reason, line.credential, line.status, line.request_id,
    line.operation, line.name, ...(line.labels ?? [])].join(' ').toLowerCase();
  return ['', resultOf(line)].includes($('result').value) &&
    $('search').value.toLowerCase().split(' ').every((word) => text.includes(word));
}

function requestDetails(line) {
  const cell = el('td', '', facts([
    ['URL', destination(line) + plain(line.path)], ['Request', plain(line.request_id)],
    ['Session', plain(line.session)], ['Profile', plain(line.profile)], ['Rule', plain(line.rule)],
    ['Operation', plain([line.operation, line.name].join(' ').trim())],
    ['Credential', plain(line.credential)], ['Labels', plain(line.labels?.join(', '))],
    ['Approval', plain(line.approval)], ['Reason', line.reason], ['Outcome', line.outcome],
    ['Traffic', typeof line.duration_ms === 'number' &&
      `${size(line.bytes_up)} up, ${size(line.bytes_down)} down, ${number(line.duration_ms)} ms`],
  ]));
  cell.colSpan = 6;
  return el('tr', 'details', cell);
}

function requestRows(line) {
  const result = resultOf(line);
  const word = { open: 'under way', unknown: 'unknown' }[result] ??
    `${line.status ?? ''} ${result === 'allowed' ? '' : result}`.trim();
  const row = el('tr', 'request',
    el('td', 'mono faint', clock(line.ts)),
    el('td', '', el('span', `tag ${result}`, word || result)),
    el('td', 'mono', plain(line.method)),
    el('td', 'mono', destination(line), el('span', 'faint', plain(line.path)),
      line.name ? ` ${plain(line.name)}` : null),
    el('td', '', plain(line.owner ?? line.session)),
    el('td', line.reason ? '' : 'faint', plain(line.reason ?? line.rule)));
  const toggle = () => {
    state.expanded = state.expanded === line.request_id ? null : line.request_id;
    showRequests();
  };
  row.dataset.id = line.request_id;
  row.tabIndex = 0;
  row.addEventListener('click', toggle);
  row.addEventListener('keydown', (event) => event.key === 'Enter' && toggle());
  return state.expanded === line.request_id ? [row, requestDetails(line)] : [row];
}

function showRequests() {
  const all = state.paused || [...state.requests.values()];
  const lines = all.filter(passesFilters).reverse();
  show($('requests'), lines.slice(0, MOST_ROWS).flatMap(requestRows));
  $('request-count').textContent = lines.length < all.length
    ? `${number(lines.length)} of ${number(all.length)}` : number(all.length);
  $('request-note').textContent = [
    lines.length === 0 && (all.length > 0 ? 'No request matches.' : 'No requests yet.'),
    lines.length > MOST_ROWS && `Showing the latest ${MOST_ROWS}.`,
    state.missed > 0 && `${number(state.missed)} lines went by unseen; the audit log has them.`,
  ].filter(Boolean).join(' ');
}

// Sessions

function budgetBars(budget) {
  const holders = { tenant: 'tenant\'s ', owner: 'owner\'s ', rule: `${plain(budget.rule)} ` };
  const whose = holders[budget.level] ?? '';
  const bars = Object.entries(budget.limits ?? {}).map(([measure, limit]) => {
    const used = budget.used[measure];
    const format = measure === 'requests' ? number : size;
    const bar = el('progress', used >= limit ? 'denied' : used >= 0.8 * limit ? 'failed' : '');
    bar.value = limit > 0 ? used / limit : 1;
    return el('div', 'budget', el('div', 'line', el('span', 'faint', whose + measure),
      `${format(used)} of ${format(limit)}`), bar);
  });
  const rate = budget.rate && el('div', 'budget line', el('span', 'faint', `${whose}rate`),
    budget.rate);
  return [...bars, rate];
}

function sessionCard(session) {
  const isHalted = state.halts.some((halt) =>
    !halt.credential && [null, session.owner].includes(halt.owner) &&
    [undefined, session.owner?.split('/')[0]].includes(halt.tenant));
  return el('article', 'panel session',
    el('div', 'line',
      el('strong', '', [session.owner, session.profile].filter(Boolean).join(' · ')),
      el('span', 'faint', session.expires_at && `${timeLeft(session.expires_at)} left`)),
    button('mono', session.id, () => {
      $('search').value = $('search').value === session.id ? '' : session.id;
      showRequests();
    }),
    el('div', '', isHalted ? el('span', 'tag halted', 'halted') : null,
      session.state === 'damaged' ? el('span', 'tag denied', 'damaged') : null,
      ...(session.labels ?? []).map((label) => el('span', 'tag label', plain(label)))),
    ...(session.budgets ?? []).flatMap(budgetBars));
}

async function listSessions() {
  const sessions = [];
  for (let after = ''; after !== null;) {
    const page = await call('GET', `sessions?limit=200${after}`);
    sessions.push(...page.items);
    after = page.next && `&after=${page.next}`;
  }
  return sessions;
}

// Those with the latest requests come first, then the newest.
async function pollSessions() {
  state.sessions = await listSessions();
  const lastSeen = new Map([...state.requests.values()].map((line) => [line.session, line.seq]));
  const chosen = [...state.sessions].reverse()
    .sort((a, b) => (lastSeen.get(b.id) ?? 0) - (lastSeen.get(a.id) ?? 0)).slice(0, MOST_SESSIONS);
  const details = await Promise.all(state.sessions.filter((session) => chosen.includes(session))
    .map((session) => getIfThere(`sessions/${session.id}`)));
  show($('sessions'), details.filter(Boolean).map(sessionCard));
  $('session-count').textContent = number(state.sessions.length);
  $('session-note').textContent = state.sessions.length === 0 ? 'No live sessions.'
    : state.sessions.length > MOST_SESSIONS ? `Showing the ${MOST_SESSIONS} last active.` : '';
}

// Approvals

function approvalCard(approval) {
  const decide = (verb, body) => () => act(`approvals/${approval.id}/${verb}`, body);
  const preview = plain(approval.preview || '(no body)');
  // Blank lines can push what matters out of sight, and a scroll bar is easy to miss.
  const isLong = preview.length > LONG_PREVIEW.size ||
    preview.split('\n').length > LONG_PREVIEW.lines;
  const reach = approval.read ? 'Allow reads from this host' : 'Allow this host';
  return el('article', 'panel approval',
    el('h3', '', `${plain(approval.method)} ${plain(approval.url)}`),
    el('div', '',
      facts([
        ['Operation', plain([approval.operation, approval.name].join(' ').trim())],
        ['Session', plain([approval.session, approval.owner, approval.profile]
          .filter(Boolean).join(', '))],
        ['Rule', plain(approval.rule)], ['Credential', plain(approval.credential)],
        ['Project', plain(approval.project)],
        ['Why', plain(approval.cause)], ['Expires', clock(approval.expires_at)],
      ]),
      el('div', 'actions',
        button('primary', 'Approve once', decide('approve', {})),
        approval.may_remember
          ? button('', 'Approve this rule for the session', decide('approve', { remember: true }))
          : null,
        approval.unlisted
          ? button('', `${reach} for the session`, decide('approve', { for: 'host' })) : null,
        approval.unlisted && approval.project
          ? button('', `${reach} for the project`, decide('approve', { for: 'project' })) : null,
        button('', 'Deny', decide('deny', {})))),
    el('div', '', el('pre', isLong ? 'long' : '', preview),
      isLong ? el('p', 'cut', 'Scroll to the end: there may be more than is in view.') : null,
      approval.preview_cut
        ? el('p', 'cut', 'The request holds more than is shown here.') : null));
}

let settling;
function settleApprovals() {
  const disable = (disabled) => $('approvals').querySelectorAll('button')
    .forEach((node) => { node.disabled = disabled; });
  disable(true);
  clearTimeout(settling);
  settling = setTimeout(disable, SETTLE_MS, false);
}

async function pollApprovals() {
  const listed = await call('GET', 'approvals?watch=1');
  const ids = listed.slice(0, MOST_APPROVALS).map((approval) => approval.id);
  const fresh = await Promise.all(ids.filter((id) => !state.cards.has(id))
    .map((id) => getIfThere(`approvals/${id}`)));
  const gone = [...state.cards.keys()].filter((id) => !ids.includes(id));
  for (const id of gone) {
    state.cards.get(id).remove();
    state.cards.delete(id);
  }
  for (const approval of fresh.filter(Boolean)) {
    state.cards.set(approval.id, $('approvals').appendChild(approvalCard(approval)));
  }
  if (gone.length + fresh.length > 0) settleApprovals();
  $('waiting').hidden = listed.length === 0;
  $('approval-count').textContent = listed.length > ids.length
    ? `the first ${ids.length} of ${number(listed.length)}` : listed.length;
  document.title = `${listed.length > 0 ? `(${listed.length}) ` : ''}vaultproxy`;
}

// Halts

function scopeName({ owner, credential, tenant }) {
  const name = [credential && `Credential ${credential}`,
    owner && `${credential ? 'of owner' : 'Owner'} ${owner}`].filter(Boolean).join(' ') ||
    'Everything';
  return tenant ? `${name} of tenant ${tenant}` : name;
}

function haltBanner(halt) {
  const command = ['vaultctl resume', halt.owner && `--owner '${halt.owner}'`,
    halt.credential && `--credential ${halt.credential}`,
    halt.tenant && `--tenant '${halt.tenant}'`,
    halt.by_tenant && '--by-tenant'].filter(Boolean).join(' ');
  const count = halt.unknown_count;
  return el('div', 'halt',
    el('p', '', el('strong', '', `${scopeName(halt)} is halted`),
      halt.halted_at && ` since ${clock(halt.halted_at)}`, '. To lift it, run ',
      el('code', '', command)),
    el('p', '', count === 0 ? 'No write was left unanswered.'
      : `Outcome unknown for ${count} ${count === 1 ? 'write' : 'writes'}. Check at the origin:`),
    count === 0 ? null : el('ul', 'mono', ...halt.unknown.map((write) => el('li', '',
      `${plain(write.method)} ${destination(write)}${plain(write.path)} `,
      el('span', 'faint', plain(write.request_id))))));
}

function openHaltDialog() {
  const distinct = (names) => [...new Set(names)].filter(Boolean).sort();
  const scopes = [{},
    ...distinct(state.sessions.map((session) => session.owner)).map((owner) => ({ owner })),
    ...distinct(state.sessions.flatMap((session) => session.credentials))
      .map((credential) => ({ credential }))];
  $('halt-scope').replaceChildren(
    ...scopes.map((scope) => new Option(scopeName(scope), JSON.stringify(scope))));
  $('halt-dialog').showModal();
}

// Polling and logging in

function showState(word) {
  $('state').textContent = word;
  $('state').className = `tag ${word}`;
  const isOut = word === 'logged out';
  $('login').hidden = !isOut;
  $('halt').hidden = document.querySelector('main').hidden = isOut;
}

async function pollActivity() {
  const [lines, halts] =
    await Promise.all([call('GET', `audit/${state.seq}`), call('GET', 'halts'), pollApprovals()]);
  lines.forEach(takeLine);
  if (halts.length !== state.halts.length) settleApprovals();
  state.halts = halts;
  show($('halts'), halts.map(haltBanner));
  if (lines.length > 0 || state.requests.size === 0) showRequests();
  showState(halts.length > 0 ? 'halted' : 'live');
}

async function keepPolling(poll, interval) {
  try {
    await poll();
  } catch (error) {
    showState(error.status === 401 ? 'logged out' : 'offline');
    if (error.status === 401) return;
  }
  setTimeout(keepPolling, interval, poll, interval);
}

async function logIn() {
  const link = location.hash.slice(1);
  history.replaceState(null, '', '/');
  const login = link && await call('POST', 'login', {}, link).catch(() => null);
  if (login) sessionStorage.setItem('token', login.token);
}

$('search').addEventListener('input', showRequests);
$('result').addEventListener('input', showRequests);
$('pause').addEventListener('click', () => {
  state.paused = !state.paused && [...state.requests.values()];
  $('pause').textContent = state.paused ? 'Continue' : 'Pause';
  $('pause').ariaPressed = String(Boolean(state.paused));
  showRequests();
});
$('halt').addEventListener('click', openHaltDialog);
$('halt-cancel').addEventListener('click', () => $('halt-dialog').close());
$('halt-confirm').addEventListener('click', () => {
  $('halt-dialog').close();
  act('halt', JSON.parse($('halt-scope').value));
});
// A new link, pasted into this tab, differs only after the '#'.
addEventListener('hashchange', () => location.reload());

await logIn();
keepPolling(pollActivity, POLL_MS);
keepPolling(pollSessions, SESSIONS_POLL_MS);
