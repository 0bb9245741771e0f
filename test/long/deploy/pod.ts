// Does a kubelet's part for a pod of one container, as a plain process. A loopback address of the pod's own stands for
// its network, and a folder for its mounts: the addresses and paths in its command, environment and files are rewritten
// to match, and all else is as the API server has it.
import { once } from 'node:events';
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { answersOk, Child } from '../../../src/dev/child.ts';
import { scratchFolder } from '../../../src/dev/leftovers.ts';
import { runProgram } from '../../support/command.ts';
import type { Image } from './image.ts';

let lastHost = 0;
export const podAddress = () => `127.77.${process.pid % 256}.${++lastHost}`;

export interface PodOptions {
  api(path: string): Promise<any>;
  image: Pick<Image, 'env' | 'entrypoint'>;
  address?: string;
  /** What else must differ outside a cluster, in the file or variable of that name. */
  edits?: Record<string, (text: string) => string>;
}

export async function startPod(spec, { api, image, address = podAddress(), edits = {} }: PodOptions) {
  const [container] = spec.containers;
  const root = scratchFolder();
  const mounts = new RegExp(
    `(?<![\\w/])(?:${container.volumeMounts.map(({ mountPath }) => mountPath).join('|')})\\b`,
    'g',
  );
  const local = (text: string, name = '') => {
    const moved = text.replace(/\b(0\.0\.0\.0|127\.0\.0\.1)\b/g, address).replace(mounts, (path) => root + path);
    return edits[name]?.(moved) ?? moved;
  };
  const dataOf = async (kind: string, name: string): Promise<Record<string, string>> => {
    const entries = Object.entries<string>((await api(`/api/v1/namespaces/admitd/${kind}/${name}`)).data);
    const decode = (value) => (kind === 'secrets' ? String(Buffer.from(value, 'base64')) : local(value));
    return Object.fromEntries(entries.map(([key, value]) => [key, edits[key]?.(decode(value)) ?? decode(value)]));
  };

  /** As a kubelet does it: each file is a link through `..data`, and an update swaps that one link. */
  async function mount(isFirst = false) {
    for (const { name, mountPath } of container.volumeMounts) {
      const { configMap, secret } = spec.volumes.find((volume) => volume.name === name) ?? {};
      const folder = root + mountPath;
      mkdirSync(folder, { recursive: true });
      if (!configMap && !secret) continue;
      const data = await (secret ? dataOf('secrets', secret.secretName) : dataOf('configmaps', configMap.name));
      const { items = Object.keys(data).map((key) => ({ key, path: key })), defaultMode: mode } = secret ?? configMap;
      const version = scratchFolder();
      for (const { key, path } of items) {
        writeFileSync(join(version, path), data[key], { mode });
        if (isFirst) symlinkSync(join('..data', path), join(folder, path));
      }
      symlinkSync(version, join(folder, '..next'));
      renameSync(join(folder, '..next'), join(folder, '..data'));
    }
  }
  await mount(true);

  // A program that tried to write to its home or to a temporary folder would fail, as on a read-only root.
  const env: Record<string, string> = { HOME: '/dev/null', TMPDIR: '/dev/null', ...image.env };
  for (const { configMapRef } of container.envFrom ?? [])
    Object.assign(env, await dataOf('configmaps', configMapRef.name));
  for (const { name, valueFrom } of container.env ?? []) {
    env[name] = (await dataOf('secrets', valueFrom.secretKeyRef.name))[valueFrom.secretKeyRef.key];
  }
  const expand = (words: string[]) => words.map((word) => local(word).replace(/\$\((\w+)\)/g, (_, name) => env[name]));
  const exec = (words: string[]) => runProgram(words[0], expand(words.slice(1)), { env });
  const portOf = (name: string): number => container.ports.find((port) => port.name === name).containerPort;
  const url = (port: string) => `http://${address}:${portOf(port)}`;

  // The ports are the real ones, so make sure that no other program of this machine would answer on them.
  for (const { containerPort } of container.ports) {
    const server = createServer().listen(containerPort, address);
    await once(server, 'listening');
    await once(server.close(), 'close');
  }

  async function probe(kind: 'startup' | 'readiness' | 'liveness'): Promise<boolean> {
    const { httpGet, tcpSocket, exec: run } = container[`${kind}Probe`];
    if (httpGet) return answersOk(url(httpGet.port) + httpGet.path).catch(() => false);
    if (run) return (await exec(run.command)).code === 0;
    const socket = connect(portOf(tcpSocket.port), address);
    const connected = await once(socket, 'connect').then(
      () => true,
      () => false,
    );
    socket.destroy();
    return connected;
  }

  const [command, ...args] = expand([...(container.command ?? image.entrypoint), ...container.args]);
  const inherited = Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined]));
  const child = await new Child({
    name: container.name,
    command,
    args,
    env: { ...inherited, ...env },
    isReady: () => probe(container.startupProbe ? 'startup' : 'readiness'),
  }).start();

  /** Resolves to how the process ended. */
  async function terminate() {
    const { sleep: pause, exec: hook } = container.lifecycle?.preStop ?? {};
    if (pause) await sleep(pause.seconds * 1000);
    const { code = 0, stderr = '' } = hook ? await exec(hook.command) : {};
    if (code !== 0) throw new Error(`preStop failed: ${stderr}`);
    return child.stop();
  }
  return Object.assign(child, { address, url, probe, exec, terminate, remount: () => mount() });
}
