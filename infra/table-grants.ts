// What programs need of Iceberg catalogs. Only the driver asks a catalog anything, commits, or deletes a file.
import { ArnFormat, Stack } from "aws-cdk-lib";
import { Grant, type IGrantable } from "aws-cdk-lib/aws-iam";
import type { IBucket } from "aws-cdk-lib/aws-s3";
import type { IConstruct } from "constructs";

export interface TableAccessProps {
  /** Write access includes reading, and creating tables. */
  readonly access: "read" | "write";
}

export interface GlueDatabaseProps extends TableAccessProps {
  /** Where the tables' files are. */
  readonly bucket: IBucket;
  /** The folder that holds them all, such as `"warehouse/shop"`. Unset, the whole bucket. */
  readonly prefix?: string;
}

export interface Grantees {
  readonly driver: IGrantable & IConstruct;
  /** The driver and the executors. */
  readonly programs: IGrantable;
}

export function grantGlueDatabase({ driver, programs }: Grantees, database: string, props: GlueDatabaseProps): Grant {
  const writes = isForWriting(props);
  const { bucket, prefix = "" } = props;
  const folder = prefix.replace(/^\/+|\/+$/g, "").replace(/.$/, "$&/");
  const glue = (resource: string): string =>
    Stack.of(driver).formatArn({ service: "glue", resource, arnFormat: ArnFormat.NO_RESOURCE_NAME });
  const catalog = ["catalog", `database/${database}`, `table/${database}/*`].map(glue);
  const objects = [bucket.arnForObjects(`${folder}*`)];
  const inFolder = folder ? { StringLike: { "s3:prefix": `${folder}*` } } : undefined;
  const key = writes
    ? bucket.encryptionKey?.grantEncryptDecrypt(programs)
    : bucket.encryptionKey?.grantDecrypt(programs);
  return combined([
    allow(driver, catalog, "glue:GetTable"),
    allow(programs, objects, "s3:GetObject"),
    // Without this, S3 answers "access denied" for a missing object, instead of "not found".
    Grant.addToPrincipal({
      grantee: programs,
      actions: ["s3:ListBucket"],
      resourceArns: [bucket.bucketArn],
      conditions: inFolder,
    }),
    writes && allow(driver, catalog, "glue:GetDatabase", "glue:CreateTable", "glue:UpdateTable"),
    writes && allow(programs, objects, "s3:PutObject", "s3:AbortMultipartUpload"),
    writes && allow(driver, objects, "s3:DeleteObject"),
    key,
  ]);
}

export function grantTableBucket({ driver, programs }: Grantees, name: string, props: TableAccessProps): Grant {
  const writes = isForWriting(props);
  const bucket = Stack.of(driver).formatArn({ service: "s3tables", resource: "bucket", resourceName: name });
  const tables = [`${bucket}/table/*`];
  return combined([
    allow(driver, tables, "s3tables:GetTableMetadataLocation"),
    allow(programs, tables, "s3tables:GetTableData"),
    writes && allow(driver, [bucket], "s3tables:CreateTable"),
    writes && allow(driver, tables, "s3tables:UpdateTableMetadataLocation"),
    writes && allow(programs, tables, "s3tables:PutTableData"),
  ]);
}

function isForWriting(props: TableAccessProps): boolean {
  if (props?.access !== "read" && props?.access !== "write")
    throw new Error('A grant of tables needs access: "read" or "write".');
  return props.access === "write";
}

function allow(grantee: IGrantable, resourceArns: string[], ...actions: string[]): Grant {
  return Grant.addToPrincipal({ grantee, actions, resourceArns });
}

function combined(grants: readonly (Grant | false | undefined)[]): Grant {
  return grants.filter((grant) => grant instanceof Object).reduce((all, grant) => all.combine(grant));
}
