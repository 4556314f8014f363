// Answers from the copy of the site that installing.js keeps, and else from the network.
// Caches are searched oldest first, so a new version shows only once it is whole and the old one is deleted.

addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));

addEventListener("fetch", (event) => {
  const { request } = event;
  if (request.cache === "no-store") return; // installing.js wants the host's own file.
  const url = request.url.replace(/[?#].*/, "").replace(/\/index\.html$/, "/");
  event.respondWith(caches.match(url).then((kept) => kept ?? fetch(request)));
});
