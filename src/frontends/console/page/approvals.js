// The queue of approvals. New cards join at its end, and none leaves until the operator says so.
import { call, getIfThere } from './api.js';
import { Card } from './approval_card.js';
import { $, arrange, field, setText } from './dom.js';
import { counted, hasWords, joined, number, wordsOf } from './format.js';
import { updateStanding } from './standing.js';

const PAGE_CARDS = 20;
const MOST_DECIDED = 100;

/** In the order of their coming. @type {Map<string, Card>} */
const cards = new Map();
/** @type {Approval[]} */
let pending = [];
let mostCards = PAGE_CARDS;

/** @param {Approval} approval */
function matches({ id, method, url, session, owner, profile, rule, credential, operation, name }) {
  return hasWords(
    joined(' ', id, method, url, session, owner, profile, rule, credential, operation, name),
    wordsOf(field('approval-search').value));
}

const wanted = () => pending.filter(matches).slice(0, mostCards);
const decided = () => [...cards.values()].filter((card) => !card.isPending);

function showCards() {
  pending = pending.filter(({ id }) => cards.get(id)?.isPending ?? true);
  const shown = [...cards.values()].filter((card) => matches(card.approval));
  const unseen = pending.filter((each) => matches(each) && !cards.has(each.id)).length;
  arrange($('cards'), shown.map((card) => card.node));
  $('more-approvals').hidden = unseen === 0;
  setText($('more-approvals'), `Show more (${number(unseen)} not shown)`);
  $('clear').ariaDisabled = String(decided().length === 0);
  $('no-approvals').hidden = shown.length + unseen > 0;
  setText($('no-approvals'), pending.length > 0 ? 'No pending approval matches.'
    : 'Nothing needs you now.');
  setText($('pending-count'), pending.length > 0 ? number(pending.length) : '');
  setText($('announcer'),
    pending.length > 0 ? `${counted(pending.length, 'approval')} pending` : '');
  document.title = `${pending.length > 0 ? `(${pending.length}) ` : ''}vaultproxy`;
  checkCards();
}

async function fetchCards() {
  /** @type {(Approval | null)[]} */
  const fresh = await Promise.all(wanted().filter(({ id }) => !cards.has(id))
    .map(({ id }) => getIfThere(`approvals/${id}`)));
  for (const approval of fresh) {
    if (approval && !cards.has(approval.id)) cards.set(approval.id, new Card(approval, showCards));
  }
  showCards();
}

/** Has each card notice whether it has moved. */
export function checkCards() {
  for (const card of cards.values()) if (card.isPending) card.checkSettled();
}

/** @param {() => Promise<void>} pollLines */
export async function pollApprovals(pollLines) {
  /** @type {Approval[]} */
  const all = await call('approvals?all=true&watch=1');
  const byId = new Map(all.map((approval) => [approval.id, approval]));
  // Only the log says what became of an approval that is gone.
  if ([...cards].some(([id, card]) => card.isPending && !byId.has(id))) await pollLines();
  pending = all.filter((approval) => approval.state === 'pending');
  cards.forEach((card, id) => card.update(byId.get(id)));
  decided().slice(0, -MOST_DECIDED).forEach((card) => cards.delete(card.approval.id));
  updateStanding(all);
  await fetchCards();
}

// If these fail, the next poll tries again, and says that the proxy is out of reach.
$('approval-search').addEventListener('input', () => fetchCards().catch(showCards));
$('more-approvals').addEventListener('click', () => {
  mostCards += PAGE_CARDS;
  fetchCards().catch(showCards);
});
$('clear').addEventListener('click', () => {
  decided().forEach((card) => cards.delete(card.approval.id));
  showCards();
});
