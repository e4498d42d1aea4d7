import { realTimers } from "../../core/real-time.ts";
import { followOwners } from "./action-views.ts";
import { type BodyWorld, setWorld } from "./body-world.ts";
import { follow } from "./shared-thread.ts";
import { lendStandIns } from "./stand-ins.ts";

const nextTick = process.nextTick;
let lastWindow: Promise<void> = Promise.resolve();

/**
 * Calls `resume`, and lets the body that it wakes run until it blocks, in its own world.
 * The window opens and shuts when no microtask is waiting, so nothing but that body runs inside it.
 * In a shared thread it also stays open while the body imports a module.
 */
export function inWindow(body: BodyWorld, resume: () => void): Promise<void> {
  // In a shared thread, a tick may have others' ticks beside it.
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
