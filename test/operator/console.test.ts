import type { Browser, Page } from 'playwright-core';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { launchBrowser } from '../support/browser.ts';
import { inParallel, type Site, startSite, until } from '../support/index.ts';
import { ask, delegate, HOSTILE, HOSTILE_SHOWN, POLICY, TOKEN_FLAGS, TOKENS } from './fixtures.ts';

const FETCH_BROWSER_MS = 600_000;
let site: Site;
let browser: Browser;
let page: Page;
let home: string;
let faults: string[];

beforeAll(async () => {
  browser = await launchBrowser();
  site = await startSite({ policy: POLICY, serveFlags: TOKEN_FLAGS });
  home = `${site.replicas[0].operator}/`;
}, FETCH_BROWSER_MS);
afterAll(() => Promise.all([browser?.close(), site?.stop()]));

// In every test: no script error, no breach of the content security policy, no alert, no request to another origin.
beforeEach(async () => {
  page = await browser.newPage();
  faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on(
    'console',
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on('dialog', (dialog) => faults.push(dialog.message()));
  page.on('request', (request) => request.url().startsWith(home) || faults.push(request.url()));
});
afterEach(async () => {
  await page.close();
  expect(faults).toEqual([]);
});

async function signIn(route = '', token = site.operatorToken) {
  await page.goto(`${home}#token=${token}`);
  await button('Sign out').waitFor();
  if (route) await page.goto(`${home}#/${route}`);
}
const button = (name: string, within: Pick<Page, 'getByRole'> = page) =>
  within.getByRole('button', { name, exact: true });
const panel = (name: string) => page.getByRole('region', { name });
const read = async (id: string, part = '') => (await site.operator(`/v1/contracts/${id}${part}`)).json;

/** Fills in the open dialog, and waits until its change is made. */
async function confirm(fields: Record<string, string>) {
  const dialog = page.getByRole('dialog');
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label).fill(value);
  await dialog.getByLabel('Reason').press('Enter');
  await dialog.waitFor({ state: 'detached' });
}

test('a storming agent becomes the first row, and one click and a reason stop it', async () => {
  const [polite, stormer] = [
    await site.admit('docs'),
    await site.admit('docs', { terms: { budget: { rate: '5/s' } } }),
  ];
  await inParallel(40, 4, () => site.send('/docs', { token: polite.token }));
  await signIn();
  const firstRow = panel('Who is behind it').locator('tbody tr').first();
  await firstRow.getByText(polite.contract.workload).waitFor();

  const storm = until(
    async () => (await site.send('/docs/storm', { token: stormer.token })).json?.reason === 'contract_revoked',
  );
  await firstRow.getByText(stormer.contract.workload).waitFor();
  await button('Revoke', firstRow).click();
  await page.locator('dialog input:focus').waitFor();
  await page.keyboard.type('ignores Retry-After\n');
  await storm;

  const seen = site.origin.seen('/docs/storm').length;
  expect((await site.send('/docs/storm', { token: stormer.token })).status).toBe(403);
  expect(site.origin.seen('/docs/storm')).toHaveLength(seen);
  expect((await read(stormer.id, '/history')).changes).toMatchObject([
    { actor: 'admin', reason: 'ignores Retry-After' },
  ]);
  expect((await site.send('/docs', { token: polite.token })).status).toBe(200);
  expect(page.url()).not.toContain(site.operatorToken);
});

test("a contract's page shows children, refusals and live events, and what the agent wrote stays text", async () => {
  const { id, jwt, token } = await site.admit('docs', { claims: { sub: '<b>bold</b>' }, terms: { purpose: HOSTILE } });
  await delegate(site, jwt, id, { name: '<script>alert(2)</script>' });
  await signIn(`contracts/${id}`);
  await page.getByText(HOSTILE_SHOWN).waitFor();
  await panel('Children').getByText('<script>alert(2)</script>').waitFor();

  await Promise.all([page.waitForResponse(/v1\/events/), button('Follow').click()]);
  await site.send('/admin/%3Ci%3E', { token });
  await panel('Live events').getByText('GET /admin/%3Ci%3E').waitFor();
  await button('Amend').click();
  await confirm({ Reason: '<u>more</u>', Requests: '2000' });
  await panel('Terms').getByText('left of 2,000').waitFor();
  await panel('History').getByText('<u>more</u>').waitFor();
  await panel('Refusals by reason').getByText('out_of_scope').waitFor();

  expect(await page.getByRole('heading', { level: 1 }).textContent()).toContain('<b>bold</b>');
  expect(await page.locator('main :is(img, script, b, u)').count()).toBe(0);
  expect((await site.operator('/')).headers['content-security-policy']).toMatch(
    /^default-src 'none';script-src 'self';/,
  );
});

