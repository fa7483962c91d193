// The official MCP client of a revision, through the proxy in its environment:
//   node agent.js URL REVISION '[["callTool", {...}], ...]'
// The step "insist" calls a tool until it is approved, and adds the progress to its result.
// It prints the result or the error of each step, and how often the server asked it something.
import process from 'node:process';
import { setTimeout } from 'node:timers/promises';
import { URL } from 'node:url';

import './node18.js';
import { EnvHttpProxyAgent, setGlobalDispatcher } from 'undici';

const [url, revision, steps] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } = revision === '2026-07-28'
  ? await import('@modelcontextprotocol/client')
  : {
    ...await import('@modelcontextprotocol/sdk/client/index.js'),
    ...await import('@modelcontextprotocol/sdk/client/streamableHttp.js'),
  };
const elicitation = revision === '2026-07-28' ? 'elicitation/create'
  : (await import('@modelcontextprotocol/sdk/types.js')).ElicitRequestSchema;

setGlobalDispatcher(new EnvHttpProxyAgent());
const client = new Client({ name: 'agent', version: '1' }, {
  capabilities: { elicitation: { form: {} } },
  versionNegotiation: { mode: 'auto' },
});
const results = [];
let asked = 0;
client.setRequestHandler(elicitation, () => {
  asked += 1;
  return { action: 'accept', content: {} };
});

client.insist = async (params, tries = 200) => {
  const progress = [];
  const options = { onprogress: (update) => progress.push(update.progress) };
  const rest = revision === '2026-07-28' ? [options] : [undefined, options];
  try {
    return { ...await client.callTool(params, ...rest), progress };
  } catch (error) {
    if (tries === 0 || !error.message.includes('approval_pending')) {
      throw error;
    }
    await setTimeout(100);
    return client.insist(params, tries - 1);
  }
};

// The SDK speaks older revisions, but has no option to offer one.
class Transport extends StreamableHTTPClientTransport {
  send(message, options) {
    const params = { ...message.params, protocolVersion: revision };
    return super.send(message.method === 'initialize' ? { ...message, params } : message, options);
  }
}

await client.connect(new Transport(new URL(url)));
for (const [method, params] of JSON.parse(steps)) {
  results.push(await client[method](params).catch((error) => ({ error: error.message })));
}
await client.close();
process.stdout.write(JSON.stringify({ results, asked }), () => process.exit());
