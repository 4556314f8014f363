// The live camera, as a series of still photos.
import { Failure } from "./failure.js";
import { jpeg } from "./picture.js";
import { element } from "./words.js";

const REFUSALS = {
  NotAllowedError: "cameraRefused",
  SecurityError: "cameraRefused",
  NotFoundError: "cameraMissing",
};

// Hands `take` one JPEG after another, each when it is done with the last, until `signal` aborts.
export async function watch(take, signal) {
  const stream = await open();
  const [track] = stream.getVideoTracks();
  const video = element("video", { srcObject: stream, muted: true, playsInline: true });
  signal.addEventListener("abort", () => track.stop());
  try {
    signal.throwIfAborted();
    await video.play();
    while (track.readyState === "live") {
      await new Promise(requestAnimationFrame); // Rests while the page is out of sight.
      const frame = element("canvas", { width: video.videoWidth, height: video.videoHeight });
      if (!frame.width || track.muted) continue;
      frame.getContext("2d").drawImage(video, 0, 0);
      await take(await jpeg(frame));
    }
    throw new Failure("cameraEnded");
  } finally {
    track.stop();
  }
}

async function open() {
  if (!navigator.mediaDevices) throw new Failure("cameraInsecure");
  try {
    return await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
  } catch (error) {
    throw new Failure(REFUSALS[error.name] ?? "cameraInUse");
  }
}
