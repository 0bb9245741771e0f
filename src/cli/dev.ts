import { Command, Option } from 'commander';
import type { DevFlags } from '../dev/run.ts';
import { parseOrigin, wholeNumber, wiringOption } from './flags.ts';

const MAX_REPLICAS = 32;

export const devCommand = new Command('dev')
  .description('run Redis, admitd and Envoy on loopback, with a sample for whatever is not given')
  .option('--policy <file>', 'the policy (default: a sample, with a sample issuer)')
  .option('--sample-issuer', "sign workload JWTs here, in place of the policy's own issuers")
  .option('--origin <url>', 'the server to put behind Envoy (default: a sample)', parseOrigin)
  .option('--port <number>', "Envoy's port (default: a free one)", wholeNumber(0, 65_535))
  .option('--replicas <number>', 'how many admitd processes to run', wholeNumber(1, MAX_REPLICAS), 1)
  .option('--redis <url>', 'a Redis to use (default: a new, empty one)')
  .option('--events <file>', 'where events are appended (default: stdout)')
  .addOption(wiringOption())
  .addOption(
    new Option('--demo', 'first walk a sample agent through a contract').conflicts(['policy', 'origin', 'json']),
  )
  .option('--json', 'when all is ready, print the addresses as one line of JSON')
  .action(async (flags: DevFlags) => {
    const { runDev } = await import('../dev/run.ts');
    await runDev(flags);
    // Output that nobody reads would keep the process alive.
    process.exit(0);
  });
