// Putting the words of text.js together. Names are only ever set as text, never as HTML.
import { diseases, language, text } from "./text.js";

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

// A class that text.js lacks has only a name.
export function about(name) {
  return Object.hasOwn(diseases, name) ? diseases[name] : { name: name.replaceAll("_", " ") };
}

// The answer in a few words.
export function title(result) {
  if (result.answer !== "diagnosed") return text.reasons[result.reason].title;
  return result.class === "healthy" ? text.healthy : about(result.class).name;
}

// How far to trust it, and what to do next.
export function caution(result) {
  if (result.answer !== "diagnosed") return text.reasons[result.reason].line;
  const isHealthy = result.class === "healthy";
  if (result.confidence === null) return isHealthy ? "" : text.confirm;
  return fill(isHealthy ? text.healthyConfident : text.confident, { percent: chance(result.confidence) });
}

export function severity(result) {
  return typeof result.severity === "number" ? fill(text.severity, { percent: percent(result.severity / 100) }) : "";
}
