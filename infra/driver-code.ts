import { cpSync, rmSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Aspects, FileSystem, Lazy } from "aws-cdk-lib";
import { type CfnFunction, Code, type CodeConfig } from "aws-cdk-lib/aws-lambda";
import { Asset } from "aws-cdk-lib/aws-s3-assets";
import type { Construct } from "constructs";
import { UsageError } from "../lib/core/errors.ts";
import { MIB } from "../lib/core/machine.ts";
import { type DeployedProgram, DeployedPrograms } from "../lib/engine/triggers/deployed-programs.ts";

export type FunctionName = "driver" | "scheduler" | "executor";

/** The relative path works both from `infra/` and from `dist/`, where this file is bundled. */
export function functionFolder(name: FunctionName | "workflow"): string {
  return fileURLToPath(new URL(`../dist/functions/${name}`, import.meta.url));
}

/** Lambda allows a function 250 MiB. The rest is left for the driver's own code and the programs' bundles. */
const MAX_ARCHIVES_MIB = 200;
/** A driver may have the packages of several runs unpacked at once. */
const DISK_WITH_ARCHIVES_MIB = 4096;

export function checkRoomFor(programs: readonly Pick<DeployedProgram, "archives">[]): void {
  const files = new Map(programs.flatMap(({ archives = [] }) => archives.map(({ hash, file }) => [hash, file])));
  const total = Math.ceil([...files.values()].reduce((sum, file) => sum + statSync(file).size, 0) / MIB);
  if (total <= MAX_ARCHIVES_MIB) return;
  throw new UsageError(
    `The packages and assets of a stack's programs are limited to ${MAX_ARCHIVES_MIB} MiB compressed. With this ` +
      `program they take ${total} MiB. Keep large files in a bucket, or deploy the program in another stack.`,
  );
}

/** The driver's bundle and the programs. It is packed at synthesis, because programs are added after construction. */
export class DriverCode extends Code {
  private asset?: Asset;

  constructor(private readonly programs: () => readonly DeployedProgram[]) {
    super();
  }

  bind(scope: Construct): CodeConfig {
    Aspects.of(scope).add({
      visit: () => {
        this.asset ??= this.pack(scope);
      },
    });
    return {
      s3Location: {
        bucketName: Lazy.uncachedString({ produce: () => this.asset?.s3BucketName }),
        objectKey: Lazy.uncachedString({ produce: () => this.asset?.s3ObjectKey }),
      },
    };
  }

  private pack(scope: Construct): Asset {
    const folder = FileSystem.mkdtemp("flintwork-driver-");
    try {
      cpSync(functionFolder("driver"), folder, { recursive: true });
      new DeployedPrograms(folder).write(this.programs());
      const asset = new Asset(scope, "Code", { path: folder });
      const lambda = scope.node.defaultChild as CfnFunction;
      asset.addResourceMetadata(lambda, "Code");
      if (this.programs().some(({ archives }) => archives?.length)) {
        lambda.ephemeralStorage ??= { size: DISK_WITH_ARCHIVES_MIB };
      }
      return asset;
    } finally {
      rmSync(folder, { recursive: true });
    }
  }
}
