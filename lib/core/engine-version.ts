/**
 * Raised by a release that changes key hashes, splits, the layout of shuffle output, or the names, order or results of
 * recorded steps. A run's program is pinned, but Flintwork is not, so an unfinished run of an older engine starts again
 * under this one. Raising this needs a new `FORMAT_VERSION` too, which keeps older functions away from the run.
 */
export const ENGINE_VERSION = 3;
