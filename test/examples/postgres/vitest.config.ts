// `npm run test:postgres`, which needs Postgres installed, and so is not part of `npm test`.
import base from "../../../vitest.config.ts";

export default { ...base, test: { ...base.test, include: ["test/examples/postgres/*.postgres.ts"] } };
