import { once } from 'node:events';
import { connect } from 'node:net';
import { fileURLToPath } from 'node:url';
import { Child, type ChildOptions } from '../../src/dev/child.ts';
import { freePort, LOOPBACK } from '../../src/dev/ports.ts';
import { GrpcClient } from '../clients/grpc.ts';
import type { Context } from '../context.ts';

export interface GrpcServer {
  readonly pid: number;
  readonly port: number;
  readonly grpc: GrpcClient;
}

async function accepts(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK);
  await once(socket, 'connect');
  socket.destroy();
  return true;
}

/** Starts a program that serves gRPC on the port that `describe` is given. */
export async function startGrpcServer(
  { own }: Context,
  describe: (port: number) => Omit<ChildOptions, 'isReady'>,
): Promise<GrpcServer> {
  const port = await freePort();
  const child = await new Child({ ...describe(port), isReady: () => accepts(port) }).start();
  own({ stop: () => child.kill() });
  return { pid: child.pid, port, grpc: own(new GrpcClient(`http://${LOOPBACK}:${port}`)) };
}

export function startEmptyServer(context: Context): Promise<GrpcServer> {
  const script = fileURLToPath(new URL('./empty-server.js', import.meta.url));
  return startGrpcServer(context, (port) => ({
    name: 'The empty handler',
    command: process.execPath,
    args: [script, String(port)],
  }));
}
