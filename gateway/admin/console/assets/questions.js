// Answering questions. New ones go at the end and answered ones keep their room, so that nothing moves.

import { all, fetchPage, news, pause, post, show } from "./shared.js";

/** A question takes no answer for this long after it has appeared, moved or been chosen for the person. */
const ARMING_MS = 600;
/** @type {Record<string, string>} */
const KEYS = { a: "allow", s: "remember", d: "deny", x: "halt" };

const [list] = all("#questions");
const clear = document.querySelector("button#clear");
const waiting = () => all(".question:not(.answered)");
/** @type {WeakMap<HTMLElement, number>} */
const deadlines = new WeakMap();
let refreshing = Promise.resolve();

/** @param {HTMLElement} card */
async function arm(card) {
  const controls = card.querySelector("fieldset");
  controls?.setAttribute("disabled", "");
  await pause(ARMING_MS);
  controls?.toggleAttribute("disabled", card.classList.contains("answered"));
}

function showTimeLeft() {
  for (const card of waiting()) {
    const deadline = deadlines.get(card) ?? Date.now() + 1000 * Number(all(".left", card)[0].dataset.seconds);
    deadlines.set(card, deadline);
    const seconds = Math.max(0, Math.round((deadline - Date.now()) / 1000));
    show(".left", `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left`, card);
    card.classList.toggle("urgent", seconds < 60);
  }
}

/** Moves the focus to the first question, unless the person is busy elsewhere. */
function chooseFirst(preventScroll = true) {
  const [first] = waiting();
  if (!first || !document.activeElement?.matches("body, .answered, .answered :not(input)")) return;
  first.focus({ preventScroll });
  arm(first);
}

/** @param {HTMLElement} card */
async function close(card) {
  const typing = card.querySelector("input:focus");
  card.classList.add("answered");
  // The rest of a reason must not turn into keys that answer another question.
  if (typing instanceof HTMLElement) {
    typing.className = "unseen";
    all("footer", card)[0].append(typing);
    typing.focus({ preventScroll: true });
  }
  card.querySelector("fieldset")?.setAttribute("disabled", "");
  clear?.removeAttribute("disabled");
  show(".ending", "It no longer waits.", card);
  const response = await fetch(`/api/questions/${card.dataset.id}/ending`).catch(() => null);
  const ending = response?.ok && (await response.json()).ending;
  if (!ending) return;
  show(".ending", ending, card);
  show("#said", ending);
}

async function refresh() {
  const page = await fetchPage("/");
  if (!page) return;
  for (const card of waiting()) if (!page.getElementById(card.id)) close(card);
  if (document.hidden) clearAnswered();
  for (const card of "single" in list.dataset ? [] : all(".question", page)) {
    if (document.getElementById(card.id)) continue;
    list.append(card);
    arm(card);
    show("#said", `New question: ${card.querySelector("h2")?.textContent}`);
    if (waiting().length === 1) chooseFirst();
  }
  showTimeLeft();
}

function refreshInTurn() {
  refreshing = refreshing.then(refresh);
}

function clearAnswered() {
  if (!clear || clear.hasAttribute("disabled")) return;
  for (const card of all(".answered")) card.remove();
  clear.setAttribute("disabled", "");
  waiting().forEach(arm);
  chooseFirst();
}

/**
 * @param {HTMLElement} card
 * @param {string} choice
 */
async function answer(card, choice, isByKey = true) {
  if (!card.querySelector(`[data-answer="${choice}"]:enabled`)) return;
  const reason = card.querySelector("input")?.value.trim() || null;
  const body =
    choice === "deny" || choice === "halt"
      ? { answer: choice, reason }
      : { answer: "allow", remember: choice === "remember" };
  card.focus({ preventScroll: true });
  arm(card);
  await post(`/api/questions/${card.dataset.id}/answer`, JSON.stringify(body));
  refreshInTurn();
  await refreshing;
  chooseFirst(!isByKey);
}

/** @param {KeyboardEvent} event */
function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || !(event.target instanceof HTMLElement)) return;
  const cards = waiting();
  const target = event.target;
  const card = cards.find((own) => own.contains(target));
  const key = event.key.toLowerCase();
  if (target instanceof HTMLInputElement) {
    if (card && key === "enter" && !event.isComposing) answer(card, "deny");
    if (key === "escape" || (key === "enter" && !card)) (card ?? cards[0])?.focus();
  } else if (key === "j" || key === "k") {
    cards[card ? cards.indexOf(card) + (key === "j" ? 1 : -1) : 0]?.focus();
  } else if (card && key === "r") {
    event.preventDefault();
    card.querySelector("input")?.focus();
  } else if (card && key in KEYS && !event.repeat) {
    // A key never answers a question that is out of sight.
    const { top, bottom } = all("footer", card)[0].getBoundingClientRect();
    if (top > Math.min(innerHeight / 4, card.offsetHeight / 2) && bottom <= innerHeight + 1) answer(card, KEYS[key]);
    else card.scrollIntoView({ block: card.offsetHeight < innerHeight ? "center" : "end" });
  }
}

/** @param {HTMLElement} button */
function offerNotifications(button) {
  const isOn = () => Boolean(localStorage.getItem("toolgate-notify")) && Notification.permission === "granted";
  button.hidden = false;
  button.setAttribute("aria-pressed", String(isOn()));
  button.onclick = async () => {
    const isWanted = !isOn();
    const isAllowed = isWanted && (await Notification.requestPermission()) === "granted";
    localStorage.setItem("toolgate-notify", isAllowed ? "yes" : "");
    show("#failure", isWanted && !isAllowed ? "the browser blocks notifications from this site" : "");
    button.setAttribute("aria-pressed", String(isOn()));
  };
}

list.addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("[data-answer]");
  const card = button && waiting().find((own) => own.contains(button));
  if (button && card) answer(card, button.getAttribute("data-answer") ?? "", false);
});
addEventListener("keydown", press);
clear?.addEventListener("click", clearAnswered);
document.addEventListener("visibilitychange", () => document.hidden && clearAnswered());
news.addEventListener("questions", refreshInTurn);
if ("Notification" in window) all("#notify").forEach(offerNotifications);
setInterval(showTimeLeft, 1000);
showTimeLeft();
chooseFirst();
refreshInTurn();
