// What all pages do: count the questions, show local times, follow the log, and send changes.

import { all, fetchPage, get, news, pause, post, show } from "./shared.js";

const RETRY_MS = 2000;
const FOLLOW_MS = 1000;
const MAX_ROWS = 500;
/** @type {Record<string, Intl.DateTimeFormatOptions>} */
const TIME_STYLES = {
  today: { hour: "2-digit", minute: "2-digit", second: "2-digit" },
  moment: { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" },
  dated: { year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" },
  hour: { weekday: "short", hour: "2-digit", minute: "2-digit" },
  day: { month: "short", day: "numeric" },
};

const tabs = new BroadcastChannel("toolgate");

/** @param {ParentNode} within */
function showLocalTimes(within) {
  for (const element of all("time", within)) {
    const time = new Date(element.getAttribute("datetime") ?? "");
    const style = element.dataset.style ?? "";
    const isToday = style === "moment" && time.toDateString() === new Date().toDateString();
    element.title = element.textContent;
    element.textContent = time.toLocaleString([], { hourCycle: "h23", ...TIME_STYLES[isToday ? "today" : style] });
  }
}

/** @param {{count?: number, problem?: string}} state */
function hear({ count, problem = "" }) {
  show("#offline", problem);
  if (count === undefined) return;
  show("#count", count ? String(count) : "");
  document.title = (count ? `(${count}) ` : "") + document.title.replace(/^\(\d+\) /, "");
  news.dispatchEvent(new Event("questions"));
}

/** @param {{id: string, agent: string, rule: string | null}} question */
function notify({ id, agent, rule }) {
  if (!localStorage.getItem("toolgate-notify") || document.hasFocus()) return;
  // The call stays out of it, since a locked screen may show it.
  const notification = new Notification(`${agent} waits for your answer`, { body: rule ?? "", tag: id });
  notification.onclick = () => open(`/questions/${id}`);
}

async function watchQuestions() {
  let version = "";
  /** @type {Set<string> | undefined} */
  let known;
  for (;;) {
    const response = await get(`/api/questions?unless=${encodeURIComponent(version)}`).catch(() => null);
    /** @type {{id: string, agent: string, rule: string | null}[] | null} */
    const questions = response?.ok ? await response.json().catch(() => null) : null;
    const state = questions
      ? { count: questions.length }
      : { problem: response?.status === 401 ? "Signed out" : "Offline" };
    tabs.postMessage(state);
    hear(state);
    version = response?.headers.get("etag") ?? "";
    if (questions) {
      for (const question of questions) if (known?.has(question.id) === false) queueMicrotask(() => notify(question));
      known = new Set(questions.map(({ id }) => id));
    } else {
      await pause(RETRY_MS);
    }
  }
}

/** @param {HTMLElement} table */
async function follow(table) {
  for (;;) {
    await pause(FOLLOW_MS);
    // Rows do not move under a pointer.
    if (document.hidden || (matchMedia("(hover: hover)").matches && table.querySelector("tbody:hover"))) continue;
    const [fresh] = all("[data-newer]", (await fetchPage(table.dataset.newer ?? "")) ?? new DocumentFragment());
    if (!fresh) continue;
    table.dataset.newer = fresh.dataset.newer;
    if (fresh.hidden) continue;
    showLocalTimes(fresh);
    table.querySelector("tbody")?.prepend(...all("tbody tr", fresh));
    table.hidden = false;
    document.querySelector(".empty")?.remove();
    if (all("tbody tr", table).length > MAX_ROWS) location.reload();
  }
}

showLocalTimes(document);
tabs.onmessage = (event) => hear(event.data);
// A browser has few connections for a host, so one tab waits for all.
if (navigator.locks) navigator.locks.request("toolgate", watchQuestions);
else watchQuestions();
all("[data-newer]").forEach(follow);

for (const button of all("[data-post]")) {
  button.onclick = async () => {
    if (await post(button.dataset.post ?? "", decodeURIComponent(button.dataset.body ?? "{}"))) location.reload();
  };
}

// A plain link would go without the proof.
for (const button of all("[data-download]")) {
  button.onclick = async () => {
    const response = await get(button.dataset.download ?? "").catch(() => null);
    show("#failure", response?.ok ? "" : "the file could not be made; load the page again");
    if (!response?.ok) return;
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: button.dataset.file }).click();
  };
}

document.querySelector("form")?.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

// Enter sends the form, as in a field of one line. Shift+Enter adds a line.
document.querySelector("textarea")?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  document.querySelector("form")?.requestSubmit();
});
