// Putting the words of text.js together. Names are only ever set as text, never as HTML.
import { diseases, language, text } from "./text.js";

const knownAs = new Map();

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function bullets(lines) {
  return lines.map((line) => element("li", {}, line));
}

export function fill(template, values) {
  return template.replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

export function percent(fraction) {
  return fraction.toLocaleString(language, { style: "percent" });
}

// No answer is certain, so none is shown as 100%.
export function chance(probability) {
  return percent(Math.min(probability, 0.99));
}

// A model says which of its classes are text.js's under another name.
export function learnNames(model) {
  for (const [name, known] of Object.entries(model.known_as)) knownAs.set(name, known);
}

// A class that text.js lacks has only a name.
export function about(name) {
  const key = [name, knownAs.get(name)].find((candidate) => Object.hasOwn(diseases, candidate));
  return key ? diseases[key] : { name: name.replaceAll("_", " ") };
}

export function isHealthy(name) {
  return name !== null && about(name) === diseases.healthy;
}

// The answer in a few words.
export function title(result) {
  if (result.answer !== "diagnosed") return text.reasons[result.reason].title;
  return isHealthy(result.class) ? text.healthy : about(result.class).name;
}

// What colours it in style.css.
export function tone(result) {
  if (!result) return "failed";
  return isHealthy(result.diagnosis) ? "healthy" : result.answer;
}

// How far to trust it, and what to do next.
export function caution(result) {
  if (result.answer !== "diagnosed") return text.reasons[result.reason].line;
  const healthy = isHealthy(result.class);
  if (result.confidence === null) return healthy ? "" : text.confirm;
  return fill(healthy ? text.healthyConfident : text.confident, { percent: chance(result.confidence) });
}

export function likely(guess) {
  return fill(text.likely, { name: about(guess.class).name, percent: chance(guess.probability) });
}

// What it could be, where the model is not sure.
export function guesses(result) {
  return result.reason === "low_confidence" ? result.likeliest.map(likely).join(" · ") : "";
}

export function severity(result) {
  if (typeof result.severity !== "number") return "";
  return fill(result.severity < 1 ? text.lowSeverity : text.severity, { percent: percent(Math.max(result.severity, 1) / 100) });
}
