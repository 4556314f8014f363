// Drawing: the photo with its boxes, and the same with a caption for saving.
import { element } from "./words.js";

const LEAST_SIDE = 800; // Small photos are drawn larger, so that lines stay sharp.
const THUMBNAIL_SIDE = 128;
const CASING = "#111";

export function jpeg(canvas) {
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92));
}

// A canvas of the picture on white, with no side past `longest`.
export function shrunk(picture, longest) {
  const scale = Math.min(longest / Math.max(picture.width, picture.height), 1);
  const canvas = element("canvas", { width: Math.ceil(picture.width * scale), height: Math.ceil(picture.height * scale) });
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  pen.fillStyle = "white";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas;
}

export async function thumbnail(preview) {
  return shrunk(await createImageBitmap(preview), THUMBNAIL_SIDE).toDataURL("image/jpeg", 0.7);
}

// Each line lies outside its box, and nothing is written on the photo, so no lesion is covered.
// A dark casing keeps the line in sight on a sunlit leaf.
export function draw(canvas, photo, result, colours) {
  const zoom = Math.max(LEAST_SIDE / Math.max(photo.width, photo.height), 1);
  canvas.width = photo.width * zoom;
  canvas.height = photo.height * zoom;
  const pen = canvas.getContext("2d");
  pen.drawImage(photo, 0, 0, canvas.width, canvas.height);
  const scale = canvas.width / result.width;
  const line = Math.max(canvas.width, canvas.height) / 190;
  for (const box of result.boxes) {
    const [left, top, right, bottom] = [box.xmin, box.ymin, box.xmax, box.ymax].map((edge) => edge * scale);
    outline(pen, [left - line, top - line, right - left + 2 * line, bottom - top + 2 * line], colours[box.class], line);
  }
}

function outline(pen, rectangle, colour, line) {
  pen.strokeStyle = CASING;
  pen.lineWidth = 1.7 * line;
  pen.strokeRect(...rectangle);
  pen.strokeStyle = colour;
  pen.lineWidth = line;
  pen.strokeRect(...rectangle);
}

// A copy of `picture` with lines of writing below. Each is { words, large, colour }, where a colour adds a small box.
export function captioned(picture, lines) {
  const width = Math.max(picture.width, LEAST_SIDE);
  const size = width / 36;
  const canvas = element("canvas", { width });
  const pen = canvas.getContext("2d");
  const rows = lines.flatMap((line) => {
    const height = line.large ? 1.7 * size : size;
    const font = `${line.large ? "bold " : ""}${height}px system-ui, sans-serif`;
    pen.font = font;
    return wrapped(pen, line.words, width - 4 * size).map((words) => ({ ...line, words, font, height: 1.4 * height }));
  });
  canvas.height = rows.reduce((sum, row) => sum + row.height, picture.height + size);
  pen.fillStyle = "white";
  pen.fillRect(0, 0, width, canvas.height);
  pen.drawImage(picture, (width - picture.width) / 2, 0);
  pen.fillStyle = CASING;
  pen.textBaseline = "middle";
  let top = picture.height + size / 2;
  for (const { words, font, height, colour } of rows) {
    const middle = top + height / 2;
    if (colour) outline(pen, [1.1 * size, middle - 0.4 * size, 0.8 * size, 0.8 * size], colour, size / 7);
    pen.font = font;
    pen.fillText(words, colour ? 2.5 * size : size, middle, width - 3 * size);
    top += height;
  }
  return canvas;
}

function wrapped(pen, words, width) {
  const rows = [];
  for (const word of words.split(" ").filter(Boolean)) {
    const longer = `${rows.at(-1)} ${word}`;
    if (rows.length && pen.measureText(longer).width <= width) rows[rows.length - 1] = longer;
    else rows.push(word);
  }
  return rows;
}
