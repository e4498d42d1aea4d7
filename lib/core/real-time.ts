import { performance } from "node:perf_hooks";
import { clearTimeout, setImmediate, setTimeout } from "node:timers";
import type { Clock } from "./ports.ts";
import { clockOn, type Timers } from "./system-clock.ts";

/** Node's own timers, which a test runner's fake ones do not replace. */
export const realTimers: Timers = { setTimeout, clearTimeout, setImmediate };

const elapsedMs = performance.now.bind(performance);

/** Keeps real time even while a test freezes or advances its fake clock. */
export const realClock: Clock = clockOn(realTimers, () => Math.floor(performance.timeOrigin + elapsedMs()));
