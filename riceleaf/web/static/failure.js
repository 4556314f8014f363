import { text } from "./text.js";
import { fill } from "./words.js";

// These concern one photo, so the next may still go through. Any other would stop every photo.
const OF_ONE_PHOTO = ["unreadable", "tooLarge", "server"];

// Something that went wrong, in words that say what to do next. `kind` is a key of `text.failures`.
export class Failure extends Error {
  constructor(kind, values = {}) {
    super(fill(text.failures[kind], values));
    this.kind = kind;
    this.ofOnePhoto = OF_ONE_PHOTO.includes(kind);
    this.detail = values.detail ?? ""; // The server's own account, in English.
  }

  static from(error) {
    if (error instanceof Failure) return error;
    console.error(error);
    return new Failure("unexpected");
  }
}

// For a promise's `catch`.
export function failWith(kind) {
  return () => Promise.reject(new Failure(kind));
}
