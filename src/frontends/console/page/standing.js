// The answers that still let requests through, or refuse them, without a new question.
import { confirmStep } from './dialog.js';
import { $, badge, button, el, sessionLink, show } from './dom.js';
import { clock, joined } from './format.js';
import { act, notify } from './notice.js';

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
function item(answer) {
  const isNo = answer.state === 'denied';
  const change = isNo ? button('', 'Allow instead…', () => allowInstead(answer))
    : button('', 'Take back', () => takeBack(answer));
  change.dataset.approval = answer.id;
  return el('li', 'standing',
    el('p', '', isNo ? badge('bad', 'no')
      : badge('good', answer.state === 'approved' ? 'once' : 'yes'), ' ', describe(answer)),
    el('div', 'line', el('span', 'faint', answer.for !== 'project' && sessionLink(answer.session),
      answer.expires_at ? ` until ${clock(answer.expires_at)}` : 'Until it is taken back'),
    change));
}

/** @param {Approval[]} all */
export function updateStanding(all) {
  approvals = all;
  const items = all.filter(({ state, for: reach }) =>
    state === 'remembered' || state === 'approved' || (state === 'denied' && reach)).map(item);
  show($('standing'), ...items);
  $('standing-note').hidden = items.length > 0;
}
