// One approval. Its card keeps its place and size when it is decided, so nothing slides under the
// pointer.
import { confirmStep } from './dialog.js';
import {
  badge, button, el, facts, pathText, searchLink, sessionLink, setText, show,
} from './dom.js';
import { clock, joined, size } from './format.js';
import { endOfApproval } from './log.js';
import { act } from './notice.js';
import { describeReach, pendingWithin } from './standing.js';
import { decode, hexDump } from './text.js';

// Buttons that have just appeared or moved must not take a click that was meant for others.
const SETTLE_MS = 700;
const SENDING_MS = 5000;
const WIDE_PX = 560;
/** @type {Record<string, string>} */
const ENDINGS = {
  expired: 'It has expired.',
  halt: 'A halt has voided it.',
  session_ended: 'Its session has ended.',
  owner_removed: 'Its owner was removed.',
};

/** @param {boolean | null} waiting @returns {[Tone, string, string]} */
function describeClient(waiting) {
  if (waiting) return ['wait', 'client is waiting', ''];
  return waiting === null
    ? ['plain', 'client may be waiting',
      'Nobody is waiting at this replica; unless a client waits at another, it goes on a retry.']
    : ['plain', 'client has left', 'Nobody is waiting; it goes on a retry.'];
}

/** @param {Approval} approval */
function preview(approval) {
  const bytes = atob(approval.preview_base64 ?? '');
  // Without this note, the first lines of a body could pass for header fields.
  const readableText = decode(bytes).replace(/^\n/, '(no header fields)\n\n');
  const text = Object.assign(el('pre', '', readableText), { tabIndex: 0, role: 'region' });
  text.ariaLabel = `Header fields and body of ${approval.id}`;
  const more = el('span', 'warning');
  const exact = button('quiet', 'Exact bytes', () => {
    const isExact = exact.ariaPressed !== 'true';
    exact.ariaPressed = String(isExact);
    text.replaceChildren(
      el('span', '', isExact ? hexDump(bytes, text.clientWidth > WIDE_PX ? 16 : 8) : readableText));
  });
  exact.ariaPressed = 'false';
  // Blank lines can push what matters out of sight, and a scroll bar is easy to miss.
  new ResizeObserver(() => setText(more, joined(' ',
    text.scrollHeight > text.clientHeight && 'Scroll to the end: there is more than is in view.',
    approval.preview_cut && 'The request holds more than is shown here.'))).observe(text);
  return el('div', 'preview', text, el('div', 'line', el('span', '',
    el('span', 'faint', approval.body_size > 0 && `Body of ${size(approval.body_size)}. `), more),
  exact));
}

export class Card {
  #status = el('span', '');
  #client = el('p', 'client faint');
  #outcome = Object.assign(el('p', 'outcome'), { tabIndex: -1, role: 'status' });
  #actions;
  #place = '';
  #movedAt = 0;
  #isBusy = false;
  #isGone = false;
  #wasApproved = false;
  /** @type {Line | undefined} */ #end;
  /** When it was decided, if a client was waiting then. */
  #releasedAt = 0;

