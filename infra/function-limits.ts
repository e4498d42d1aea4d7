import { existsSync, readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { Stack, Stage } from "aws-cdk-lib";
import { AssetCode, type CfnFunction, type Code, type Function as Lambda, LayerVersion } from "aws-cdk-lib/aws-lambda";
import { Asset } from "aws-cdk-lib/aws-s3-assets";
import type { IConstruct } from "constructs";
import { ENVIRONMENT } from "../lib/backends/aws/environment.ts";
import { MIB } from "../lib/core/machine.ts";
import { filesUnder } from "../lib/tools/shipping/installed-package.ts";

/** Lambda measures the variables as one JSON object. */
const MAX_ENVIRONMENT_BYTES = 4096;
/** A function and its layers, unzipped. */
const MAX_CODE_MIB = 250;

/** Room for the names that CloudFormation will choose. A queue's takes up to 80 characters, and a bucket's 63. */
const RESERVED: Readonly<Record<string, number>> = {
  [ENVIRONMENT.bucket]: 63,
  [ENVIRONMENT.table]: 80,
  [ENVIRONMENT.eventBus]: 80,
  [ENVIRONMENT.driverQueueUrl]: 135,
  [ENVIRONMENT.offersQueueUrl]: 135,
  [ENVIRONMENT.submitQueueUrl]: 135,
  [ENVIRONMENT.rejectedQueueUrl]: 135,
};

/**
 * Finds what Lambda would refuse only at deployment. It runs at synthesis, since variables and layers can be added
 * after construction.
 */
export function checkLimits(lambda: Lambda, code: Code): string[] {
  const problems: string[] = [];
  const bytes = environmentBytes(lambda);
  if (bytes > MAX_ENVIRONMENT_BYTES) {
    problems.push(
      `Lambda allows a function's environment ${MAX_ENVIRONMENT_BYTES} bytes, and with Flintwork's own variables this ` +
        `one takes ${bytes}. Keep long values in an asset, a bucket or a secret.`,
    );
  }
  const own = code instanceof AssetCode ? sizeOf(code.path) : assetBytes(lambda);
  const layers = layersOf(lambda).reduce((sum, layer) => sum + assetBytes(layer), 0);
  if (own + layers > MAX_CODE_MIB * MIB) {
    problems.push(
      `Lambda allows a function and its layers ${MAX_CODE_MIB} MiB unzipped. ` +
        `This one takes ${Math.ceil(own / MIB)} MiB with its packages and assets, and its layers take ` +
        `${Math.ceil(layers / MIB)} MiB. Keep large files in a bucket.`,
    );
  }
  return problems;
}

/** Leaves out CDK tokens. Their values are unknown until deployment, and may be empty. */
export function withoutTokens(text: string): string {
  return text.replace(/\$\{Token\[[^\]]*\]\}/g, "");
}

function environmentBytes(lambda: Lambda): number {
  const { variables = {} } = Stack.of(lambda).resolve((lambda.node.defaultChild as CfnFunction).environment) ?? {};
  const known = Object.entries(variables).map(([name, value]) => [
    name,
    typeof value === "string" ? value : knownPartOf(value).padEnd(RESERVED[name] ?? 0),
  ]);
  return Buffer.byteLength(JSON.stringify(Object.fromEntries(known)));
}

function knownPartOf(intrinsic: unknown): string {
  const [, parts = []] = (intrinsic as { "Fn::Join"?: [string, unknown[]] })["Fn::Join"] ?? [];
  return parts.filter((part) => typeof part === "string").join("");
}

/** The layers that the app defines. Only AWS knows the size of a layer that is imported by its ARN. */
function layersOf(lambda: Lambda): LayerVersion[] {
  const resolved = (value: unknown): string => JSON.stringify(Stack.of(lambda).resolve(value) ?? []);
  const used = resolved((lambda.node.defaultChild as CfnFunction).layers);
  return lambda.node.root.node
    .findAll()
    .filter((each) => each instanceof LayerVersion)
    .filter(({ layerVersionArn }) => used.includes(resolved(layerVersionArn)));
}

function assetBytes(owner: IConstruct): number {
  const asset = owner.node.children.find((child) => child instanceof Asset);
  const path = asset && resolve(Stage.of(asset)?.outdir ?? "", asset.assetPath);
  return path && existsSync(path) ? sizeOf(path) : 0;
}

function sizeOf(path: string): number {
  if (statSync(path).isFile()) return unzippedSize(readFileSync(path));
  return filesUnder(path).reduce((sum, file) => sum + statSync(file).size, 0);
}

/** Adds up the sizes in the directory at the end of a zip file. */
function unzippedSize(zip: Buffer): number {
  const end = zip.lastIndexOf("PK\x05\x06");
  let size = 0;
  let at = end < 0 ? zip.length : zip.readUInt32LE(end + 16);
  while (zip.toString("latin1", at, at + 4) === "PK\x01\x02") {
    size += zip.readUInt32LE(at + 24);
    at += 46 + zip.readUInt16LE(at + 28) + zip.readUInt16LE(at + 30) + zip.readUInt16LE(at + 32);
  }
  return size;
}
