// What the servers share. Each runs as `node SERVER.js HOST CERTIFICATE-FILE`.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import process from 'node:process';

import './node18.js';

// One line of JSON for the test.
export function report(event) {
  process.stdout.write(`${JSON.stringify(event)}\n`);
}

// Serves HTTPS on loopback, with what makeHandler(origin) gives, until standard input ends.
export async function serve(makeHandler) {
  const [host, certificate] = process.argv.slice(2);
  const pem = readFileSync(certificate);
  const server = createServer({ key: pem, cert: pem }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  server.on('request', makeHandler(`https://${host}:${port}`));
  process.stdin.on('end', () => process.exit()).resume();
  report({ port });
}
