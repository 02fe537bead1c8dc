// Answering questions. New ones go at the end and answered ones keep their room, so that nothing moves.
//
// Anything may be typed here by mistake, so no character, Tab or Enter gives an answer. A letter only moves the focus
// to a button, and Ctrl+Enter presses it.

import { all, fetchPage, news, pause, post, show } from "./shared.js";

/** A question takes no answer for this long after it has appeared, moved or been chosen for the person. */
const ARMING_MS = 600;
/** The pauses between looks at an allowed call that is not released yet. */
const FIRST_LOOK_MS = 100;
const LONGEST_LOOK_MS = 5000;
const MAX_LOOKS = 200;
/** @type {Record<string, string>} */
const KEYS = { a: "allow", s: "remember", w: "always", d: "deny", x: "halt" };

const [list] = all("#questions");
const clear = document.querySelector("button#clear");
const waiting = () => all(".question:not(.answered)");
/** @type {WeakMap<HTMLElement, number>} */
const deadlines = new WeakMap();
/** @type {WeakMap<HTMLElement, Promise<unknown>>} */
const armings = new WeakMap();
let refreshing = Promise.resolve();

/**
 * The reason's field stays as it is, so that it keeps the focus.
 * @param {HTMLElement} card
 */
async function arm(card) {
  const [groups, arming] = [all("fieldset", card), pause(ARMING_MS)];
  if (card.querySelector("button:focus")) card.focus({ preventScroll: true });
  for (const group of groups) group.setAttribute("disabled", "");
  armings.set(card, arming);
  await arming;
  if (armings.get(card) !== arming) return;
  for (const group of groups) group.toggleAttribute("disabled", card.classList.contains("answered"));
}

/**
 * Once the person seems to be typing text, its letters choose nothing until Esc or a click.
 * @param {boolean} isPaused
 */
function pauseKeys(isPaused) {
  list.classList.toggle("paused", isPaused);
  if (isPaused) show("#said", "Typing answers nothing. Press Escape to use the keys again.");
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
  if (!first || !document.activeElement?.matches("body, .answered, .answered *")) return;
  first.focus({ preventScroll });
  arm(first);
}

/** @param {HTMLElement} card */
async function close(card) {
  // The rest of a reason is not meant for the next question.
  if (card.querySelector("input:focus")) pauseKeys(true);
  if (card.querySelector("footer :focus")) card.focus({ preventScroll: true });
  card.classList.add("answered");
  for (const group of all("fieldset", card)) group.setAttribute("disabled", "");
  clear?.removeAttribute("disabled");
  show(".ending", "It no longer waits.", card);
  for (let look = 0; look < MAX_LOOKS && card.isConnected; look++) {
    const ending = (await fetchPage(`/activity/${card.dataset.id}`))?.getElementById("ending");
    if (ending && ending.textContent !== card.querySelector(".ending")?.textContent) {
      show(".ending", ending.textContent, card);
      show("#said", ending.textContent);
    }
    if (ending && !("pending" in ending.dataset)) return;
    await pause(Math.min(FIRST_LOOK_MS * 2 ** look, LONGEST_LOOK_MS));
  }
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
      : { answer: "allow", remember: choice === "remember", always: choice === "always" };
  card.focus({ preventScroll: true });
  arm(card);
  await post(`/api/questions/${card.dataset.id}/answer`, JSON.stringify(body));
  refreshInTurn();
  await refreshing;
  chooseFirst(!isByKey);
}

/**
 * The answer that a button gives.
 * @param {EventTarget | null} target
 */
function choiceOf(target) {
  return target instanceof HTMLElement ? target.dataset.answer : undefined;
}

/**
 * Whether the question is in sight, which keys need. If it is not, it is scrolled to.
 * @param {HTMLElement} card
 */
function requireSight(card) {
  const { top, bottom } = all("footer", card)[0].getBoundingClientRect();
  const isInSight = top > Math.min(innerHeight / 4, card.offsetHeight / 2) && bottom <= innerHeight + 1;
  if (!isInSight) card.scrollIntoView({ block: card.offsetHeight < innerHeight ? "center" : "end" });
  return isInSight;
}

/** @param {KeyboardEvent} event */
function press(event) {
  const { target, key = "" } = event;
  if (!(target instanceof HTMLElement)) return;
  const card = waiting().find((own) => own.contains(target));
  const [isInField, chosen] = [target instanceof HTMLInputElement, choiceOf(target)];
  const [isPaused, hasControl] = [list.classList.contains("paused"), event.ctrlKey || event.metaKey];
  // The browser would press the button.
  if (chosen && (key === "Enter" || key === " ")) event.preventDefault();
  if (event.isComposing) return;
  if (key === "Escape") {
    pauseKeys(false);
    (card ?? waiting()[0])?.focus({ preventScroll: Boolean(card) });
  } else if (key === "Enter" && hasControl) {
    const choice = isInField ? "deny" : chosen;
    if (card && choice && !isPaused && !event.repeat && requireSight(card)) answer(card, choice);
  } else if (chosen && (key === "Backspace" || key === "Delete")) {
    card?.focus({ preventScroll: true });
  } else if ([...key].length === 1 && !isInField && !hasControl && !event.altKey) {
    // A space scrolls, and presses other buttons.
    if (key === " " && !isPaused && !chosen) return;
    event.preventDefault();
    if (event.repeat && chosen) return;
    if (!isPaused && !chosen && choose(card, key.toLowerCase())) return;
    pauseKeys(true);
    if (chosen) card?.focus({ preventScroll: true });
  }
}

/**
 * @param {HTMLElement | undefined} card
 * @param {string} letter
 * @returns {boolean} whether the letter means anything
 */
function choose(card, letter) {
  const cards = waiting();
  if (letter === "j" || letter === "k") cards[card ? cards.indexOf(card) + (letter === "j" ? 1 : -1) : 0]?.focus();
  else if (letter === "r") card?.querySelector("input")?.focus();
  else if (!(letter in KEYS)) return false;
  else if (card && requireSight(card)) all(`[data-answer="${KEYS[letter]}"]`, card)[0]?.focus();
  return true;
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
// Some browsers press a button when the space bar comes up.
addEventListener("keyup", (event) => event.key === " " && choiceOf(event.target) && event.preventDefault());
addEventListener("pointerdown", () => pauseKeys(false));
clear?.addEventListener("click", clearAnswered);
document.addEventListener("visibilitychange", () => document.hidden && clearAnswered());
news.addEventListener("questions", refreshInTurn);
if ("Notification" in window) all("#notify").forEach(offerNotifications);
setInterval(showTimeLeft, 1000);
showTimeLeft();
chooseFirst();
refreshInTurn();
