// The one answer on show: an entry of the list, or a frame of the live camera.
import { captioned, draw, jpeg } from "./picture.js";
import { boxesCsv, save } from "./saving.js";
import { language, text } from "./text.js";
import { $, about, bullets, caution, element, fill, guesses, isHealthy, likely, severity, title, tone } from "./words.js";

let current = null; // The entry on show, or about to be.
let photo = null;
let threshold = null; // Null until the slider is moved: the model then chooses the boxes.

export function isShowing() {
  return current !== null;
}

export function hide() {
  current = null;
  threshold = null;
  $("result").hidden = true;
  $("hint").hidden = false;
}

// A live frame keeps the slider where it was. `retry` gives a photo that got no answer another try.
export async function show(entry, { live = false, retry = null } = {}) {
  current = entry;
  const decoded = entry.preview && (await createImageBitmap(entry.preview));
  if (current !== entry) return;
  photo = decoded;
  if (!live) threshold = null;
  $("hint").hidden = true;
  $("result").hidden = false;
  $("result").dataset.answer = tone(entry.result);
  $("result").classList.toggle("live", live);
  $("name").textContent = entry.name;
  $("view").hidden = !entry.result;
  $("saving").hidden = !entry.result;
  if (entry.result) showResult(entry.result);
  else showProblem(entry, retry);
}

function showProblem({ problem, detail }, retry) {
  $("diagnosis").textContent = text.failed;
  $("confidence").textContent = problem;
  $("guesses").textContent = "";
  $("severity").textContent = "";
  $("notes").replaceChildren(element("p", { className: "note" }, detail));
  if (retry) $("notes").append(element("button", { onclick: retry }, text.retry));
}

function showResult(result) {
  $("diagnosis").textContent = title(result);
  $("confidence").textContent = caution(result);
  $("guesses").textContent = guesses(result);
  $("severity").textContent = severity(result);
  $("notes").replaceChildren(...notes(result));
  $("slider").hidden = !result.candidates.length;
  showBoxes();
}

function notes(result) {
  if (result.answer === "diagnosed") return notesOn(result.class);
  const tips = section(text.tipsHeading, text.tips);
  if (!guesses(result)) return tips;
  const choices = result.likeliest.map((guess) => element("details", {}, element("summary", {}, likely(guess)), ...notesOn(guess.class)));
  return [element("h3", {}, text.likeliestHeading), ...choices, ...tips];
}

function notesOn(className) {
  if (isHealthy(className)) return section(text.healthyHeading, text.healthyLimits);
  const { name, cause = "", signs, lookAlikes } = about(className);
  if (!signs) return [element("p", {}, fill(text.noNotes, { name }))];
  return [element("p", {}, cause), ...section(text.signsHeading, signs), ...section(text.lookAlikesHeading, lookAlikes)];
}

function section(heading, lines = []) {
  return lines.length ? [element("h3", {}, heading), element("ul", {}, ...bullets(lines))] : [];
}

// The result with the boxes that the slider lets through. The answer itself never moves with the slider.
function visible() {
  const { candidates, ...result } = current.result;
  const boxes = threshold === null ? result.boxes : candidates.filter((box) => box.score >= threshold);
  const counts = Object.create(null);
  for (const box of boxes) counts[box.class] = (counts[box.class] ?? 0) + 1;
  return { ...result, counts, boxes };
}

function legend({ counts }) {
  return Object.entries(counts).map(([name, count]) => ({
    words: fill(text.count, { count, name: about(name).name }),
    colour: current.model.colours[name],
  }));
}

function showBoxes() {
  const result = visible();
  const score = threshold ?? current.model.min_score;
  draw($("picture"), photo, result, current.model.colours);
  $("threshold").value = score;
  $("shown").textContent = fill(text.threshold, { score: score.toLocaleString(language, { minimumFractionDigits: 2 }) });
  $("reset").disabled = threshold === null;
  $("counts").replaceChildren(...legend(result).map(({ words, colour }) => {
    const swatch = element("span", { className: "swatch" });
    swatch.style.borderColor = colour;
    return element("li", {}, swatch, words);
  }));
}

function setThreshold(value) {
  threshold = value;
  showBoxes();
}

async function savePicture() {
  const result = visible();
  const { name } = current;
  const limit = isHealthy(result.diagnosis) ? text.healthyHeading : "";
  const lines = [caution(result), limit, guesses(result), severity(result)].map((words) => ({ words }));
  const caption = [{ words: title(result), large: true }, ...lines, ...legend(result), { words: name }];
  save(await jpeg(captioned($("picture"), caption)), `${name}.boxes.jpg`);
}

$("picture").ariaLabel = text.picture;
$("threshold").oninput = () => setThreshold($("threshold").valueAsNumber);
$("reset").onclick = () => setThreshold(null);
$("save-picture").onclick = savePicture;
$("save-csv").onclick = () => save(boxesCsv(visible()), `${current.name}.csv`);
$("save-json").onclick = () => save(new Blob([JSON.stringify(visible(), null, 1)], { type: "application/json" }), `${current.name}.json`);
