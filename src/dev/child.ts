import { type ChildProcess, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { killAtExit } from './leftovers.ts';

const START_TIMEOUT_MS = 60_000;
const STOP_TIMEOUT_MS = 40_000;
const POLL_MS = 25;
const KEPT_LINES = 500;

export interface ChildOptions {
  readonly name: string;
  readonly command: string;
  readonly args: readonly string[];
  /** Added to this process's environment. An undefined value removes the variable. */
  readonly env?: NodeJS.ProcessEnv;
  /** Asked until it is true. A rejection counts as false. */
  isReady(child: Child): boolean | Promise<boolean>;
  /** If it returns a promise, that stream is read no further until the promise settles. */
  onLine?(line: string, stream: 'stdout' | 'stderr'): unknown;
  /** Called when the program ends unasked, once it has been ready. */
  onDeath?(how: string): void;
}

/** A server in a process of its own, which never outlives this one and can be started again as it was. */
export class Child {
  readonly #options: ChildOptions;
  readonly #lines: string[] = [];
  #process?: ChildProcess;
  #ended: Promise<string> = Promise.resolve('never started');
  #running = false;
  #shouldRun = false;

  constructor(options: ChildOptions) {
    this.#options = options;
  }

  get pid(): number {
    return this.#process?.pid ?? Number.NaN;
  }

  get running(): boolean {
    return this.#running;
  }

  /** The last lines that the latest run wrote. */
  get output(): string {
    return this.#lines.join('\n');
  }

  /** Resolves when the program is ready. Does nothing if it is running. */
  async start(): Promise<this> {
    if (this.#running) return this;
    const { name, isReady } = this.#options;
    this.#spawn();
    const deadline = Date.now() + START_TIMEOUT_MS;
    while (!(await Promise.resolve(isReady(this)).catch(() => false))) {
      if (!this.#running || Date.now() > deadline) {
        const how = this.#running ? `not ready in ${START_TIMEOUT_MS / 1000} s` : await this.#ended;
        await this.kill();
        throw new Error(`${name} did not start (${how})\n${this.#lines.slice(-20).join('\n')}`);
      }
      await sleep(POLL_MS);
    }
    this.#shouldRun = true;
    return this;
  }

  /** Asks the program to end, and resolves to how it did, such as `exit code 0`. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<string> {
    this.#shouldRun = false;
    this.signal(signal);
    // A frozen process would not see the first signal.
    this.signal('SIGCONT');
    const timer = setTimeout(() => this.signal('SIGKILL'), STOP_TIMEOUT_MS);
    return this.#ended.finally(() => clearTimeout(timer));
  }

  kill(): Promise<string> {
    return this.stop('SIGKILL');
  }

  async restart(): Promise<this> {
    await this.stop();
    return this.start();
  }

  /** SIGSTOP freezes the program and SIGCONT thaws it. */
  signal(signal: NodeJS.Signals): void {
    this.#process?.kill(signal);
  }

  #spawn(): void {
    const { command, args, env, onLine, onDeath } = this.#options;
    // In a group of its own, so that Ctrl-C reaches only this process, which then stops its children in order.
    const child = spawn(command, args, {
      env: { ...process.env, ...env },
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.#process = child;
    this.#running = true;
    this.#lines.length = 0;
    if (child.pid) child.once('exit', killAtExit(child.pid));
    child.on('error', (error) => this.#lines.push(error.message));
    for (const stream of ['stdout', 'stderr'] as const) {
      createInterface(child[stream]).on('line', (line) => {
        if (this.#lines.push(line) > 2 * KEPT_LINES) this.#lines.splice(0, KEPT_LINES);
        const wait = onLine?.(line, stream);
        if (!(wait instanceof Promise) || child.exitCode !== null || child.signalCode !== null) return;
        child[stream].pause();
        wait.finally(() => child[stream].resume());
      });
    }
    this.#ended = new Promise((resolve) => {
      child.once('close', (code, signal) => {
        const how = signal ?? `exit code ${code}`;
        this.#running = false;
        if (this.#shouldRun) onDeath?.(how);
        this.#shouldRun = false;
        resolve(how);
      });
    });
  }
}

/** A readiness check: whether a GET of the URL gives 200. */
export async function answersOk(url: string): Promise<boolean> {
  const response = await fetch(url, { signal: AbortSignal.timeout(2000) });
  await response.arrayBuffer();
  return response.status === 200;
}
