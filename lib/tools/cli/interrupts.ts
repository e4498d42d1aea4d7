import { FlintworkError } from "../../core/errors.ts";

/** npm passes on a Ctrl-C that the terminal has already sent to both of us. */
const ECHO_MS = 500;

export interface Interrupts {
  /** Aborted by the first signal. */
  readonly first: AbortSignal;
  /** Aborted by a later one. */
  readonly again: AbortSignal;
  /** Lets the signals end the process again. */
  release(): void;
}

/** Takes over Ctrl-C and the like, so that a command can tidy up before it exits. */
export function catchInterrupts(signals: readonly NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"]): Interrupts {
  const [first, again] = [new AbortController(), new AbortController()];
  let firstAt: number | undefined;
  const onSignal = (): void => {
    firstAt ??= Date.now();
    (Date.now() - firstAt > ECHO_MS ? again : first).abort();
  };
  for (const signal of signals) process.on(signal, onSignal);
  const release = (): void => {
    for (const signal of signals) process.off(signal, onSignal);
  };
  return { first: first.signal, again: again.signal, release };
}

/** It stops listening once `until` is aborted. */
export function whenAborted(signal: AbortSignal, until?: AbortSignal): Promise<unknown> {
  return new Promise((resolve) =>
    signal.aborted ? resolve(undefined) : signal.addEventListener("abort", resolve, { signal: until }),
  );
}

/** Waits for a run to end, unless a second Ctrl-C comes first. */
export async function unlessLeft(runId: string, ending: Promise<void>, again: AbortSignal): Promise<void> {
  const over = new AbortController();
  const left = whenAborted(again, over.signal).then(() => {
    throw new FlintworkError(`Run ${runId} has not stopped yet. To finish cancelling it: flintwork cancel ${runId}`);
  });
  await Promise.race([ending, left]).finally(() => over.abort());
}
