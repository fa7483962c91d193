// Calls the control API, through the console's process.

const READ_TIMEOUT_MS = 10_000;
const SLOW_TIMEOUT_MS = 60_000;

/** The proxy answered, and refused. */
export class Refusal extends Error {
  /** @param {number} status @param {{message: string, started_at?: string}} reply */
  constructor(status, reply) {
    super(reply.message);
    this.status = status;
    this.startedAt = reply.started_at;
  }
}

/**
 * The token is in sessionStorage, which belongs to this port and tab. A cookie would go to every
 * port on loopback.
 * @param {string} path @param {object} [body] makes it a POST
 * @returns {Promise<any>}
 */
export async function call(path, body, token = sessionStorage.getItem('token')) {
  const isSlow = body !== undefined || path.startsWith('audit?');
  const response = await fetch(`/v1/${path}`, {
    method: body ? 'POST' : 'GET',
    headers: { Authorization: `Bearer ${token}` },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(isSlow ? SLOW_TIMEOUT_MS : READ_TIMEOUT_MS),
  });
  const reply = await response.json();
  if (!response.ok) throw new Refusal(response.status, reply);
  return reply;
}

/** What was listed a moment ago may be gone, which gives null. @param {string} path */
export const getIfThere = (path) => call(path).catch((error) => {
  if (error.status !== 404) throw error;
  return null;
});

/** @param {unknown} error */
export const explain = (error) =>
  error instanceof Refusal ? error.message : 'the proxy did not answer';
