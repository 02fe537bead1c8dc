// What every page needs: the API, fetching pages, and news of the questions.

// loader.js stores it at sign-in.
const PROOF = "toolgate-proof";
// A time in a filter is the person's, wherever the gateway is.
const ZONE = `${Intl.DateTimeFormat().resolvedOptions().timeZone} ${-new Date().getTimezoneOffset()}`;

/** Fires "questions" whenever those that wait may have changed. */
export const news = new EventTarget();

/**
 * Every read needs the proof as well as the cookie.
 * @param {string} address
 */
export async function get(address) {
  const proof = localStorage.getItem(PROOF) ?? "";
  const response = await fetch(address, { headers: { "x-toolgate-proof": proof, "x-toolgate-zone": ZONE } });
  // A tab that is left open would have a refusal logged at every poll.
  if (response.status === 401 && localStorage.getItem(PROOF) === proof) localStorage.removeItem(PROOF);
  return response;
}

/**
 * @param {string} path
 * @param {string} body
 * @returns {Promise<boolean>} whether the change was made; a failure is shown
 */
export async function post(path, body) {
  const headers = { "content-type": "application/json", "x-toolgate-proof": localStorage.getItem(PROOF) ?? "" };
  let failure = "";
  try {
    const response = await fetch(path, { method: "POST", headers, body });
    failure = response.ok ? "" : (await response.json()).error;
  } catch {
    failure = "the gateway does not answer";
  }
  show("#failure", failure);
  return !failure;
}

/**
 * @param {string} address
 * @returns {Promise<Document | null>}
 */
export async function fetchPage(address) {
  try {
    const response = await get(address);
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

/**
 * @param {string} selector
 * @param {string} text
 * @param {ParentNode} within
 */
export function show(selector, text, within = document) {
  const element = within.querySelector(selector);
  if (element && element.textContent !== text) element.textContent = text;
}

/**
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {HTMLElement[]}
 */
export function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
