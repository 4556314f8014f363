// The back end of the offline site, where the model runs on this device. It takes the place of the server's backend.js.
import { Failure, failWith } from "./failure.js";
import { install, update } from "./installing.js";
import { jpeg, shrunk } from "./picture.js";

const WORKING_SIDE = 2048; // As in `detect`, a large photo is shrunk as it is decoded.
let site = null; // See site.py.
let worker = null;
let queue = Promise.resolve(); // The worker takes one request at a time.

export const place = "device";

export async function connect(report) {
  site = await fetch("site.json").then((response) => response.json()).catch(failWith("download"));
  const readiness = await install(site, report);
  await ask(null);
  update().catch(() => {}); // With no network, the next visit tries again.
  return { ...site.model, readiness };
}

export async function diagnose({ name, file }, signal) {
  // The model learnt from stored colours, with no colour profile applied.
  const picture = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(failWith("unreadable"));
  const { width, height } = picture;
  const canvas = shrunk(picture, WORKING_SIDE);
  picture.close();
  signal.throwIfAborted();
  const outputs = await ask(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height));
  return { result: asResult(outputs, name, width, height), preview: await jpeg(shrunk(canvas, site.preview_side)) };
}

// The graph's outputs for a photo. Without one, it only loads the model. After a failure the worker starts afresh.
function ask(image) {
  const reply = queue.then(() => new Promise((resolve, reject) => {
    const fail = (kind) => {
      worker.terminate();
      worker = null;
      reject(new Failure(kind));
    };
    worker ??= new Worker("worker.js", { type: "module" });
    worker.onmessage = ({ data }) => (data.failure ? fail(data.failure) : resolve(data.outputs));
    worker.onerror = () => fail("engine");
    worker.postMessage(image);
  }));
  queue = reply.catch(() => {});
  return reply;
}

// From the outputs that graph.py describes, to the fields of the JSON API.
function asResult(outputs, file, width, height) {
  const rounded = (value, digits) => Number(value.toFixed(digits));
  const candidates = outputs.box_classes.map((name, index) => {
    const corners = outputs.boxes.slice(4 * index, 4 * index + 4);
    const [xmin, ymin, xmax, ymax] = corners.map((edge, side) => rounded(edge * (side % 2 ? height : width), 2));
    return { class: name, score: rounded(outputs.box_scores[index], 5), xmin, ymin, xmax, ymax };
  });
  const likeliest = outputs.likeliest.map((name, index) => ({ class: name, probability: rounded(outputs.probabilities[index], 3) }));
  return {
    file,
    width,
    height,
    answer: outputs.answer[0],
    diagnosis: outputs.diagnosis[0] || null,
    class: outputs.class[0] || null,
    confidence: likeliest[0]?.probability ?? null,
    likeliest,
    reason: outputs.reason[0] || null,
    boxes: candidates.filter((_, index) => outputs.shown[index]),
    candidates,
  };
}
