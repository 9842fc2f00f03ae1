// Renders a list incrementally, keyed by item identity.

/**
 * Returns a function that renders items into `listElement`. An item's row is reused across renders, so that it
 * retains the focus and typed input.
 * @template T
 * @param {HTMLElement} listElement
 * @param {(item: T) => {element: HTMLElement, onRender?: () => void, onRemove?: () => void}} createRow
 * @returns {(items: T[]) => void}
 */
export function createListRenderer(listElement, createRow) {
  /** @type {Map<T, ReturnType<typeof createRow>>} */
  let rows = new Map();
  return (items) => {
    const previousRows = rows;
    rows = new Map(items.map((item) => [item, previousRows.get(item) ?? createRow(item)]));
    for (const [item, { element, onRemove }] of previousRows) {
      if (rows.has(item)) continue;
      element.remove();
      onRemove?.();
    }
    let nextElement = listElement.firstElementChild;
    for (const { element, onRender } of rows.values()) {
      if (element === nextElement) nextElement = nextElement.nextElementSibling;
      else listElement.insertBefore(element, nextElement);
      onRender?.();
    }
  };
}
