// Each query of `flintwork sql` is a run of this program.
import { defineProgram } from "flintwork";
import { sqlContext } from "flintwork/sql";

export default defineProgram((sc, { sql = "", json, limit }) =>
  sqlContext(sc).answer({ sql, asJson: json === "true", limit: Number(limit) || undefined }),
);
