// One line of the audit log as a row, which opens to show why it went as it did.
import { arrange, badge, el, facts, pathText, searchLink, sessionLink } from './dom.js';
import { clock, duration, joined, number, size, tagWords } from './format.js';
import {
  describeEvent, destination, isRequest, keyOf, operationOf, resultOf, verbOf,
} from './lines.js';

/** @type {Record<string, string>} */
const OUTCOMES = {
  not_sent: 'Nothing was sent to the origin.',
  cut: 'The request or its reply was broken off.',
  unknown: 'The request may have arrived, and no reply came. Check at the origin.',
};

/** @param {Line} line */
function explanation(line) {
  const { kind, tone } = resultOf(line);
  const isOriginError = kind === 'failed' && !line.reason;
  if (!line.reason && !isOriginError) return null;
  const title = { denied: 'Why it was refused', held: 'It was held for approval' }[kind];
  return el('div', `explanation ${tone}`, el('strong', '', title ?? 'What went wrong'),
    el('p', '', isOriginError ? `The proxy allowed it, and the origin answered ${line.status}.`
      : line.message ?? `The log has only the code ${line.reason}; see vaultproxy.yaml(5).`),
    el('p', 'faint', OUTCOMES[line.outcome ?? '']));
}

/** @param {Usage} usage */
function describeUsage(usage) {
  return joined(', ', usage.model, `${number(usage.input_tokens ?? 0)} in`,
    `${number(usage.output_tokens ?? 0)} out`,
    Boolean(usage.cached_tokens) && `${number(usage.cached_tokens ?? 0)} cached`,
    Boolean(usage.cache_write_tokens) && `${number(usage.cache_write_tokens ?? 0)} to the cache`,
    usage.estimated && 'estimated');
}

/** @param {Line} line */
function details(line) {
  return el('div', 'details', explanation(line), facts([
    ['Code', joined(' ', line.reason, Boolean(line.reason && line.status) && `(${line.status})`)],
    ['Found', joined(', in the ', line.detector, line.place)],
    ['Session', sessionLink(line.session)], ['Owner', line.owner], ['Profile', line.profile],
    ['Rule', line.rule], ['Credential', line.credential], ['Labels', line.labels?.join(', ')],
    ['Approval', line.approval && searchLink(line.approval)],
    ['Tags', tagWords(line.tags).join(', ')], ['Tokens', line.usage && describeUsage(line.usage)],
    ['Traffic', typeof line.duration_ms === 'number' && `${size(line.bytes_up ?? 0)} up, ${
      size(line.bytes_down ?? 0)} down, in ${duration(line.duration_ms)}`],
    ['Client', line.client], ['Trace', line.trace_id], ['Request', line.request_id],
  ]));
}

/** @param {Line} line */
function summaryParts(line) {
  const { tone, text } = resultOf(line);
  const operation = operationOf(line);
  return [
    el('time', 'faint', clock(line.ts)),
    el('span', 'result', badge(tone, text)),
    el('span', 'target', el('b', '', verbOf(line)), ' ', destination(line) || '(no host)',
      pathText('faint', line.path), operation && ' ', operation && el('i', '', operation)),
    el('span', 'who faint', line.owner ?? line.session),
    el('span', line.reason ? 'why' : 'why faint', line.reason ?? line.rule),
  ];
}

/** Rows that stay the same elements while their lines change, and so stay open and in focus. */
export class Rows {
  /** @type {Map<string, {line: Line, node: HTMLElement}>} */ #rows = new Map();

  /** @param {HTMLElement} list */
  constructor(list) {
    this.list = list;
  }

  /** @param {Line[]} lines */
  show(lines) {
    this.#rows = new Map(lines.map((line) => [keyOf(line), this.#rowFor(line)]));
    arrange(this.list, [...this.#rows.values()].map((row) => row.node));
  }

  /** Whether the operator is reading a row, which should then not move. */
  get isInUse() {
    return this.list.querySelector('details[open]') !== null;
  }

  /** @param {Line} line */
  has(line) {
    return this.#rows.has(keyOf(line));
  }

  /** @param {Line} line */
  #rowFor(line) {
    const row = this.#rows.get(keyOf(line));
    if (!row) return isRequest(line) ? requestRow(line) : eventRow(line);
    if (row.line.event !== line.event) {
      row.line = line;
      row.node.querySelector('summary')?.replaceChildren(...summaryParts(line));
      row.node.querySelector('.details')?.replaceWith(details(line));
    }
    return row;
  }
}

/** @param {Line} line */
function eventRow(line) {
  return { line, node: el('li', 'event faint', el('time', '', clock(line.ts)),
    el('span', '', describeEvent(line))) };
}

/** @param {Line} line */
function requestRow(line) {
  const opener = el('details', '', el('summary', '', ...summaryParts(line)));
  const row = { line, node: el('li', 'request', opener) };
  opener.addEventListener('toggle', () => opener.append(details(row.line)), { once: true });
  return row;
}
