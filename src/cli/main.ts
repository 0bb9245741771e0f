#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { bansCommand } from './bans.ts';
import { contractsCommand } from './contracts.ts';
import { devCommand } from './dev.ts';
import { envoyConfigCommand } from './envoy-config.ts';
import { eventsCommand } from './events.ts';
import { idempotencyCommand } from './idempotency.ts';
import { keysCommand } from './keys.ts';
import { policyCommand } from './policy.ts';
import { serveCommand } from './serve.ts';
import { topCommand } from './top.ts';

const { version, description } = createRequire(import.meta.url)('../../package.json') as Record<string, string>;

const program = new Command('admitd').description(String(description)).version(String(version));
program.addCommand(serveCommand);
program.addCommand(devCommand);
program.addCommand(envoyConfigCommand);
program.addCommand(keysCommand);
program.addCommand(policyCommand);
program.addCommand(contractsCommand);
program.addCommand(bansCommand);
program.addCommand(idempotencyCommand);
program.addCommand(topCommand);
program.addCommand(eventsCommand);

// An unset shell variable must not pass for a flag left out: that would drop a filter, a policy or TLS without a word.
program.hook('preAction', (_, command) => {
  for (const option of command.options) {
    const name = option.attributeName();
    if (command.getOptionValueSource(name) === 'cli' && command.getOptionValue(name) === '') {
      throw new Error(`${option.long} is empty`);
    }
  }
});

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(`admitd: ${error instanceof Error ? error.message : String(error)}\n`);
  process.exit(1);
}
