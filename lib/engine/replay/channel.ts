import { FlintworkError, messageOf, PermanentError, UsageError } from "../../core/errors.ts";

/** Either end of a worker's message port. */
export interface Port {
  postMessage(message: unknown, moved?: ArrayBuffer[]): void;
  on(event: "message", listener: (message: Envelope) => void): unknown;
}

interface Thrown {
  /** An index into `ERROR_CLASSES`. */
  readonly kind: number;
  readonly name: string;
  readonly message: string;
}

type Envelope =
  | { readonly id?: number; readonly service: string; readonly method: string; readonly args: unknown[] }
  | { readonly id: number; readonly value: unknown }
  | { readonly id: number; readonly thrown: Thrown };

type Service = Record<string, (...args: unknown[]) => unknown>;

/**
 * The classes that decide whether a failure is retried, most specific first. They are sent as an index, because cloning
 * loses an error's class.
 */
const ERROR_CLASSES = [PermanentError, UsageError, FlintworkError, Error];

const MOVE_FROM_BYTES = 256 * 1024;

/**
 * Lets two threads call methods of each other's objects. Large byte arrays, as arguments or results, are transferred
 * instead of copied.
 */
export class Channel {
  private readonly waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  private services: object = {};
  private nextId = 0;
  private broken: Error | undefined;

  constructor(private readonly port: Port) {
    port.on("message", (envelope) => this.receive(envelope));
  }

  /** Each property of `services` is an object that the other side may call. */
  serve(services: object): void {
    this.services = services;
  }

  /** Stands in for a service of the other side whose methods return promises. */
  remote<T extends object>(service: string): T {
    return methods((method, args) => {
      if (this.broken) return Promise.reject(this.broken);
      const id = this.nextId++;
      return new Promise((resolve, reject) => {
        this.port.postMessage({ id, service, method, args }, movable(args));
        this.waiting.set(id, { resolve, reject });
      });
    });
  }

  /** Stands in for a service whose methods return nothing. */
  oneWay<T extends object>(service: string): T {
    return methods((method, args) => this.port.postMessage({ service, method, args }));
  }

  /** Rejects every call in flight, and every later one. */
  fail(error: Error): void {
    this.broken ??= error;
    for (const { reject } of this.waiting.values()) reject(this.broken);
    this.waiting.clear();
  }

  private async receive(envelope: Envelope): Promise<void> {
    if (this.broken) return;
    if (!("service" in envelope)) {
      const caller = this.waiting.get(envelope.id);
      this.waiting.delete(envelope.id);
      return "thrown" in envelope ? caller?.reject(revive(envelope.thrown)) : caller?.resolve(envelope.value);
    }
    const { id, service, method, args } = envelope;
    try {
      const value = await (this.services as Record<string, Service>)[service]?.[method]?.(...args);
      if (id !== undefined) this.port.postMessage({ id, value }, movable([value]));
    } catch (error) {
      if (id !== undefined) this.port.postMessage({ id, thrown: flatten(error) });
    }
  }
}

function movable(values: readonly unknown[]): ArrayBuffer[] {
  const isWhole = (value: unknown): value is Uint8Array<ArrayBuffer> =>
    value instanceof Uint8Array && value.length >= MOVE_FROM_BYTES && value.length === value.buffer.byteLength;
  return values.filter(isWhole).map((bytes) => bytes.buffer);
}

function methods<T extends object>(call: (method: string, args: unknown[]) => unknown): T {
  return new Proxy({} as T, {
    // `then` must stay undefined, or `await` would treat the proxy as a promise.
    get: (_, method: string) => (method === "then" ? undefined : (...args: unknown[]) => call(method, args)),
  });
}

function flatten(error: unknown): Thrown {
  const kind = ERROR_CLASSES.findIndex((type) => error instanceof type);
  return { kind, name: error instanceof Error ? error.name : "Error", message: messageOf(error) };
}

function revive({ kind, name, message }: Thrown): Error {
  return Object.assign(new (ERROR_CLASSES[kind] ?? Error)(message), { name });
}
