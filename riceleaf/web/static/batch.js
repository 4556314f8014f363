// The photos that wait for an answer. They are taken one at a time, in order.
import { hideTrouble, hideWork, showTrouble, showWork } from "./banners.js";
import { Failure } from "./failure.js";
import { text } from "./text.js";
import { $, fill } from "./words.js";

export class Batch {
  waiting = []; // Each is { name, file }.
  done = 0;
  running = null; // An AbortController, while photos are being taken.

  // `take(photo, signal, report)` deals with a photo. If it throws, that photo and the rest wait for another try.
  constructor(take, onFinished) {
    this.take = take;
    this.onFinished = onFinished;
  }

  add(photos) {
    this.waiting = this.waiting.concat(photos);
    $("live").disabled = true; // The camera would compete for the back end.
    this.run();
  }

  stop() {
    this.running?.abort();
    this.running = null;
    this.waiting = [];
    this.done = 0;
    $("live").disabled = false;
    hideWork();
  }

  async run() {
    if (this.running) return;
    this.running = new AbortController();
    const { signal } = this.running;
    try {
      while (this.waiting.length) {
        const report = (...news) => signal.aborted || this.report(...news);
        report();
        await this.take(this.waiting[0], signal, report);
        signal.throwIfAborted();
        this.waiting.shift();
        this.done += 1;
      }
      this.stop();
      this.onFinished();
    } catch (error) {
      if (!signal.aborted) this.pause(Failure.from(error));
    }
  }

  pause(failure) {
    this.running = null;
    showWork(fill(text.paused, { count: this.waiting.length }), this.done / this.total, () => {
      this.stop();
      hideTrouble();
    });
    showTrouble(failure.message, () => this.run());
  }

  get total() {
    return this.done + this.waiting.length;
  }

  report(news = "", fraction = this.total > 1 ? this.done / this.total : undefined) {
    const values = { file: this.waiting[0].name, number: this.done + 1, total: this.total };
    showWork(`${fill(this.total > 1 ? text.lookingAtMany : text.looking, values)} ${news}`, fraction, () => this.stop());
  }
}
