// What the browser keeps for this site, in IndexedDB: downloads, and for each run a member and its node's folder.
// A kit's worker has another origin, and so cannot open it.

/** @typedef {import("./tab_types.js").Member} Member */
/** @typedef {"downloads" | "members" | "folders"} Table */

/** @type {Table[]} */
const TABLES = ["downloads", "members", "folders"];
const KEY_BYTES = 32;

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/**
 * Does some work in one transaction, and waits until that is stored.
 * @template Result
 * @param {Table} table
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest<Result>} work
 * @returns {Promise<Result>}
 */
async function within(table, mode, work) {
  database ??= new Promise((resolve, reject) => {
    const request = indexedDB.open("seedswarm", 1);
    request.onupgradeneeded = () => TABLES.forEach((name) => request.result.createObjectStore(name));
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
  const transaction = (await database).transaction(table, mode), request = work(transaction.objectStore(table));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** All keys that are a list which begins with `first`. @param {string} first */
const under = (first) => IDBKeyRange.bound([first], [first, []]);

/** @param {string} run @returns {Promise<Member | undefined>} */
export const readMember = (run) => within("members", "readonly", (store) => store.get(run));

/**
 * Changes a run's member, and gives it a key if it has none. Two tabs that do so at once get the same key.
 * @param {string} run
 * @param {(member: Member) => Partial<Member>} change
 * @returns {Promise<Member>}
 */
export async function updateMember(run, change) {
  const key = crypto.getRandomValues(new Uint8Array(KEY_BYTES));
  let member = { key, name: "", cores: 1, evaluations: 0, agreed: "" };
  await within("members", "readwrite", (store) => {
    const request = store.get(run);
    request.onsuccess = () => {
      member = request.result ?? member;
      store.put(Object.assign(member, change(member)), run);
    };
    return request;
  });
  return member;
}

/**
 * Keeps files that could be fetched again. A full disk therefore stops nothing.
 * @param {Table} table @param {IDBValidKey} key @param {Uint8Array} data
 */
export const keep = (table, key, data) => within(table, "readwrite", (store) => store.put(data, key)).catch(console.warn);

/** @param {Table} table @param {IDBValidKey} key @returns {Promise<Uint8Array<ArrayBuffer> | undefined>} */
export const read = (table, key) => within(table, "readonly", (store) => store.get(key));

/** The rest of each key that begins with `first`. @param {Table} table @param {string} first */
export async function names(table, first) {
  const keys = await within(table, "readonly", (store) => store.getAllKeys(under(first)));
  return keys.map((key) => /** @type {string[]} */ (key)[1]);
}

/** @param {Table} table @param {IDBValidKey} key */
export const remove = (table, key) => within(table, "readwrite", (store) => store.delete(key));

/** @param {Table} table @param {string} first */
export const removeAll = (table, first) => within(table, "readwrite", (store) => store.delete(under(first)));
