import { realTimers } from "../../core/real-time.ts";
import { followOwners } from "./action-views.ts";
import { type BodyWorld, setWorld } from "./body-world.ts";
import { follow } from "./shared-thread.ts";
import { lendStandIns } from "./stand-ins.ts";

const nextTick = process.nextTick;
let lastWindow: Promise<void> = Promise.resolve();

/**
 * Calls `resume`, and lets the body run until it blocks, with its stand-ins for the clock and randomness. This *window*
 * opens and closes only when no microtask is waiting, so no other code runs inside it. In a shared thread it also stays
 * open while the body imports a module.
 */
export function inWindow(body: BodyWorld, resume: () => void): Promise<void> {
  // In a shared thread, other code's ticks may run beside this one, so use `setImmediate` there.
  const whenQuiet: (run: () => void) => unknown = body.sharedThread ? realTimers.setImmediate : nextTick;
  lastWindow = lastWindow.then(() => new Promise((shut) => whenQuiet(() => runWindow(body, resume, shut))));
  return lastWindow;
}

function runWindow(body: BodyWorld, resume: () => void, shut: () => void): void {
  const restore = lendStandIns(body);
  setWorld(body);
  let forgetOwners = (): void => {};
  const wake = (): void => {
    forgetOwners = followOwners(() => soon(resume));
  };
  const followed = body.sharedThread && follow(body, wake);
  if (!followed) wake();
  const finish = (): void => {
    const imports = followed?.takeImports() ?? [];
    if (imports.length > 0) {
      void Promise.allSettled(imports).then(() => realTimers.setImmediate(finish));
      return;
    }
    if (body.endLoading()) {
      soon(() => nextTick(finish));
      return;
    }
    setWorld(undefined);
    followed?.stop();
    forgetOwners();
    restore();
    shut();
  };
  soon(() => nextTick(finish));
}

/** Fake timers may have replaced `queueMicrotask`. */
function soon(callback: () => void): void {
  void Promise.resolve().then(callback);
}
