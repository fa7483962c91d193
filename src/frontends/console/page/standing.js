// The answers that still let requests through, or refuse them, without a new question. One that
// ends keeps its row until the operator clears it, so nothing slides under the pointer.
import { confirmStep } from './dialog.js';
import { $, arrange, badge, button, el, sessionLink, setText, show } from './dom.js';
import { clock, joined } from './format.js';
import { act, notify } from './notice.js';

const MOST_ENDED = 100;

/** @type {Approval[]} */
let approvals = [];

/** Names the requests that a standing yes covers. @param {Approval} answer */
export function describeReach(answer) {
  if (!answer.for) return `All requests of the rule ${answer.rule} in session ${answer.session}`;
  return joined(' ', answer.read ? 'All reads from' : 'All requests to', answer.origin,
    answer.for === 'host' ? `in session ${answer.session}`
      : `in every session of ${joined(' and ', answer.owner, `the project ${answer.project}`)}`);
}

/** The pending approvals that a standing yes would settle. @param {Approval} answer */
export function pendingWithin(answer) {
  return approvals.filter((other) => other.state === 'pending' && (answer.for
    ? other.unlisted && other.origin === answer.origin && (other.read || !answer.read) &&
      (answer.for === 'host' ? other.session === answer.session
        : other.owner === answer.owner && other.project === answer.project)
    : other.may_remember && other.session === answer.session && other.rule === answer.rule));
}

/** @param {Approval} answer */
function describe(answer) {
  if (answer.state === 'approved') return `${answer.method} ${answer.url}, when it is tried again`;
  return answer.state === 'remembered' ? describeReach(answer)
    : `All ${answer.read ? 'requests' : 'writes'} to ${answer.origin} in session ${answer.session}`;
}

/** @param {Approval} answer */
async function takeBack(answer) {
  if (await act(`Taking back ${answer.id}`, `approvals/${answer.id}/deny`, {})) {
    notify('good', `Taken back: ${describe(answer)}.`);
  }
}

/** A standing no can only give way to a yes. @param {Approval} answer */
async function allowInstead(answer) {
  const warning = el('p', '', `${describeReach(answer)} will go without asking.`);
  if (await confirmStep('Allow this host instead?', [warning], 'Allow', 'primary')) {
    await act(`Approving ${answer.id}`, `approvals/${answer.id}/approve`, { for: 'host' });
  }
}

/** @param {Approval} answer */
const stands = ({ state, for: reach }) =>
  state === 'remembered' || state === 'approved' || (state === 'denied' && Boolean(reach));

/** @param {Approval | undefined} now is an answer that no longer stands, if it still exists */
function endingOf(now) {
  if (!now) return 'Ended';
  return now.state === 'used' ? 'Used' : 'Taken back';
}

class Row {
  node = el('li', 'standing');
  #text = el('p', '');
  #until = el('span', 'faint');
  #change = button('', '', () => this.#act());
  hasEnded = false;

  /** @param {Approval} answer */
  constructor(answer) {
    this.answer = answer;
    this.#change.dataset.approval = answer.id;
    this.node.append(this.#text, el('div', 'line', this.#until, this.#change));
  }

  #act() {
    if (!this.hasEnded) (this.answer.state === 'denied' ? allowInstead : takeBack)(this.answer);
  }

  /** @param {Approval | undefined} now */
  update(now) {
    if (this.hasEnded) return;
    if (now && stands(now)) {
      this.#show(now);
      return;
    }
    this.hasEnded = true;
    this.node.classList.add('ended');
    this.#change.ariaDisabled = 'true';
    setText(this.#change, endingOf(now));
  }

  /** @param {Approval} answer */
  #show(answer) {
    this.answer = answer;
    const isNo = answer.state === 'denied';
    show(this.#text, el('span', '', isNo ? badge('bad', 'no')
      : badge('good', answer.state === 'approved' ? 'once' : 'yes'), ' ', describe(answer)));
    show(this.#until, el('span', '', answer.for !== 'project' && sessionLink(answer.session),
      answer.expires_at ? ` until ${clock(answer.expires_at)}` : 'Until it is taken back'));
    setText(this.#change, isNo ? 'Allow instead…' : 'Take back');
  }
}

/** In the order of their coming. @type {Map<string, Row>} */
const rows = new Map();

/** Drops all but the last KEPT of the rows that have ended. @param {number} kept */
function showRows(kept) {
  const ended = [...rows.values()].filter((row) => row.hasEnded);
  ended.splice(0, ended.length - kept).forEach((row) => rows.delete(row.answer.id));
  arrange($('standing'), [...rows.values()].map((row) => row.node));
  $('standing-note').hidden = rows.size > 0;
  $('clear-standing').ariaDisabled = String(ended.length === 0);
}

/** @param {Approval[]} all */
export function updateStanding(all) {
  approvals = all;
  const byId = new Map(all.map((approval) => [approval.id, approval]));
  for (const answer of all.filter(stands)) {
    if (rows.get(answer.id)?.hasEnded ?? true) rows.set(answer.id, new Row(answer));
  }
  rows.forEach((row, id) => row.update(byId.get(id)));
  showRows(MOST_ENDED);
}

$('clear-standing').addEventListener('click', () => showRows(0));
