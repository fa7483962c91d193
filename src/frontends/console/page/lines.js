// What a line of the audit log means to an operator.
import { counted, joined } from './format.js';

/** @param {Line} line */
export const isRequest = (line) => line.event === 'request' || line.event === 'start';

/** A request's last line takes the place of its start. @param {Line} line */
export const keyOf = (line) =>
  isRequest(line) ? `request ${line.request_id}` : `${line.chain} ${line.seq}`;

/** The host, with a scheme and a port unless they are those of HTTPS. @param {Line} line */
export function destination({ scheme, host, port }) {
  if (!host) return '';
  const isUsual = !port || port === { http: 80, https: 443 }[scheme ?? 'https'];
  return (!scheme || scheme === 'https' ? '' : `${scheme}://`) +
    (host.includes(':') ? `[${host}]` : host) + (isUsual ? '' : `:${port}`);
}

/** HTTP's statuses mean nothing to these. @param {Line} line */
const isConnection = (line) => line.method === 'CONNECT' || line.operation === 'ssh login';

/** The method, or the kind of connection. @param {Line} line */
export function verbOf(line) {
  if (line.operation === 'ssh login') return 'SSH';
  if (line.websocket) return 'WS';
  const kind = { tcp: 'TCP', ssh: 'SSH', postgres: 'SQL' }[line.scheme ?? ''];
  return kind ?? line.method ?? '';
}

/** What it does in its own protocol. @param {Line} line */
export function operationOf(line) {
  if (line.operation === 'ssh login' || line.operation === 'login') {
    return joined(' as ', 'login', line.name);
  }
  return joined(' ', line.operation, line.name) || (isConnection(line) ? 'connection' : '');
}

/**
 * `kind` is what the filter calls it.
 * @param {Line} line @returns {{kind: string, tone: Tone, text: string}}
 */
export function resultOf(line) {
  if (line.event === 'start') return { kind: 'open', tone: 'plain', text: 'under way' };
  if (line.reason === 'approval_pending') return { kind: 'held', tone: 'wait', text: 'held' };
  if (line.reason === 'client_closed' && line.outcome === 'not_sent') {
    return { kind: 'failed', tone: 'plain', text: 'client left' };
  }
  if (line.decision === 'deny') return { kind: 'denied', tone: 'bad', text: 'denied' };
  if (line.outcome === 'unknown') return { kind: 'unknown', tone: 'warn', text: 'unknown' };
  if (line.reason) {
    return { kind: 'failed', tone: 'warn', text: line.outcome === 'cut' ? 'cut' : 'failed' };
  }
  if (isConnection(line)) return { kind: 'allowed', tone: 'good', text: 'allowed' };
  return (line.status ?? 0) >= 400 ? { kind: 'failed', tone: 'warn', text: `${line.status} error` }
    : { kind: 'allowed', tone: 'good', text: String(line.status ?? 'allowed') };
}

/** The tokens that a budget counts for it. @param {Line} line */
export function tokensOf({ usage }) {
  return usage?.total_tokens ?? 0;
}

/** @type {Record<string, (line: Line) => string>} */
const EVENTS = {
  startup: () => 'The proxy started',
  shutdown: () => 'The proxy stopped',
  gateway_exit: () => 'The gateway ended unexpectedly',
  halt: (line) => joined(' by ', 'A halt was made', line.by),
  resume: (line) => joined(' by ', 'A halt was lifted', line.by),
  denials: (line) => `${counted(line.count ?? 0, 'more denial')} came too fast to be listed`,
  log_lost: (line) => `The audit log lost ${counted(line.count ?? 0, 'line')}`,
  label_add: (line) => `The label ${line.label} came from ${line.host}${line.path ?? ''}`,
  approval_request: (line) => `${line.approval} asks for ${subjectOf(line)}`,
  approval_grant: (line) => `${line.by ?? line.user} approved ${subjectOf(line)}`,
  approval_deny: (line) => `${line.by ?? line.user} ${
    line.taken_back ? 'took back the approval of' : 'denied'} ${subjectOf(line)}`,
  approval_void: (line) => line.settled_by
    ? `${line.approval} was ${line.settled_as} along with ${line.settled_by}`
    : `${line.approval} ended unused (${line.cause})`,
};

/** @param {Line} line */
const subjectOf = (line) => `${verbOf(line)} ${destination(line)}${line.path ?? ''}`;

/** Only the events that belong among requests get a sentence. @param {Line} line */
export const describeEvent = (line) => EVENTS[line.event]?.(line);
