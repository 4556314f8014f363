// The list of results in the browser's own database, where it outlasts a reload.

const NAME = `riceleaf ${new URL(".", location).pathname}`; // Sites on one host each have their own.
const FORMAT = 1;
const STORE = "results";
let opening = null;

function open() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open(NAME, FORMAT);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE, { keyPath: "id", autoIncrement: true });
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function transact(action) {
  opening ??= open();
  const transaction = (await opening).transaction(STORE, "readwrite");
  const request = action(transaction.objectStore(STORE));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export const readAll = () => transact((store) => store.getAll());
export const add = (entry) => transact((store) => store.add(entry)); // Gives the entry's id.
export const remove = (id) => transact((store) => store.delete(id));
export const clear = () => transact((store) => store.clear());
