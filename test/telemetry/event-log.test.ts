import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';

const EVENTS = 5000;

/** A process that writes events to its standard output, stops as a replica does, and reports those that it lost. */
function writer(context) {
  const script = `
    import { Registry } from 'prom-client';
    import { EventLog } from './dist/telemetry/event-log.js';
    const [registry, logged] = [new Registry(), []];
    const events = await EventLog.open(undefined, { error: (members) => logged.push(members) }, registry);
    for (let count = 0; count < ${EVENTS}; count++) events.change({ event: 'test', reason: 'é'.repeat(200) });
    await events.close();
    const { values } = await registry.getSingleMetric('admitd_events_dropped_total').get();
    console.error(JSON.stringify({ dropped: values[0].value, logged }));
    process.exit(0);`;
  const child = spawn(process.execPath, ['--input-type=module', '--eval', script]);
  context.onTestFinished(() => void child.kill('SIGKILL'));
  const report = Promise.all([text(child.stderr), once(child, 'exit')]).then(([json]) => JSON.parse(json));
  return { stdout: child.stdout, report };
}

test.concurrent('events that are waiting at shutdown are all written', async (context) => {
  const { stdout, report } = writer(context);
  expect((await text(stdout)).trim().split('\n')).toHaveLength(EVENTS);
  expect(await report).toEqual({ dropped: 0, logged: [] });
});

test.concurrent('a blocked output does not keep the process from ending, and the log says what was lost', async (context) => {
  const { logged } = await writer(context).report;
  expect(logged[0].events).toBeGreaterThan(EVENTS / 2);
});

test.concurrent('events are counted as dropped once their reader has gone', async (context) => {
  const { stdout, report } = writer(context);
  stdout.destroy();
  expect(await report).toEqual({ dropped: EVENTS, logged: [{ cause: expect.stringContaining('EPIPE') }] });
});
