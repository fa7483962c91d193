// Adds what the packages use and Debian 12's Node.js 18 lacks.
import crypto from 'node:crypto';
import { register } from 'node:module';
import { URL } from 'node:url';

globalThis.crypto ??= crypto.webcrypto;
globalThis.CryptoKey ??= (await crypto.webcrypto.subtle.generateKey(
  { name: 'HMAC', hash: 'SHA-256' }, false, ['sign'])).constructor;
URL.parse ??= (text, base) => (URL.canParse(text, base) ? new URL(text, base) : null);
if (![].toReversed) {
  Object.defineProperties(Array.prototype, {
    toReversed: { value() { return [...this].reverse(); } },
    toSorted: { value(compare) { return [...this].sort(compare); } },
  });
}
if (!crypto.hash) {
  register('./node18_crypto.js', import.meta.url);
}
