// The back end of `riceleaf serve`. The offline site has another backend.js, with the same three exports.
import { Failure, failWith } from "./failure.js";
import { text } from "./text.js";

const SLOW_SECONDS = 8;
const TIMEOUT_SECONDS = 150; // Longer than the server gives an upload.
const TRIES_WHEN_BUSY = 30;
const GATEWAY_STATUSES = [502, 504]; // From a proxy that cannot reach the server.
let maxBytes = Infinity;

export const place = "server";

// Returns the model's description. `report(message, fraction)` hears how the wait is going.
export async function connect(report) {
  const { status, body } = await request("model", {}, report);
  if (status !== 200 || !body) throw new Failure("absent");
  maxBytes = body.max_bytes;
  return body;
}

// Returns the JSON API's answer, and the upright photo as a small JPEG.
export async function diagnose({ name, file, live }, signal, report) {
  if (file.size > maxBytes) throw tooLarge();
  // Read here, since fetch reports a file that has gone just as it does a server that has.
  const bytes = await file.arrayBuffer().catch(failWith("unreadable"));
  const form = new FormData();
  form.append("file", new Blob([bytes]), name);
  const url = `detect?preview=true&candidates=true&severity=${!live}`; // Severity would slow the live camera.
  const { status, body } = await request(url, { method: "POST", body: form, signal }, report);
  if (status === 400) throw new Failure("unreadable", { detail: body?.detail });
  if (status === 413) throw tooLarge();
  if (status !== 200 || !body) throw new Failure("server");
  // The server's preview exists even for formats that browsers cannot show.
  const { preview, ...result } = body;
  const jpeg = Uint8Array.from(atob(preview.split(",")[1]), (character) => character.charCodeAt(0));
  return { result, preview: new Blob([jpeg], { type: "image/jpeg" }) };
}

function tooLarge() {
  return new Failure("tooLarge", { megabytes: maxBytes >> 20 });
}

async function request(url, options, report) {
  for (let tries = 0; tries < TRIES_WHEN_BUSY; tries += 1) {
    const reply = await requestOnce(url, options, report);
    if (reply.status === 408) throw new Failure("timeout");
    if (GATEWAY_STATUSES.includes(reply.status)) throw new Failure("absent");
    if (reply.status !== 503) return reply;
    report(text.busy);
    await new Promise((resolve) => setTimeout(resolve, 1000 * reply.retryAfter));
  }
  throw new Failure("overloaded");
}

async function requestOnce(url, options, report) {
  options.signal?.throwIfAborted();
  const limit = new AbortController();
  const abort = () => limit.abort();
  const timers = [setTimeout(abort, 1000 * TIMEOUT_SECONDS), setTimeout(report, 1000 * SLOW_SECONDS, text.slow)];
  options.signal?.addEventListener("abort", abort);
  try {
    const response = await fetch(url, { ...options, signal: limit.signal });
    const body = parsed(await response.text());
    return { status: response.status, body, retryAfter: Number(response.headers.get("Retry-After")) || 1 };
  } catch {
    throw new Failure(limit.signal.aborted ? "timeout" : "absent");
  } finally {
    timers.forEach(clearTimeout);
    options.signal?.removeEventListener("abort", abort);
  }
}

// An error page need not be JSON.
function parsed(content) {
  try {
    return JSON.parse(content);
  } catch {
    return null;
  }
}
