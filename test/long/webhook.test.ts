import { expect, onTestFinished, test } from 'vitest';
import { ask, POLICY, startWebhook } from '../operator/fixtures.ts';
import { startSite, until } from '../support/index.ts';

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
