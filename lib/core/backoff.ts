/**
 * The pause after a call has failed `tries` times. It doubles, up to `longest`. `luck`, from 0 to 1, is jitter: it
 * takes up to half off, so that calls which failed together do not retry together.
 */
export function backoffMs(tries: number, { first, longest }: { first: number; longest: number }, luck = 1): number {
  return (Math.min(first * 2 ** (tries - 1), longest) * (1 + luck)) / 2;
}
