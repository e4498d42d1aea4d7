// The package's own entry also loads its streams, its RPC and `node:fs`.
declare module "avsc/lib/types.js" {
  import avsc from "avsc";

  const types: { Type: typeof avsc.Type; builtins: { LongType: typeof avsc.types.LongType } };
  export default types;
}
