// Keeps a whole copy of the site on this device, in a cache for each version. The page does it, and not the
// service worker, since browsers give that only a few minutes, and it could show no progress.
import { Failure, failWith } from "./failure.js";
import { text } from "./text.js";
import { fill } from "./words.js";

const PREFIX = `riceleaf ${new URL(".", location).pathname} `;
const INDEX = "site.json"; // Stored last, so a cache that has it is whole.

// Returns a sentence on whether the site now works with no network.
export async function install(site, report) {
  try {
    await navigator.serviceWorker.register("service-worker.js");
    await navigator.serviceWorker.ready;
  } catch {
    if (!navigator.serviceWorker?.controller) return text.offlineInsecure;
  }
  try {
    if (!(await caches.match(INDEX))) {
      await keep(site, report);
      navigator.storage.persist?.();
    }
    return text.offlineReady;
  } catch (error) {
    if (error instanceof Failure) throw error;
    return text.offlineNoRoom;
  }
}

// Fetches a newer version, if the host has one. It is used from the next time that the page opens.
export async function update() {
  if (!(await caches.match(INDEX))) return;
  const response = await fetch(INDEX, { cache: "no-store" });
  await keep(await response.json(), () => {});
}

async function keep(site, report) {
  const name = PREFIX + site.version;
  const cache = await caches.open(name);
  const total = site.files.reduce((sum, file) => sum + file.bytes, 0);
  let done = 0;
  const count = (bytes) => {
    done += bytes;
    report(fill(text.downloading, { done: Math.round(done / 1e6), total: Math.round(total / 1e6) }), done / total);
  };
  for (const file of site.files) {
    if (await cache.match(file.url)) count(file.bytes); // A download that was cut short goes on from here.
    else await cache.put(file.url, await download(file, count).catch(failWith("download")));
  }
  await cache.put(INDEX, new Response(JSON.stringify(site)));
  for (const other of await caches.keys()) {
    if (other.startsWith(PREFIX) && other !== name) await caches.delete(other);
  }
}

async function download({ url, sha256 }, count) {
  const response = await fetch(url, { cache: "no-store" });
  if (!response.ok) throw new Error(`${url}: ${response.status}`);
  const counter = new TransformStream({
    transform(chunk, next) {
      count(chunk.length);
      next.enqueue(chunk);
    },
  });
  const content = await new Response(response.body.pipeThrough(counter)).arrayBuffer();
  if (sha256 && sha256 !== (await digest(content))) throw new Error(`${url} is not the file that was exported`);
  return new Response(content, { headers: { "Content-Type": response.headers.get("Content-Type") } });
}

async function digest(content) {
  const bytes = new Uint8Array(await crypto.subtle.digest("SHA-256", content));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
