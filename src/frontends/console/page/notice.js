// Says how an action went, at a place that is always in view.
import { Refusal, call, explain } from './api.js';
import { $, button, el } from './dom.js';

/** It stays until it is dismissed or replaced. @param {Tone} tone @param {string} text */
export function notify(tone, text) {
  $('notice').replaceChildren(el('div', `notice ${tone}`, el('p', '', text),
    button('', 'Dismiss', () => $('notice').replaceChildren())));
}

/**
 * Makes a change. If that fails, it says so and returns null.
 * @param {string} what names the change @param {string} path @param {object} body
 */
export async function act(what, path, body) {
  try {
    const reply = await call(path, body);
    if (reply.warnings?.length > 0) notify('warn', `${what}: ${reply.warnings.join('; ')}.`);
    return reply;
  } catch (error) {
    notify('bad', error instanceof Refusal ? `${what} failed: ${explain(error)}.`
      : `${what} may have failed: ${explain(error)}. Check with vaultctl.`);
    return null;
  }
}
