// Requests to the server. Addresses are relative, so they carry the token.

const STOPPED = "the server does not answer. Run the command again, and open its new address";

export const address = (path, query = {}) => `${path}?${new URLSearchParams(query)}`;

export async function request(path, options) {
  const response = await fetch(path, options).catch(() => Promise.reject(new Error(STOPPED)));
  if (response.ok) return response;
  const text = await response.text();
  throw new Error(response.headers.get("Content-Type") === "application/json" ? JSON.parse(text).error : text);
}

export const get = async (path, query) => (await request(address(path, query))).json();

export function post(path, content) {
  const body = JSON.stringify(content);
  return request(path, { method: "POST", body, keepalive: body.length < 30000 });  // which outlives a reload
}

const waiting = [];
let running = 0;

/** The body of a slow request, or null if it is no longer `wanted` when its turn comes. A browser keeps six
 *  connections, and a save must never wait for one. */
export async function load(path, wanted = () => true) {
  if (running < 3) running++;
  else await new Promise((start) => waiting.push(start));
  try {
    return wanted() ? await (await request(path)).blob() : null;
  } finally {
    if (waiting.length) waiting.shift()();
    else running--;
  }
}
