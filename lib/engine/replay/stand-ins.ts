import fs from "node:fs";
import { type BodyWorld, currentWorld } from "./body-world.ts";
import { isOutput } from "./program-console.ts";
import { isInstance } from "./recorded-errors.ts";

// The globals that would differ from one replay to the next. Outside the body, each stand-in does the real thing.

type Callable = (...args: unknown[]) => unknown;
type StandIn = (real: Callable) => unknown;
type Swap = readonly [owner: object, name: string | symbol, standIn: StandIn];

let areKept = false;

/**
 * For a thread that the program has to itself, before any of its code loads. The stand-ins stay for good, so a global
 * is the same object at the top of a file, in the body and in a task.
 */
export function keepStandIns(): void {
  swap(standIns());
  areKept = true;
}

/** Puts them in place for one window, where they are not kept. It returns the function that takes them away. */
export function lendStandIns(body: BodyWorld): () => void {
  return swap(areKept ? [] : [...standIns(), ...(body.sharedThread?.isRepeating() ? muting() : [])]);
}

export function inBody(
  act: (body: BodyWorld, args: unknown[], callReal: (args: unknown[]) => unknown) => unknown,
): (real: Callable) => Callable {
  return (real) =>
    new Proxy(real, {
      apply(_, self, args) {
        const world = currentWorld();
        return world ? act(world, args, (args) => Reflect.apply(real, self, args)) : Reflect.apply(real, self, args);
      },
    });
}

export function refused(what: string): (real: Callable) => Callable {
  return inBody((body, args, callReal) => {
    body.refuse(what);
    return callReal(args);
  });
}

export function drawn(what: string): (real: Callable) => Callable {
  return inBody((body, args, callReal) => body.draw(what, args, () => callReal(args)));
}

/** For what a task may call for each record, where a proxy would be slow. */
function quick(read: (body: BodyWorld) => unknown): StandIn {
  return (real) => () => {
    const world = currentWorld();
    return world ? read(world) : real();
  };
}

function bodyDate(Real: DateConstructor): unknown {
  function StandInDate(...args: unknown[]): unknown {
    if (!new.target) return new Real(currentWorld()?.now ?? Real.now()).toString();
    const now = args.length === 0 ? currentWorld()?.now : undefined;
    const given = (now === undefined ? args : [now]) as [number];
    return new.target === StandInDate ? new Real(...given) : Reflect.construct(Real, given, new.target);
  }
  Object.setPrototypeOf(StandInDate, Object.getPrototypeOf(Real));
  return Object.defineProperties(StandInDate, Object.getOwnPropertyDescriptors(Real));
}

/** Given no date, a `DateTimeFormat` formats the time now. */
const formatsNow = inBody((body, [date = body.now], callReal) => callReal([date]));

/** The body may not wait for the event loop. So a deferred callback runs as a microtask, before the window closes. */
function runSoon([callback, ...args]: unknown[]): void {
  queueMicrotask(() => (callback as Callable)(...args));
}

/**
 * Loggers and streams use `setImmediate` to defer an event, so packages may. A call by the user is more likely a wait,
 * and is refused.
 */
const bodyImmediate = inBody((body, args, callReal) => {
  if (!body.isCalledByPackage()) {
    body.refuse("setImmediate");
    return callReal(args);
  }
  const [callback, ...rest] = args;
  const immediate = callReal([() => {}]) as { readonly _destroyed?: boolean };
  // `clearImmediate` marks it.
  runSoon([() => immediate._destroyed || (callback as Callable)(...rest)]);
  return immediate;
});

function hrtime(body: BodyWorld, [since = [0, 0]]: unknown[]): [number, number] {
  const [seconds, nanoseconds] = since as [number, number];
  const elapsed = Math.round(body.elapsedMs * 1e6) - seconds * 1e9 - nanoseconds;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}

/** Built on every call, because fake timers replace `Date` and `performance` themselves. */
function standIns(): Swap[] {
  const StandInDate = bodyDate(Date) as DateConstructor;
  const formats = Intl.DateTimeFormat.prototype;
  return [
    ...[Date, StandInDate].map((owner): Swap => [owner, "now", quick((body) => body.now)]),
    [Date.prototype, "constructor", () => StandInDate],
    [globalThis, "Date", () => StandInDate],
    [
      formats,
      "format",
      (get) =>
        function (this: object) {
          return formatsNow(get.call(this) as Callable);
        },
    ],
    [formats, "formatToParts", formatsNow],
    [performance, "now", inBody((body) => body.elapsedMs)],
    [Object.getPrototypeOf(performance) ?? performance, "timeOrigin", inBody((body) => body.now - body.elapsedMs)],
    [process.hrtime, "bigint", inBody((body) => BigInt(Math.round(body.elapsedMs * 1e6)))],
    [process, "hrtime", inBody(hrtime)],
    [process, "uptime", inBody((body) => body.elapsedMs / 1000)],
    [Math, "random", quick((body) => body.random())],
    [process, "nextTick", inBody((_, args) => runSoon(args))],
    [globalThis, "setImmediate", bodyImmediate],
    ...["setTimeout", "setInterval", "fetch"].map((name): Swap => [globalThis, name, refused(name)]),
    ...["randomUUID", "getRandomValues"].map((name): Swap => [crypto, name, drawn(`crypto.${name}`)]),
    [
      Error,
      Symbol.hasInstance,
      (real) =>
        function (this: ErrorConstructor, value: unknown) {
          return real.call(this, value) || isInstance(value, this);
        },
    ],
  ];
}

/** A bundle has a console of its own. Without one, a replay must be kept from printing on the thread's. */
function muting(): Swap[] {
  const methods = Object.keys(console).filter((name) => /^[a-z]/.test(name));
  const skipOutput = inBody((_, args, callReal) =>
    isOutput(args[0]) ? Buffer.byteLength(args[1] as string) : callReal(args),
  );
  return [
    ...methods.map((name): Swap => [console, name, inBody(() => {})]),
    ...[process.stdout, process.stderr].map((stream): Swap => [stream, "write", inBody(() => true)]),
    [fs, "writeSync", skipOutput],
  ];
}

/** Getters whose own function is replaced. Any other is only a way of loading a function late. */
const GETTERS: readonly (string | symbol)[] = ["format", "timeOrigin"];

function swap(swaps: readonly Swap[]): () => void {
  const undo = swaps.map(([owner, name, make]) => {
    const own = Object.getOwnPropertyDescriptor(owner, name);
    const isGetter = GETTERS.includes(name);
    const real: unknown = isGetter ? own?.get : Reflect.get(owner, name);
    // A test's environment may lack one, as jsdom does `setImmediate`.
    if (typeof real !== "function") return () => {};
    const standIn = make(real as Callable) as Callable;
    const property = isGetter ? { get: standIn } : { value: standIn, writable: true };
    Reflect.defineProperty(owner, name, { ...property, configurable: true });
    return () => (own ? Reflect.defineProperty(owner, name, own) : Reflect.deleteProperty(owner, name));
  });
  return () => {
    for (const restore of undo) restore();
  };
}