test('by keyboard alone, an approver signs in, corrects a mistake and approves on narrower terms', async () => {
  const { id } = await ask(site);
  const { keyboard } = page;
  const focused = () => page.evaluate('document.activeElement.textContent.trim()') as Promise<string>;
  const tabTo = async (text: RegExp, key = 'Tab') => {
    await until(() => keyboard.press(key).then(async () => text.test(await focused())));
    await keyboard.press('Enter');
  };
  await page.goto(home);
  await page.locator('input:focus').waitFor();
  await keyboard.type(`${TOKENS.approver}\n`);
  await page.locator('main:focus').waitFor();
  await tabTo(/^Approvals/, 'Shift+Tab');
  await button('Approve').waitFor();
  await page.locator('main:focus').waitFor();
  await tabTo(/^Approve$/);

  await page.locator('dialog input:focus').waitFor();
  await keyboard.type('two will do');
  for (const _ of [1, 2]) await keyboard.press('Tab');
  await keyboard.type('2x\n');
  await page.getByRole('alert').getByText('is not a whole number').waitFor();
  await keyboard.press('Backspace');
  await keyboard.press('Enter');
  await page.getByText('Nobody is waiting.').waitFor();
  expect(await read(id)).toMatchObject({ state: 'active', budget: { requests: 100, mutations: 2 } });

  await keyboard.type(`/${id}\n`);
  await page.getByRole('cell', { name: 'active' }).waitFor();
  expect(await page.locator('tbody tr').count()).toBe(1);
  expect(await button('Revoke').count()).toBe(0);
});

test('an admin bans a tenant from a contract, and lifts the ban', async () => {
  const claims = { org: 'rogue' };
  const { id } = await site.admit('docs', { claims });
  const negotiate = async () => (await site.negotiate(await site.jwt(claims), { offer: 'docs' })).status;
  await signIn(`contracts/${id}`);
  await button('Ban').click();
  await page.getByLabel('Whom').selectOption('tenant');
  await confirm({ Reason: 'unpaid' });
  expect(await negotiate()).toBe(403);

  await page.getByRole('link', { name: 'Bans' }).click();
  await button('Lift', page.getByRole('row', { name: 'unpaid' })).click();
  await confirm({ Reason: 'paid' });
  expect(await negotiate()).toBe(201);
});

test('a write whose answer never came is listed, and runs again only once an admin releases its key', async () => {
  const { id, jwt } = await ask(site);
  await site.operator(`/v1/contracts/${id}/approve`, { json: { reason: 'a test' } });
  const token = await site.token(jwt, id, 'mutate');
  site.origin.handle('/orders/lost', (_, response) => void response.destroy());
  const write = () => site.send('/orders/lost', { token, json: {}, headers: { 'idempotency-key': '<i>order-7</i>' } });
  await write();
  await until(async () => (await write()).status === 424);
  expect(site.origin.seen('/orders/lost')).toHaveLength(1);

  await signIn('keys');
  await button('Release', page.getByRole('row', { name: '<i>order-7</i>' })).click();
  await confirm({ Reason: 'not in the order book' });
  await page.getByText('Every keyed write has a known outcome.').waitFor();
  await write();
  expect(site.origin.seen('/orders/lost')).toHaveLength(2);
});

test("the page follows the system's theme, a wrong token is told so, and signing out forgets the right one", async () => {
  await page.goto(`${home}#token=wrong`);
  await page.getByRole('alert').getByText('not an operator token').waitFor();
  await signIn();
  const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
  const light = await background();
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await background()).not.toBe(light);
  await button('Switch between light and dark').click();
  await until(async () => (await background()) === light);

  await button('Sign out').click();
  await page.reload();
  await button('Sign in').waitFor();
});

test('a ttl with no unit is not sent, and an error is in view with nothing said to be loading', async () => {
  const { id } = await ask(site);
  await page.setViewportSize({ width: 900, height: 400 });
  await signIn(`contracts/${id}`);
  await button('Approve').click();
  const ttl = page.getByLabel('Ends in');
  await page.getByLabel('Reason', { exact: true }).fill('fine');
  await ttl.fill('30');
  expect(await ttl.evaluate((input: any) => input.validity.valid)).toBe(false);
  await ttl.fill('soon');
  await page.getByLabel('Reason', { exact: true }).press('Enter');
  const box = (await page.getByRole('alert').boundingBox())!;
  expect(box.y + box.height).toBeLessThan(400);

  await page.keyboard.press('Escape');
  await page.goto(`${home}#/contracts?state=none`);
  await page.getByText('unknown value "none"').waitFor();
  expect(await page.getByText('Loading…').isVisible()).toBe(false);
});
