// Turns a sandbox's bytes into text that can be read, and that cannot hide or reorder anything.

// A byte that is not part of valid UTF-8 is kept as a lone surrogate: this plus its value.
const STRAY_BYTE = 0xdc00;
const SEQUENCE = new RegExp([
  '[\\xc2-\\xdf]', '\\xe0[\\xa0-\\xbf]', '[\\xe1-\\xec\\xee\\xef][\\x80-\\xbf]',
  '\\xed[\\x80-\\x9f]', '\\xf0[\\x90-\\xbf][\\x80-\\xbf]', '[\\xf1-\\xf3][\\x80-\\xbf]{2}',
  '\\xf4[\\x80-\\x8f][\\x80-\\xbf]',
].map((start) => `${start}[\\x80-\\xbf]|`).join('') + '[\\x80-\\xff]', 'g');
// Unicode counts these as symbols, letters or marks, but they are drawn as nothing or as a space.
const BLANK = '\\u{16fe4}\\u2800\\ufffc\\u{13441}\\u{13442}\\u{1d159}';
const INVISIBLE = `(?![ \\n\\t]|\\r\\n)[\\p{C}\\p{Z}\\p{Default_Ignorable_Code_Point}${BLANK}]`;
const RIGHT_TO_LEFT = '[\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefe\\u{10800}-\\u{10fff}' +
  '\\u{1e800}-\\u{1efff}]';
const WORD = `(?:(?!${INVISIBLE})${RIGHT_TO_LEFT})+`;
const SPECIAL = new RegExp(`((?:${INVISIBLE})+)|${WORD}(?: ${WORD})*`, 'gu');
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

/** @param {number} value @param {number} width */
const hex = (value, width) => value.toString(16).padStart(width, '0');

/**
 * Reads bytes as UTF-8, and loses none.
 * @param {string} bytes has one character for each byte, as from atob() or the audit log
 */
export function decode(bytes) {
  return bytes.replace(SEQUENCE, (found) => found.length === 1
    ? String.fromCharCode(STRAY_BYTE + found.charCodeAt(0))
    : utf8.decode(Uint8Array.from(found, (byte) => byte.charCodeAt(0))));
}

/** @param {string} character */
function spell(character) {
  const code = character.codePointAt(0) ?? 0;
  const isByte = code >= STRAY_BYTE && code <= STRAY_BYTE + 0xff;
  return isByte ? `\\x${hex(code - STRAY_BYTE, 2)}` : `U+${hex(code, 4).toUpperCase()}`;
}

/**
 * Invisible and direction-changing characters are spelled out in a <mark>, which no text can
 * imitate. Right-to-left words are isolated, so that they move no digits or signs beside them.
 * @param {string} text
 */
export function readable(text) {
  const nodes = document.createDocumentFragment();
  let done = 0;
  for (const found of text.matchAll(SPECIAL)) {
    const node = document.createElement(found[1] ? 'mark' : 'bdi');
    node.textContent = found[1] ? [...found[1]].map(spell).join(' ') : found[0];
    nodes.append(text.slice(done, found.index), node);
    done = found.index + found[0].length;
  }
  nodes.append(text.slice(done));
  return nodes;
}

/** @param {string} bytes @param {number} width is the number of bytes on a line */
export function hexDump(bytes, width) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += width) {
    const part = bytes.slice(at, at + width);
    const digits = [...part].map((byte) => hex(byte.charCodeAt(0), 2)).join(' ');
    lines.push(`${hex(at, 4)}  ${digits.padEnd(3 * width)}${part.replace(/[^ -~]/g, '.')}`);
  }
  return lines.join('\n');
}
