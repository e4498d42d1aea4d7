// A visit is one entry of the browser's history. Back and reload return to it, and find it as it was left.
import { useMemo, useState } from "preact/hooks";

const READER_ACTS = ["wheel", "touchstart", "pointerdown", "keydown"];

/** What a link has asked to see. It is kept in view while the page above it loads, until the reader acts. */
let target: Element | undefined;

export function keepInView(element: Element): void {
  target = element;
  element.scrollIntoView({ block: "nearest" });
}

export function currentVisit(): string {
  if (typeof history.state !== "string") history.replaceState(crypto.randomUUID(), "");
  return history.state;
}

/** Like `useState`, for the length of the visit. The component must be made anew for each visit. */
export function useKept<T>(name: string, initial: T): [T, (value: T) => void] {
  const key = useMemo(() => `${currentVisit()}/${name}`, [name]);
  const [value, setValue] = useState<T>(() => recall(key, initial));
  const keep = (next: T): void => {
    remember(key, next);
    setValue(next);
  };
  return [value, keep];
}

/** The browser would scroll back before the data has come, when the page is still too short. */
export function keepScrollPosition(): void {
  history.scrollRestoration = "manual";
  let visit = "";
  let owed: number | undefined;
  const restore = (): void => {
    if (target?.isConnected) {
      owed = undefined;
      target.scrollIntoView({ block: "nearest" });
    }
    if (owed === undefined) return;
    scrollTo({ top: owed });
    if (scrollY >= owed - 1) owed = undefined;
  };
  const arrive = (): void => {
    if (visit === currentVisit()) return;
    visit = currentVisit();
    target = undefined;
    owed = recall(`${visit}/scroll`, 0);
    // By then the view that was left has gone, and its height with it.
    requestAnimationFrame(restore);
  };
  addEventListener("popstate", arrive);
  addEventListener("scroll", () => owed === undefined && remember(`${visit}/scroll`, scrollY));
  for (const act of READER_ACTS) {
    addEventListener(act, () => {
      owed = target = undefined;
    });
  }
  new ResizeObserver(restore).observe(document.body);
  arrive();
}

// Not in `history.state` itself, which browsers refuse to replace as often as a drag would.
function remember(key: string, value: unknown): void {
  sessionStorage.setItem(key, JSON.stringify({ value }));
}

function recall<T>(key: string, initial: T): T {
  const stored = sessionStorage.getItem(key);
  return stored === null ? initial : JSON.parse(stored).value;
}
