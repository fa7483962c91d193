// oidc-provider, with its development login pages. It reports each token request that succeeds.
import console from 'node:console';
import crypto from 'node:crypto';

import { report, serve } from './serve.js';

// This comes late, so that node18.js has done its work.
const { default: Provider } = await import('oidc-provider');

// It has characters that must be encoded in a form and in Basic authentication.
const secret = `${crypto.randomUUID()}+/:%&`;
const person = {
  application_type: 'native',
  redirect_uris: ['http://127.0.0.1/callback'],
  grant_types: [
    'authorization_code', 'refresh_token', 'urn:ietf:params:oauth:grant-type:device_code',
  ],
};
const machine = { client_secret: secret, redirect_uris: [], response_types: [] };
const clients = [
  { client_id: 'public', token_endpoint_auth_method: 'none', ...person },
  { client_id: 'confidential', client_secret: secret, ...person },
  { client_id: 'machine', grant_types: ['client_credentials'], ...machine },
];

// A token with the scope `brief` must soon be replaced.
const life = (_, token) => (token.scope?.split(' ').includes('brief') ? 3 : 3600);

await serve((issuer) => {
  const provider = new Provider(issuer, {
    clients,
    scopes: ['openid', 'offline_access', 'read', 'brief'],
    rotateRefreshToken: true,
    clockTolerance: 0,
    ttl: { AccessToken: life, ClientCredentials: life },
    features: {
      clientCredentials: { enabled: true },
      deviceFlow: { enabled: true },
      introspection: { enabled: true, allowedPolicy: () => true },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, audience) => ({ audience, scope: 'read brief' }),
      },
    },
  });
  provider.on('grant.success', ({ oidc, body }) => report({ asked: oidc.params, given: body }));
  provider.on('server_error', (_, error) => console.error(error));
  provider.on('grant.error', (_, error) => console.error(error));
  report({ secret });
  return provider.callback();
});
