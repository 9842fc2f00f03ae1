// DOM helpers for both views. Text from the library is inserted only as textContent or as an attribute value.

/**
 * Returns the first element in `root` that matches `selector`. Throws unless it is an instance of `elementType`.
 * @template {Element} [T=HTMLElement]
 * @param {ParentNode} root
 * @param {string} selector
 * @param {new () => T} [elementType]
 * @returns {T}
 */
export function findElement(root, selector, elementType) {
  const element = root.querySelector(selector);
  if (element instanceof (elementType ?? HTMLElement)) return /** @type {T} */ (element);
  throw new TypeError(`No element of the expected type matches ${selector}.`);
}

/**
 * Returns the element with `id`. Throws unless it is an instance of `elementType`.
 * @template {Element} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [elementType]
 * @returns {T}
 */
export function getElement(id, elementType) {
  return findElement(document, `#${id}`, elementType);
}

/**
 * Returns a copy of a template's root element.
 * @param {string} templateId
 * @param {Record<string, string>} textByClass The text content for the descendant with each class name.
 */
export function cloneTemplate(templateId, textByClass) {
  const { content } = getElement(templateId, HTMLTemplateElement);
  const element = /** @type {HTMLElement} */ (findElement(content, "*").cloneNode(true));
  for (const [className, text] of Object.entries(textByClass)) findElement(element, `.${className}`).textContent = text;
  return element;
}

/**
 * Sets the text content only if it differs, so that a screen reader does not announce it again.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Replaces the children only if they differ, so that a focused child retains the focus.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function setChildren(parent, children) {
  if (children.length !== parent.children.length || children.some((child, index) => child !== parent.children[index])) {
    parent.replaceChildren(...children);
  }
}

/**
 * Sets the `aria-label` of each of `buttons` to its text followed by `subject`.
 * @param {Iterable<HTMLElement>} buttons
 * @param {string} subject
 */
export function labelButtons(buttons, subject) {
  for (const button of buttons) button.setAttribute("aria-label", `${button.textContent}: ${subject}`);
}

/** @param {string} message Shown in the page's alert. An empty string clears the alert. */
export const showError = (message) => setText(getElement("error-message"), message);

/** @param {unknown} error */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const showCaughtError = (error) => showError(getErrorMessage(error));

/**
 * Returns an event handler that clears the page's alert, runs `action`, and shows any error that it throws.
 * @template {Event} E
 * @param {(event?: E) => unknown} action
 * @returns {(event?: E) => Promise<void>}
 */
export function createHandler(action) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    showError("");
    try {
      await action(event);
    } catch (error) {
      showCaughtError(error);
    }
  };
}

/**
 * Formats `seconds` as m:ss, rounded down.
 * @param {number} seconds
 */
export function formatTime(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds) % 60).padStart(2, "0")}`;
}

/**
 * Formats `count` followed by `noun`, which is pluralized with "s" unless `count` is 1.
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}
