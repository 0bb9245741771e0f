import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { freePort, LOOPBACK } from './ports.ts';

/** Serves on loopback for as long as this process lives, and returns the URL. */
export async function serveLocally(listener: RequestListener): Promise<string> {
  const port = await freePort();
  await once(createServer(listener).listen(port, LOOPBACK).unref(), 'listening');
  return `http://${LOOPBACK}:${port}`;
}
