// The halts that are in force, and the button that makes one.
import { call } from './api.js';
import { confirmStep } from './dialog.js';
import { $, el, show } from './dom.js';
import { clock, counted, joined } from './format.js';
import { destination, verbOf } from './lines.js';
import { act, notify } from './notice.js';

/** @type {Halt[]} */
export let halts = [];

/** @param {Session} session */
export const isHalted = (session) => halts.some((halt) => !halt.credential &&
  (!halt.owner || halt.owner === session.owner) &&
  (!halt.tenant || halt.tenant === session.owner?.split('/')[0]));

/** @param {HaltScope} scope */
function scopeName({ owner, credential, tenant }) {
  const name = joined(' ', credential && `Credential ${credential}`,
    owner && `${credential ? 'of owner' : 'Owner'} ${owner}`);
  return joined(' of tenant ', name || 'Everything', tenant);
}

/** @param {string} word */
const quoted = (word) => `'${word.replaceAll('\'', '\'\\\'\'')}'`;

/** @param {Halt} halt */
function banner(halt) {
  const command = joined(' ', 'vaultctl resume', halt.owner && `--owner ${quoted(halt.owner)}`,
    halt.credential && `--credential ${halt.credential}`,
    halt.tenant && `--tenant ${quoted(halt.tenant)}`, halt.by_tenant && '--by-tenant');
  const count = halt.unknown_count;
  return el('div', 'halt',
    el('p', '', el('strong', '', `${scopeName(halt)} is halted`),
      halt.halted_at && ` since ${clock(halt.halted_at)}`, '. To lift it, run ',
      el('code', '', command)),
    el('p', '', count === 0 ? 'No write was left unanswered.'
      : `The outcome of ${counted(count, 'write')} is unknown. Check at the origin:`),
    count > 0 && el('ul', 'mono', ...halt.unknown.map((write) => el('li', '',
      `${verbOf(write)} ${destination(write)}${write.path ?? ''} `,
      el('span', 'faint', write.request_id)))));
}

export async function pollHalts() {
  halts = await call('halts');
  show($('halts'), ...halts.map(banner));
}

/** @param {Session[]} sessions are live, and give the owners and credentials to choose from */
export async function askToHalt(sessions) {
  /** @param {Maybe<string>[]} names */
  const distinct = (names) => [...new Set(names)].filter(Boolean).sort();
  /** @type {HaltScope[]} */
  const scopes = [{},
    ...distinct(sessions.map((session) => session.owner)).map((owner) => ({ owner })),
    ...distinct(sessions.flatMap((session) => session.credentials))
      .map((credential) => ({ credential }))];
  const choice = el('select', '', ...scopes.map((scope) => el('option', '', scopeName(scope))));
  const agreed = await confirmStep('Emergency stop', [
    el('p', '', 'New requests are refused, open streams are cut and approvals are voided, until ',
      'someone runs ', el('code', '', 'vaultctl resume'), '.'),
    el('label', 'stack', 'What to halt', choice),
  ], 'Halt now', 'danger');
  /** @type {(Halt & {warnings?: string[]}) | null} */
  const halt = agreed ? await act('The halt', 'halt', scopes[choice.selectedIndex]) : null;
  if (!halt) return;
  notify('bad', joined(' ', `${scopeName(halt)} is halted.`, halt.unknown_count > 0 &&
    `The outcome of ${counted(halt.unknown_count, 'write')} is unknown; see the top of the page.`,
  halt.warnings?.join('; ')));
}
