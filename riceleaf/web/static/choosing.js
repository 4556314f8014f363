// Turning what was chosen, dropped or pasted into { photos, leftOut }, where each photo is { name, file }.

const UNTYPED_PHOTO = /\.(heic|heif|hif|avif|jfif|mpo|tiff?|webp)$/i; // Some systems know no type for these.

export function chosen(files) {
  return sifted([...files].map((file) => ({ name: file.webkitRelativePath || file.name, file })));
}

export async function dropped(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return chosen(transfer.files);
  return sifted((await Promise.all(entries.map(filesIn))).flat());
}

async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [{ name: entry.fullPath.slice(1), file }];
  }
  const reader = entry.createReader();
  const children = [];
  for (;;) { // A reader gives only some of a large folder at a time.
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return (await Promise.all(children.map(filesIn))).flat();
    children.push(...some);
  }
}

// A file given by itself is always tried. A folder also holds labels and the system's hidden files.
function sifted(files) {
  const visible = files.filter(({ name }) => !name.includes("/."));
  const photos = visible.filter(({ name, file }) => !name.includes("/") || file.type.startsWith("image/") || UNTYPED_PHOTO.test(name));
  photos.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  return { photos, leftOut: visible.length - photos.length };
}
