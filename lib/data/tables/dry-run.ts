import { FlintworkError } from "../../core/errors.ts";

/** A dry run has published nothing, so what it read next would not be what a real run reads. */
export function cannotGoOn(place: string): FlintworkError {
  return new FlintworkError(
    `A dry run cannot go on to read ${place}, which a real run would find changed by what it has saved or committed. ` +
      "Return before this point if sc.isDryRun is true.",
  );
}
