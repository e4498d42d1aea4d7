import { defineProgram } from "flintwork";

export default defineProgram((sc) => sc.jsonl("s3://uploads/inbox").count());
