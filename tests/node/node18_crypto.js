// node:crypto with `hash`. A built-in module can gain no export, so oidc-provider gets this one.
import crypto from 'node:crypto';

export * from 'node:crypto';
export default crypto;

export function hash(algorithm, data, encoding = 'hex') {
  return crypto.createHash(algorithm).update(data).digest(encoding);
}

// Node.js calls this for each later import.
export function resolve(name, context, next) {
  const isWanted = name === 'node:crypto' && context.parentURL.includes('/oidc-provider/');
  return next(isWanted ? import.meta.url : name, context);
}
