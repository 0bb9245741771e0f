import { expect, onTestFinished, test } from 'vitest';
import { ask, POLICY, startCli, startWebhook } from '../operator/fixtures.ts';
import { open, startSite, until } from '../support/index.ts';

test('a replica that dies in mid-delivery leaves its notice to another, which waits until that delivery is over', async () => {
  const webhook = await startWebhook((_, attempt) => (attempt > 1 ? 200 : undefined));
  onTestFinished(() => webhook.stop());
  const site = await startSite({ policy: POLICY, serveFlags: webhook.flags });
  onTestFinished(() => site.stop());
  const [doomed, heir] = site.replicas;
  await heir.kill();
  await site.settle();

  const { id } = await ask(site);
  await until(() => webhook.about(id).length === 1);
  await doomed.kill();
  await heir.start();
  await until(async () => (await site.metric('admitd_webhook_deliveries_total', { outcome: 'delivered' })) === 1);

  const [first, second, third] = webhook.about(id);
  expect(second.at - first.at).toBeGreaterThan(5000);
  expect(third).toBeUndefined();
});

test('a follower does not hold up a drain, and carries on when its replica and Redis are back', async () => {
  const site = await startSite({ policy: POLICY, serveFlags: ['--drain-timeout', '10m'] });
  onTestFinished(() => site.stop());
  const { child, output } = startCli(site, ['events', '--follow']);
  onTestFinished(() => void child.kill());
  const feed = await open(site.replicas[0].operator, '/v1/events', { token: site.operatorToken });
  await until(() => output.stderr.includes('Following.'));

  site.replicas[0].signal('SIGTERM');
  await until(() => !site.replicas[0].running && !feed.isOpen);
  await site.replicas[0].start();
  await until(() => output.stderr.includes('Following again.'));

  await site.redis.kill();
  await until(async () => (await site.operator('/v1/contracts')).status === 503);
  await site.redis.start();
  await until(() => site.send('/after-the-outage').then(() => output.stdout.includes('GET /after-the-outage')));
  await until(async () => (await site.operator('/v1/contracts')).status === 200);
});
