import { onTestFinished, test } from 'vitest';
import { expectExactlyOnceDespiteAborts } from '../idempotency/aborts.ts';
import { OFFER } from '../idempotency/writes.ts';
import { startSite } from '../support/index.ts';

test('10,000 keyed writes with random aborts each run exactly once', async ({ annotate }) => {
  const site = await startSite({ policy: { offers: { shop: OFFER } } });
  onTestFinished(() => site.stop());
  const { aborts, peak } = await expectExactlyOnceDespiteAborts(site, 10_000);
  await annotate(`${aborts} aborts; at most ${peak} open at the origin`);
}, 1_800_000);
