// Reads a table with node-postgres, without TLS and with it. The argument is the host.
import console from 'node:console';
import process from 'node:process';
import pg from 'pg';

const items = [];
for (const ssl of [false, true]) {
  const client = new pg.Client({ host: process.argv[2], ssl });
  await client.connect();
  const { rows } = await client.query('SELECT item FROM orders WHERE item <> $1', ['']);
  items.push(rows[0].item);
  await client.end();
}
console.log(items.join(' '));
