import { FlintworkError } from "../../core/errors.ts";

/** A dry run has published nothing, so what it read next would not be what a real run reads. */
export function cannotGoOn(place: string): FlintworkError {
  return new FlintworkError(
    `A dry run cannot go on to read ${place}. A real run would have changed it by now, with a save or a commit. ` +
      "Return before this point if sc.isDryRun is true.",
  );
}
