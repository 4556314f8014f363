// Runs the model beside the page, which so stays responsive. A message is an ImageData, or null to load the model.
import * as ort from "./onnxruntime.js";

let session = null;

async function bytes(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url}: ${response.status}`);
  return response.arrayBuffer();
}

async function run({ data, width, height }) {
  const outputs = await session.run({ photo: new ort.Tensor("uint8", new Uint8Array(data.buffer), [height, width, 4]) });
  return Object.fromEntries(Object.entries(outputs).map(([name, tensor]) => [name, Array.from(tensor.data)]));
}

onmessage = async ({ data: image }) => {
  let failure = "download";
  try {
    const [runtime, model] = session ? [] : await Promise.all([bytes("onnxruntime.wasm"), bytes("model.onnx")]);
    failure = "engine";
    if (!session) {
      ort.env.wasm.wasmBinary = runtime; // As bytes, so that the host need not know the file's type.
      ort.env.wasm.numThreads = 1; // More would need headers that a plain host does not send.
      session = await ort.InferenceSession.create(model, { logSeverityLevel: 3 });
    }
    postMessage({ outputs: image && (await run(image)) });
  } catch (error) {
    console.error(error);
    postMessage({ failure });
  }
};
