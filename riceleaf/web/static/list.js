// The list of results, newest first. An entry is { name, time } with either
// { result, preview, thumbnail, model }, or { problem, detail } for a photo that got no answer.
import { listCsv, save } from "./saving.js";
import * as storage from "./storage.js";
import { language, text } from "./text.js";
import { $, chance, element, fill, learnNames, title, tone } from "./words.js";

const WHEN = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "short" });

export class List {
  rows = new Map(); // Each entry's button, oldest first.

  constructor(onChosen, onCleared) {
    this.onChosen = onChosen;
    this.loaded = storage.readAll().then((entries) => {
      entries.forEach((entry) => this.draw(entry));
      this.summarise();
    }, warn);
    $("save-list").onclick = () => save(listCsv([...this.rows.keys()]), "diagnoses.csv");
    $("clear").onclick = async () => {
      if (!confirm(text.clearQuestion)) return;
      await storage.clear().catch(warn);
      this.rows.clear();
      $("list").replaceChildren();
      this.summarise();
      onCleared();
    };
  }

  async add(entry) {
    await this.loaded;
    entry.id = await storage.add(entry).catch(warn);
    this.draw(entry);
    this.summarise();
  }

  remove(entry) {
    storage.remove(entry.id).catch(warn);
    this.rows.get(entry).parentElement.remove();
    this.rows.delete(entry);
    this.summarise();
  }

  mark(current) {
    $("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
    this.rows.get(current)?.setAttribute("aria-current", "true");
  }

  draw(entry) {
    const { result, model } = entry;
    if (model) learnNames(model);
    const hasChance = result?.answer === "diagnosed" && result.confidence !== null;
    const button = element(
      "button",
      { onclick: () => this.onChosen(entry) },
      result ? element("img", { src: entry.thumbnail, alt: "" }) : element("span", { className: "blank" }),
      element("strong", {}, hasChance ? fill(text.listed, { name: label(entry), percent: chance(result.confidence) }) : label(entry)),
      element("span", { className: "note" }, entry.name),
      element("span", { className: "note" }, WHEN.format(new Date(entry.time))),
    );
    button.dataset.answer = tone(result);
    this.rows.set(entry, button);
    $("list").prepend(element("li", {}, button));
  }

  summarise() {
    const counts = new Map();
    for (const name of [...this.rows.keys()].map(label)) counts.set(name, (counts.get(name) ?? 0) + 1);
    const commonest = [...counts].sort((a, b) => b[1] - a[1]);
    $("summary").textContent = commonest.map(([name, count]) => fill(text.count, { name, count })).join(" · ");
    $("history").hidden = !this.rows.size;
  }
}

function label(entry) {
  return entry.result ? title(entry.result) : text.failed;
}

function warn() {
  $("unsaved").hidden = false;
}
