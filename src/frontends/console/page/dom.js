// Makes and updates elements. Every string becomes text nodes, and none is parsed as markup.
import { readable } from './text.js';

/** @param {string} id */
export const $ = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ ($(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {Child[]} children
 */
export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children) {
    if (child) node.append(typeof child === 'string' ? readable(child) : child);
  }
  return node;
}

/**
 * It ignores the second click of a double click, whose first may have closed a dialog or a notice
 * that lay over it.
 * @param {string} className @param {string} text @param {() => unknown} onClick
 */
export function button(className, text, onClick) {
  const node = el('button', className, text);
  node.addEventListener('click', (event) => event.detail <= 1 && onClick());
  return node;
}

/** @param {string} view is a view's path within the page @param {Child[]} children */
export function link(view, ...children) {
  return Object.assign(el('a', '', ...children), { href: `#/${view}` });
}

/** @param {Maybe<string>} id */
export const sessionLink = (id) => id && link(`sessions/${encodeURIComponent(id)}`, id);
/** @param {string} words @param {Child} [text] */
export const searchLink = (words, text) =>
  link(`requests/${encodeURIComponent(words)}`, text ?? words);
/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => el('span', `badge ${tone}`, text);

/**
 * A path that is too long for its line breaks before a slash, where it can.
 * @param {string} className @param {Maybe<string>} path
 */
export const pathText = (className, path) => el('span', className,
  ...(path?.match(/.+?(?=\/[^/]|$)/gsu) ?? []).flatMap((part) => [el('wbr', ''), part]));

/** Lists the pairs that have a value. @param {[string, Child][]} pairs */
export function facts(pairs) {
  return el('dl', '', ...pairs.filter(([, value]) => value)
    .map(([name, value]) => el('div', '', el('dt', '', name), el('dd', '', value))));
}

/**
 * Makes NODES the children of PARENT. Those that are there already are not touched, so they keep
 * the focus and any selection.
 * @param {Element} parent @param {Element[]} nodes
 */
export function arrange(parent, nodes) {
  const staying = new Set(nodes);
  [...parent.children].filter((old) => !staying.has(old)).forEach((old) => old.remove());
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * The same for nodes that are made afresh: an old one stays if a new one looks just like it.
 * @param {Element} parent @param {Maybe<Element | false | ''>[]} nodes
 */
export function show(parent, ...nodes) {
  const old = new Map([...parent.children].map((node) => [node.outerHTML, node]));
  arrange(parent, nodes.flatMap((node) => {
    if (!node) return [];
    const same = old.get(node.outerHTML);
    old.delete(node.outerHTML);
    return [same ?? node];
  }));
}

/**
 * Leaves the same text alone, since a screen reader would repeat it.
 * @param {Element} node @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.replaceChildren(readable(text));
}
