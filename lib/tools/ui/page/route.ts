import { useEffect, useState } from "preact/hooks";
import { currentVisit } from "./visit.ts";

/** `#/RUN/TAB/ITEM`. The list of runs has no `runId`. */
export interface Route {
  readonly runId: string;
  readonly tab: string;
  readonly item: string;
  readonly visit: string;
}

export function linkTo(runId: string, tab = "overview", item: string | number = ""): string {
  return `#/${runId}/${tab}/${item}`.replace(/\/$/, "");
}

/** Changes the route within the visit, so that the rest of the view stays as it is. */
export function replaceRoute(link: string): void {
  history.replaceState(currentVisit(), "", link);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** A browser does nothing for a link to where it already is. This begins a new visit there, as any other link would. */
export function visitAgain(event: MouseEvent): void {
  if ((event.currentTarget as HTMLAnchorElement).href !== location.href) return;
  event.preventDefault();
  history.replaceState(null, "");
  dispatchEvent(new PopStateEvent("popstate"));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => addEventListener("popstate", () => setRoute(currentRoute())), []);
  return route;
}

function currentRoute(): Route {
  const [, runId = "", tab = "overview", item = ""] = location.hash.split("/");
  return { runId, tab, item, visit: currentVisit() };
}
