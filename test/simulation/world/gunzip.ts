import { syncBuiltinESMExports } from "node:module";
import { Transform } from "node:stream";
import zlib from "node:zlib";

/**
 * Node unpacks a stream on another thread, and virtual time would race ahead meanwhile. So it is unpacked on this one,
 * until the function that this returns is called.
 */
export function gunzipInThread(): () => void {
  const { createGunzip } = zlib;
  const use = (value: unknown): void => {
    Object.defineProperty(zlib, "createGunzip", { value });
    syncBuiltinESMExports();
  };
  use((): Transform => {
    const chunks: Buffer[] = [];
    return new Transform({
      transform: (chunk, _, done) => done(null, void chunks.push(chunk)),
      flush: (done) => done(null, zlib.gunzipSync(Buffer.concat(chunks))),
    });
  });
  return () => use(createGunzip);
}