  /** @param {Approval} approval has its preview @param {() => void} onDecided */
  constructor(approval, onDecided) {
    this.approval = approval;
    this.onDecided = onDecided;
    this.#actions = el('div', 'actions', ...this.#buttons());
    const title = el('h3', 'target', el('b', '', approval.method), ' ', approval.origin,
      pathText('', approval.url.slice(approval.origin.length)));
    this.node = el('article', 'panel approval',
      el('div', 'line', el('span', 'faint', searchLink(approval.id),
        ` · asked at ${clock(approval.created_at)}`), this.#status),
      title,
      facts([
        ['Operation', joined(' ', approval.operation, approval.name)],
        ['Session', sessionLink(approval.session)],
        ['Who', joined(' · ', approval.owner, approval.profile, approval.project)],
        ['Rule', approval.rule], ['Credential', approval.credential], ['Why', approval.cause],
        ['Expires', approval.expires_at && clock(approval.expires_at)],
      ]),
      preview(approval),
      el('div', 'decision', el('div', 'choices', this.#actions, this.#client), this.#outcome));
    title.id = `${approval.id}-title`;
    this.node.id = approval.id;
    this.node.setAttribute('aria-labelledby', title.id);
    this.update(approval);
  }

  get isPending() {
    return this.approval.state === 'pending' && !this.#isGone;
  }

  /** @param {Approval | undefined} approval is as it is now, if it still exists */
  update(approval) {
    // A listing that was on its way during the decision is out of date.
    if (approval?.state === 'pending' && !this.isPending) return;
    if (approval?.state !== 'pending' && this.isPending && this.approval.waiting) {
      this.#releasedAt = Date.now();
    }
    if (!approval) this.#end ??= endOfApproval(this.approval.id);
    this.#isGone = !approval;
    this.approval = approval ?? this.approval;
    this.#wasApproved ||= ['approved', 'remembered'].includes(this.approval.state);
    if (this.isPending) this.#showClient();
    else this.#showOutcome();
  }

  /** Returns whether the buttons have stood still for long enough, and dims them if not. */
  checkSettled() {
    const box = this.#actions.getBoundingClientRect();
    const place = box.width > 0 ? `${Math.round(box.left)} ${Math.round(box.top + scrollY)}` : '';
    if (place !== this.#place) {
      this.#place = place;
      this.#movedAt = performance.now();
      setTimeout(() => this.checkSettled(), SETTLE_MS + 10);
    }
    const isSettled = !this.#isBusy && performance.now() - this.#movedAt >= SETTLE_MS;
    // A button that is really disabled would lose the focus.
    for (const each of this.#actions.children) each.ariaDisabled = String(!isSettled);
    return isSettled;
  }

  #buttons() {
    const { may_remember: mayRemember, unlisted, project, read } = this.approval;
    const host = read ? 'Allow reads from this host' : 'Allow this host';
    /** @param {string} name @param {string} text @param {string} verb @param {object} body */
    const choice = (name, text, verb, body) => button(name, text, () => this.#decide(verb, body));
    return [
      choice('primary once', 'Approve once', 'approve', {}),
      choice('deny', unlisted ? 'Deny for the session' : 'Deny', 'deny', {}),
      mayRemember && choice('rule', 'Approve the rule for the session…', 'approve',
        { remember: true }),
      unlisted && choice('host', `${host} for the session…`, 'approve', { for: 'host' }),
      unlisted && project && choice('project', `${host} for the project…`, 'approve',
        { for: 'project' }),
    ];
  }

  /** @param {string} verb @param {{remember?: boolean, for?: 'host' | 'project'}} body */
  async #decide(verb, body) {
    if (!this.checkSettled() || !this.isPending) return;
    if ((body.remember || body.for) && !await this.#confirm({ ...this.approval, for: body.for })) {
      return;
    }
    const { id } = this.approval;
    this.#isBusy = true;
    /** @type {Approval | null} */
    const reply = await act(`${verb === 'deny' ? 'Denying' : 'Approving'} ${id}`,
      `approvals/${id}/${verb}`, body);
    this.#isBusy = false;
    if (!reply) return;
    if (this.isPending) {
      this.approval.waiting = reply.waiting;
      this.update(reply);
    }
    this.onDecided();
  }

  /** @param {Approval} answer */
  #confirm(answer) {
    const covered = pendingWithin(answer);
    return confirmStep('Approve more than this request?', [
      el('p', '', describeReach(answer), ' will go without asking, whatever they hold',
        answer.credential && `, with the credential ${answer.credential}`, '.'),
      el('p', '', 'These are pending, and are approved with it:'),
      el('ul', 'mono', ...covered.map((each) => el('li', '', `${each.method} ${each.url}`))),
      el('p', 'faint', 'You can take this back under “Standing answers”.'),
    ], 'Approve them all', 'primary');
  }

  #showClient() {
    const [tone, word, sentence] = describeClient(this.approval.waiting);
    show(this.#status, badge(tone, word));
    setText(this.#client, sentence);
  }

  /** @returns {[Tone, string, string]} */
  #describeOutcome() {
    const { state, waiting, decided_by: by } = this.approval;
    const who = by && !by.startsWith('console ') ? ` by ${by}` : '';
    const retry = describeClient(waiting === null ? null : false)[2];
    if (state === 'used') return ['good', 'approved', `Approved${who}, and sent.`];
    if (state === 'denied' && this.#wasApproved) {
      return ['plain', 'taken back', `Approved, and then taken back${who}.`];
    }
    if (state === 'denied') return ['bad', 'denied', `Denied${who}.`];
    const { settled_as: settledAs, settled_by: settledBy, cause = '' } = this.#end ?? {};
    if (settledAs === 'denied') return ['bad', 'denied', `Denied along with ${settledBy}.`];
    if (settledAs === 'approved') {
      return ['good', 'approved', joined(' ', `Approved along with ${settledBy}.`,
        this.#releasedAt === 0 && retry)];
    }
    if (this.#isGone && state === 'remembered') {
      return ['good', 'approved', `Approved${who}, as a standing answer that has since ended.`];
    }
    if (this.#isGone) {
      return ['plain', 'ended', joined(' ', this.#wasApproved && 'This was approved.',
        ENDINGS[cause] ?? 'It is over: follow its id to see why.')];
    }
    if (state === 'remembered') {
      return ['good', 'approved', joined(' ', `Approved${who}, as a standing answer.`,
        this.#releasedAt === 0 && retry)];
    }
    return Date.now() - this.#releasedAt < SENDING_MS
      ? ['good', 'approved', `Approved${who}. Sending…`]
      : ['warn', 'approved, not sent', `Approved${who}. ${retry}`];
  }

  #showOutcome() {
    const [tone, word, sentence] = this.#describeOutcome();
    const hadFocus = this.#actions.contains(document.activeElement);
    show(this.#status, badge(tone, word));
    setText(this.#outcome, sentence);
    this.#outcome.className = `outcome ${tone}`;
    this.node.classList.add('decided');
    if (hadFocus) this.#outcome.focus({ preventScroll: true });
  }
}
