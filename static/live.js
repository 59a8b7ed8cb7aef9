// Keeps a page current by fetching it again and swapping the regions marked data-live.
// Everything works without this script.

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
const { livePage, versionUrl } = main.dataset;
let version = main.dataset.version;

/** How long a region that has just changed ignores a click that was meant for its old content. */
const SETTLE_MS = 700;

/**
 * What the server last sent for each region.
 * @type {Map<string, string>}
 */
const shown = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region.id, region.innerHTML]));

/**
 * @param {string} url
 * @returns {Promise<string>}
 */
async function get(url) {
  const response = await fetch(url, { redirect: "error", signal: AbortSignal.timeout(15000) });
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

/**
 * @param {Element} region
 * @returns {boolean}
 */
function isBeingFilledIn(region) {
  const focused = document.activeElement;
  const typing = region.contains(focused) && focused?.matches("input, textarea, select") === true;
  return typing || region.querySelector("form[data-touched]") !== null;
}

/**
 * Refills a confirmation that was left for "Check again".
 * @returns {void}
 */
function restoreTyped() {
  for (const form of document.forms) {
    const typed = sessionStorage.getItem(form.action);
    if (typed === null) continue;
    sessionStorage.removeItem(form.action);
    for (const [name, value] of new URLSearchParams(typed)) {
      const field = form.elements.namedItem(name);
      if (field && "value" in field) field.value = value;
    }
  }
}

/**
 * @param {Element} region
 * @param {Element} fresh
 * @returns {void}
 */
function swap(region, fresh) {
  shown.set(region.id, fresh.innerHTML);
  for (const old of region.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${CSS.escape(old.id)}`)?.toggleAttribute("open", old.hasAttribute("open"));
  }
  region.replaceChildren(...fresh.childNodes);
  restoreTyped();
  for (const button of region.querySelectorAll("button.primary")) {
    button.toggleAttribute("disabled", true);
    setTimeout(() => button.toggleAttribute("disabled", false), SETTLE_MS);
  }
}

/**
 * @param {string} url
 * @returns {Promise<void>}
 */
async function refresh(url) {
  if (versionUrl && (await get(versionUrl)) === version) return;
  const page = new DOMParser().parseFromString(await get(url), "text/html");
  let complete = true;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (!fresh || fresh.innerHTML === shown.get(region.id)) continue;
    // What is replaced while it is pressed gets no click.
    if (region.querySelector("a:active, button:enabled:active")) complete = false;
    else if (region.toggleAttribute("data-behind", isBeingFilledIn(region))) complete = false;
    else swap(region, fresh);
  }
  if (complete) version = page.querySelector("main")?.dataset.version;
}

/**
 * @param {string} url
 * @returns {Promise<void>}
 */
async function poll(url) {
  if (!document.hidden) {
    offline.hidden = await refresh(url).then(
      () => true,
      () => false,
    );
  }
  setTimeout(() => poll(url), versionUrl ? 1000 : 5000);
}

document.addEventListener("input", (event) => {
  if (event.target instanceof Element) event.target.closest("form")?.toggleAttribute("data-touched", true);
});

// The server brings back every other form itself.
document.addEventListener("submit", ({ target, submitter }) => {
  if (!(target instanceof HTMLFormElement) || !submitter?.matches("[formaction$='/retry']")) return;
  const typed = new URLSearchParams();
  for (const field of target.querySelectorAll("input, textarea, select")) {
    const { name, type, value } = /** @type {HTMLInputElement} */ (field);
    // A hash or a tick stands for the plan that was shown, and the next one may differ.
    if (!["hidden", "checkbox", "radio"].includes(type)) typed.append(name, value);
  }
  sessionStorage.setItem(target.action, typed.toString());
});
restoreTyped();

// A form that came back refused holds what was typed, as surely as one that is being typed in.
for (const form of document.querySelectorAll("form[action]")) {
  form.toggleAttribute("data-touched", form.getAttribute("action") === location.pathname);
}

if (livePage) setTimeout(() => poll(livePage), 500);
