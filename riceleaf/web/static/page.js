// Joins the parts: photos come in, wait in a batch, go to the back end, and end in the list.
import * as answer from "./answer.js";
import * as backend from "./backend.js";
import { hideTrouble, hideWork, showTrouble, showWork } from "./banners.js";
import { Batch } from "./batch.js";
import { watch } from "./camera.js";
import { chosen, dropped } from "./choosing.js";
import { Failure } from "./failure.js";
import { List } from "./list.js";
import { thumbnail } from "./picture.js";
import { direction, language, text } from "./text.js";
import { $, about, bullets, learnNames } from "./words.js";

const list = new List(openAndScroll, answer.hide);
const batch = new Batch(takePhoto, () => answer.isShowing() || open(newest));
const unanswered = new WeakMap(); // The photo of each entry that the server failed on, for another try.
let newest = null;
let connecting = null; // A promise of the model's description.
let reportConnecting = null; // Whoever last began to wait for it hears how it is going.
let camera = null; // An AbortController, while the camera runs.

function connect(report) {
  reportConnecting = report;
  connecting ??= backend.connect((...news) => reportConnecting(...news)).then(describe, (error) => {
    connecting = null;
    throw error;
  });
  return connecting;
}

function describe(model) {
  learnNames(model);
  $("classes").textContent = model.classes.map((name) => about(name).name).join(", ");
  $("scope").hidden = false;
  $("readiness").textContent = model.readiness ?? "";
  return { colours: model.colours, min_score: model.min_score, known_as: model.known_as };
}

async function start() {
  const isIdle = () => !batch.waiting.length && !camera;
  showWork(text.loading);
  try {
    await connect(showWork);
  } catch (error) {
    if (isIdle()) showTrouble(Failure.from(error).message, start);
  }
  if (isIdle()) hideWork();
}

async function diagnose(photo, signal, report) {
  const model = await connect(report);
  report();
  const { result, preview } = await backend.diagnose(photo, signal, report);
  const entry = { name: photo.name, time: new Date().toISOString(), result, preview, thumbnail: await thumbnail(preview), model };
  signal.throwIfAborted();
  return entry;
}

async function takePhoto(photo, signal, report) {
  newest = await diagnose(photo, signal, report).catch((error) => {
    if (!error.ofOnePhoto) throw error;
    const entry = { name: photo.name, time: new Date().toISOString(), problem: error.message, detail: error.detail };
    if (error.kind === "server") unanswered.set(entry, photo);
    return entry;
  });
  await list.add(newest);
}

function receive({ photos, leftOut }) {
  if (!photos.length) return showTrouble(new Failure("noPhotos").message);
  stopCamera();
  clearView();
  if (leftOut) showTrouble(new Failure("leftOut", { count: leftOut }).message);
  batch.add(photos);
}

// The last answer must not be taken for the next photo's.
function clearView() {
  hideTrouble();
  answer.hide();
  list.mark(null);
}

function open(entry) {
  const retry = () => {
    list.remove(entry);
    receive({ photos: [unanswered.get(entry)] });
  };
  list.mark(entry);
  return answer.show(entry, { retry: unanswered.has(entry) && retry });
}

async function openAndScroll(entry) {
  stopCamera();
  await open(entry);
  $("result").scrollIntoView({ behavior: "smooth" });
}

async function startCamera() {
  camera = new AbortController();
  const { signal } = camera;
  const report = (news, fraction) => news && !signal.aborted && showWork(news, fraction);
  let last = null;
  clearView();
  showWork(text.cameraStarting);
  $("live").textContent = text.stopCamera;
  try {
    await watch(async (file) => {
      last = await diagnose({ name: "camera.jpg", file, live: true }, signal, report);
      hideWork();
      await answer.show(last, { live: true });
    }, signal);
  } catch (error) {
    if (!signal.aborted) {
      stopCamera();
      answer.hide(); // A frozen frame would pass for a live one.
      showTrouble(Failure.from(error).message, startCamera);
    } else if (last) {
      await list.add(last); // The user stopped it, so its last frame is kept.
    }
  }
}

function stopCamera() {
  if (!camera) return;
  camera.abort();
  camera = null;
  hideWork();
  $("live").textContent = text.startCamera;
}

document.documentElement.lang = language;
document.documentElement.dir = direction;
for (const place of document.querySelectorAll("[data-text]")) place.textContent = text[place.dataset.text];
$("tips").append(...bullets(text.tips));
$("privacy").textContent = text.privacy[backend.place];

for (const input of document.querySelectorAll("input[type=file]")) {
  input.onchange = () => {
    receive(chosen(input.files));
    input.value = ""; // So that the same photo can be chosen again.
  };
  if (input.files.length) input.onchange(); // Chosen while this script was still on its way.
}
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  if (!event.dataTransfer.types.includes("Files")) return;
  dropped(event.dataTransfer).then(receive, () => showTrouble(new Failure("unreadableFolder").message));
};
document.onpaste = ({ clipboardData }) => {
  if (clipboardData.files.length) receive(chosen(clipboardData.files));
};
$("live").onclick = () => (camera ? stopCamera() : startCamera());
addEventListener("beforeunload", (event) => batch.waiting.length && event.preventDefault());
if (!batch.waiting.length) start();
