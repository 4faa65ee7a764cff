const ROLES = ["viewer", "embryologist", "admin"];
const TIMEOUT_MS = 20_000;
const LOGIN_PAGE = "/login.html";

export const LARGEST_PAGE = 500;
export const session = {};

export async function loadSession() {
  Object.assign(session, await get("session"));
}

export const may = (role) => ROLES.indexOf(session.user.role) >= ROLES.indexOf(role);

export function queryString(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, v]) => v != null)));
  return text && `?${text}`;
}

export const apiUrl = (path, query = {}) => `/api/${path}${queryString(query)}`;

export const get = (path, query) => send("GET", path, undefined, query);

/** Fails with the server's own sentence as `message`, and its `status` if it answered. */
export async function send(method, path, body, query) {
  const reply = await fetch(apiUrl(path, query), {
    method,
    headers: { "Content-Type": "application/json", "X-CSRF-Token": session.csrf_token ?? "" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new Error("The server did not answer. Try again.");
  });
  if (reply.ok) return reply.status === 204 ? null : reply.json();
  if (reply.status === 401 && location.pathname !== LOGIN_PAGE) goToLogin();
  const { detail } = await reply.json().catch(() => ({}));
  const error = new Error(detail ?? `The server answered with error ${reply.status}.`);
  throw Object.assign(error, { status: reply.status });
}

export function goToLogin() {
  location.replace(LOGIN_PAGE + location.hash);
}

/** Give a function that sends actions about this ranking. A repeat keeps its id, so counts once. */
export function actionSender(ranking) {
  const ids = new Map();
  return (body) => {
    const text = JSON.stringify(body);
    if (!ids.has(text)) ids.set(text, newId());
    const about = { cycle_id: ranking?.cycle_id, ranking_revision: ranking?.revision };
    return send("POST", "actions", { id: ids.get(text), ...about, body });
  };
}

// `crypto.randomUUID` does not exist on a lab's plain-http address.
function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
