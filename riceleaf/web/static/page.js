// The server sends every box down to the slider's lowest score, so moving the slider needs no request.
// Names are only ever set as textContent.
const $ = (id) => document.getElementById(id);
const LEAST_WIDTH = 800; // Small photos are drawn larger, so that lines and scores stay sharp.
const model = await (await fetch("model")).json();
let latest = null; // { picture, result }
let camera = null;
let turn = 0; // Only the newest request may show its answer.

$("classes").textContent = model.classes.map(spaced).join(", ");
$("threshold").value = model.min_score;

function spaced(name) {
  return name.replaceAll("_", " ");
}

async function detect(file, name, preview) {
  const body = new FormData();
  body.append("file", file, name);
  const response = await fetch(`detect?min_score=${$("threshold").min}&preview=${preview}`, { method: "POST", body });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.detail), { busy: response.status === 503 });
  return answer;
}

function atThreshold() {
  const boxes = latest.result.boxes.filter((box) => box.score >= $("threshold").valueAsNumber);
  const counts = Object.create(null);
  for (const box of boxes) counts[box.class] = (counts[box.class] ?? 0) + 1;
  return { ...latest.result, ...(boxes.length ? {} : { diagnosis: null, confidence: null }), counts, boxes };
}

function draw(result) {
  const canvas = $("picture"), pen = canvas.getContext("2d");
  canvas.width = Math.max(latest.picture.width, LEAST_WIDTH * Math.min(result.width / result.height, 1));
  const scale = canvas.width / result.width;
  canvas.height = result.height * scale;
  const line = Math.max(canvas.width, canvas.height) / 220;
  pen.drawImage(latest.picture, 0, 0, canvas.width, canvas.height);
  Object.assign(pen, { font: `bold ${10 * line}px system-ui`, textBaseline: "top", lineWidth: line });
  for (const box of result.boxes) {
    const [x, y, right, bottom] = [box.xmin, box.ymin, box.xmax, box.ymax].map((edge) => edge * scale);
    pen.strokeStyle = pen.fillStyle = model.colours[box.class];
    pen.strokeRect(x, y, right - x, bottom - y);
    if (right - x > 28 * line) {
      pen.strokeStyle = "black";
      pen.strokeText(box.score.toFixed(2), x + line, y + line);
      pen.fillText(box.score.toFixed(2), x + line, y + line);
    }
  }
}

function show() {
  $("hint").hidden = Boolean(latest);
  $("picture").hidden = $("result").hidden = !latest;
  if (!latest) return;
  const result = atThreshold();
  draw(result);
  $("shown").textContent = $("threshold").valueAsNumber.toFixed(2);
  $("name").textContent = result.file;
  $("diagnosis").textContent = result.diagnosis === null ? "Nothing found" : spaced(result.diagnosis);
  $("confidence").textContent =
    result.diagnosis === null ? "That does not mean that the leaf is healthy. Try closer, or a lower score."
    : result.confidence === null ? ""
    : `${Math.min(Math.round(100 * result.confidence), 99)}% confident, if the photo is like those it was checked on.`;
  $("counts").replaceChildren(...Object.entries(result.counts).map(([name, count]) => {
    const item = Object.assign(document.createElement("li"), { textContent: `${count} × ${spaced(name)}` });
    item.style.borderColor = model.colours[name];
    return item;
  }));
}

async function open(file) {
  if (!file) return;
  stop();
  const mine = turn;
  let next = null, trouble = "";
  $("status").textContent = "Looking…";
  try {
    // The server's preview is upright, and exists for formats that browsers cannot show.
    const { preview, ...result } = await detect(file, file.name, true);
    const picture = Object.assign(new Image(), { src: preview });
    await picture.decode();
    next = { picture, result };
  } catch (error) {
    trouble = error.message;
  }
  if (mine !== turn) return;
  [latest, $("status").textContent] = [next, trouble];
  show();
}

function stop() {
  turn += 1;
  camera?.getTracks().forEach((track) => track.stop());
  camera = null;
  $("live").textContent = "Live camera";
}

async function watch() {
  const mine = ++turn;
  try {
    if (!navigator.mediaDevices) throw new Error("Browsers allow the live camera only over HTTPS. Take a photo instead.");
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    if (mine !== turn) return stream.getTracks().forEach((track) => track.stop());
    const video = Object.assign(document.createElement("video"), { srcObject: camera = stream, muted: true, playsInline: true });
    $("live").textContent = "Stop camera";
    await video.play();
    while (mine === turn) { // One frame at a time, shown with its own boxes.
      const picture = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
      picture.getContext("2d").drawImage(video, 0, 0);
      const frame = await new Promise((done) => picture.toBlob(done, "image/jpeg", 0.92));
      const result = await detect(frame, "camera.jpg", false).catch((error) => {
        if (!error.busy) throw error;
        return new Promise((done) => setTimeout(done, 1000));
      });
      if (!result || mine !== turn) continue;
      [latest, $("status").textContent] = [{ picture, result }, ""];
      show();
    }
  } catch (error) {
    if (mine !== turn) return;
    stop();
    $("status").textContent = error.message;
  }
}

function save(blob, ending) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: latest.result.file + ending });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function csv(result) {
  // A leading apostrophe keeps a spreadsheet from running a name as a formula.
  const cell = (value) => typeof value === "string" ? `"${value.replace(/^'*[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : value;
  const columns = ["file", "class", "score", "xmin", "ymin", "xmax", "ymax"];
  const rows = (result.boxes.length ? result.boxes : [{}]).map((box) => columns.map((name) => cell({ ...result, ...box }[name])));
  return [columns, ...rows].map((row) => `${row.join(",")}\n`).join("");
}

for (const input of document.querySelectorAll("input[type=file]")) {
  input.onchange = () => { open(input.files[0]); input.value = ""; };
}
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => { event.preventDefault(); open(event.dataTransfer.files[0]); };
document.onpaste = (event) => open(event.clipboardData.files[0]);
$("threshold").oninput = show;
$("live").onclick = () => (camera ? stop() : watch());
$("save-picture").onclick = () => $("picture").toBlob((blob) => save(blob, ".boxes.jpg"), "image/jpeg", 0.9);
$("save-csv").onclick = () => save(new Blob([csv(atThreshold())], { type: "text/csv" }), ".csv");
$("save-json").onclick = () => save(new Blob([JSON.stringify(atThreshold(), null, 1)], { type: "application/json" }), ".json");
