#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { devCommand } from './dev.ts';
import { envoyConfigCommand } from './envoy-config.ts';
import { keysCommand } from './keys.ts';
import { policyCommand } from './policy.ts';
import { serveCommand } from './serve.ts';

const { version, description } = createRequire(import.meta.url)('../../package.json') as Record<string, string>;

const program = new Command('admitd').description(String(description)).version(String(version));
program.addCommand(serveCommand);
program.addCommand(devCommand);
program.addCommand(envoyConfigCommand);
program.addCommand(keysCommand);
program.addCommand(policyCommand);

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(`admitd: ${error instanceof Error ? error.message : String(error)}\n`);
  process.exit(1);
}
