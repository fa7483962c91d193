// Asks before a step that reaches further than one request.
import { $, el } from './dom.js';

/**
 * @param {string} title @param {Child[]} content
 * @param {string} verb is on the button that agrees @param {string} className is that button's
 * @returns {Promise<boolean>}
 */
export function confirmStep(title, content, verb, className) {
  const dialog = /** @type {HTMLDialogElement} */ ($('dialog'));
  $('dialog-title').textContent = title;
  $('dialog-content').replaceChildren(el('div', 'stack', ...content));
  Object.assign($('dialog-yes'), { textContent: verb, className });
  // The second click of a double click was not aimed at this dialog.
  $('dialog-yes').onclick = (event) => event.detail <= 1 && dialog.close('yes');
  $('dialog-no').onclick = () => dialog.close();
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    // The event comes late, so it may be that of an earlier question.
    dialog.onclose = () => dialog.open || resolve(dialog.returnValue === 'yes');
  });
}
