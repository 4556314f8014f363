// Files for the user to keep. The CSVs start with the columns of `riceleaf detect`'s.

const BOX_COLUMNS = ["file", "class", "score", "xmin", "ymin", "xmax", "ymax"];
const LIST_COLUMNS = ["file", "answer", "class", "confidence", "reason", "severity", "time", "problem"];

export function save(blob, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function boxesCsv({ file, boxes }) {
  return csv(BOX_COLUMNS, (boxes.length ? boxes : [{}]).map((box) => ({ file, ...box })));
}

export function listCsv(entries) {
  return csv(LIST_COLUMNS, entries.map(({ result, name, time, problem }) => ({ ...result, file: name, time, problem })));
}

function csv(columns, records) {
  const rows = records.map((record) => columns.map((column) => cell(record[column])));
  return new Blob([columns, ...rows].map((row) => `${row.join(",")}\n`), { type: "text/csv" });
}

// A leading apostrophe keeps a spreadsheet from running a name as a formula.
function cell(value) {
  if (typeof value !== "string") return value;
  return `"${value.replace(/^'*[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}
