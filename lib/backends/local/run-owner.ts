import { linkSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { FORMAT_VERSION } from "../../core/protocol/messages.ts";
import { systemClock } from "../../core/system-clock.ts";

/*
 * A run's owner listens on a local socket, named in the folder's highest `owner-N` file. The system closes the socket
 * however the process dies, so unlike a process id it cannot outlive its owner. Other processes send messages to it.
 */

interface OwnerFile {
  readonly v: number;
  readonly pid: number;
  readonly socket: string;
}

export interface Ownership {
  release(): void;
}

/** Gives `undefined` if a living process owns the folder. */
export async function claim(folder: string, onMessage: (body: string) => void): Promise<Ownership | undefined> {
  const { number, owner } = latestOwner(folder);
  if (await reach(owner, "")) return undefined;

  const name = `flintwork-${systemClock.uniqueId()}`;
  const socket = join(process.platform === "win32" ? "\\\\.\\pipe" : tmpdir(), name);
  const server = createServer((connection) => receive(connection, onMessage));
  await new Promise<void>((resolve, reject) => server.on("error", reject).listen(socket, resolve));

  // A hard link is atomic, and fails if the name is taken. So if two processes see the same dead owner, only one wins.
  const draft = join(folder, name);
  try {
    writeFileSync(draft, JSON.stringify({ v: FORMAT_VERSION, pid: process.pid, socket } satisfies OwnerFile));
    linkSync(draft, join(folder, `owner-${number + 1}`));
  } catch (error) {
    server.close();
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return undefined;
    throw error;
  } finally {
    rmSync(draft, { force: true });
  }
  return { release: () => void server.close() };
}

/** Whether the folder has a living owner, which then has the message. */
export function sendToOwner(folder: string, body: string): Promise<boolean> {
  return reach(latestOwner(folder).owner, body);
}

export function isOwned(folder: string): Promise<boolean> {
  return sendToOwner(folder, "");
}

export function ownerPid(folder: string): number | undefined {
  return latestOwner(folder).owner?.pid;
}

function latestOwner(folder: string): { readonly number: number; readonly owner?: OwnerFile } {
  const number = Math.max(0, ...readdirSync(folder).map((name) => Number(/^owner-(\d+)$/.exec(name)?.[1] ?? 0)));
  const text = number > 0 && readFileSync(join(folder, `owner-${number}`), "utf8");
  return { number, owner: text ? JSON.parse(text) : undefined };
}

async function reach(owner: OwnerFile | undefined, body: string): Promise<boolean> {
  if (!owner) return false;
  return new Promise((resolve, reject) => {
    const connection = connect(owner.socket).on("error", (error: NodeJS.ErrnoException) => {
      if (["ENOENT", "ECONNREFUSED", "ECONNRESET", "EPIPE"].includes(error.code ?? "")) resolve(false);
      // The socket's backlog is full: the owner is alive, but suspended.
      else if (error.code === "EAGAIN" && body === "") resolve(true);
      else reject(error);
    });
    connection.on("finish", () => resolve(true)).on("finish", () => connection.destroy());
    connection.end(body);
  });
}

function receive(connection: Socket, onMessage: (body: string) => void): void {
  let body = "";
  connection.unref().setEncoding("utf8");
  connection.on("data", (text) => {
    body += text;
  });
  connection.on("end", () => body !== "" && onMessage(body));
  connection.on("error", () => connection.destroy());
}
