// A worker thread that reads and checks one policy. A large file takes a second, which requests must not wait for.
import { parentPort, workerData } from 'node:worker_threads';
import { compilePolicy, type LoadOptions } from './load.ts';

const { text, name, options } = workerData as { text: string; name: string; options: LoadOptions };
parentPort?.postMessage(compilePolicy(text, name, options).file);
