import { test } from "vitest";
import { follow } from "./follow-page.ts";

const PAGES = "getting-started ingest apply-changes erase backfill check-and-publish testing recover".split(" ");

test.each(PAGES)("a reader who follows %s sees what it shows", (page) => follow(page));
