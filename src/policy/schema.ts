// The policy file as a whole.
import { z } from 'zod';
import { anonymousSchema } from './anonymous.ts';
import { readHost } from './host.ts';
import { issuerSchema } from './issuers.ts';
import { limitsSchema } from './limits.ts';
import { offerSchema } from './offers.ts';
import { idempotencySchema, modeSchema, routeSchema } from './routes.ts';
import { isMapping, keyed, list, Mistake, mapping, nameSchema, scalar, section } from './shapes.ts';
import { hostSchema } from './terms.ts';

const MAX_ROUTES = 20_000;
const MAX_ISSUERS = 1000;
const MAX_OFFERS = 1000;

function readOrigin(typed: string): string | Mistake {
  const url = /^https?:\/\/[^*\s]+$/i.test(typed) ? URL.parse(typed) : null;
  if (!url || readHost(url.host) === undefined) return new Mistake('is not an origin such as https://api.example.com');
  return url.href === `${url.origin}/` ? url.origin : new Mistake(`must be an origin alone: write ${url.origin}`);
}

const corsOrigin = scalar('an origin such as https://app.example.com', (typed) =>
  typed === '*' ? typed : readOrigin(typed),
);

const fileMapping = mapping({
  site: scalar('an origin such as https://api.example.com', readOrigin).describe(
    'The audience that workload JWTs must name.',
  ),
  hosts: section(list(hostSchema, 10_000, 0), []).describe('The hosts that are served. Left out: any.'),
  mode: modeSchema.optional(),
  cors: section(list(corsOrigin, 1000, 0), []).describe('The origins whose scripts may call the site.'),
  issuers: section(list(issuerSchema, MAX_ISSUERS, 0), []).describe('Who vouches for workloads.'),
  routes: section(list(routeSchema, MAX_ROUTES, 0), []).describe(
    'Each setting comes from the most specific that has it.',
  ),
  offers: section(keyed(nameSchema, offerSchema, MAX_OFFERS), {}).describe('The most that the site will grant.'),
  idempotency: idempotencySchema.optional().describe('What routes start from.'),
  anonymous: section(anonymousSchema, {}).describe('What requests without a contract get on shared routes.'),
  limits: section(limitsSchema, {}).describe('Ceilings over all contracts.'),
});

/** Keys that admitd passes over: an editor's, and places to keep anchors. */
export const FOREIGN_KEY = /^(x-|\$schema$)/;

export const fileSchema = z.preprocess(
  (value) =>
    isMapping(value) ? Object.fromEntries(Object.entries(value).filter(([key]) => !FOREIGN_KEY.test(key))) : value,
  fileMapping,
);

type Whole = z.output<typeof fileSchema>;

/** An issuer or a route that has a mistake leaves a hole, so that the others keep their index. */
export interface PolicyFile extends Omit<Whole, 'issuers' | 'routes'> {
  readonly issuers: readonly (Whole['issuers'][number] | undefined)[];
  readonly routes: readonly (Whole['routes'][number] | undefined)[];
}

/** The sound parts of a file that has mistakes, so that they too are checked against each other in the same run. */
export function salvage(value: unknown): PolicyFile {
  const raw = isMapping(value) ? value : {};
  const each = <Schema extends z.ZodType>(schema: Schema, items: unknown, most: number) =>
    [items ?? []]
      .flat()
      .slice(0, most)
      .map((item) => schema.safeParse(item).data);
  const offers = Object.entries(isMapping(raw.offers) ? raw.offers : {})
    .slice(0, MAX_OFFERS)
    .flatMap(([name, offer]) => {
      const { data } = offerSchema.safeParse(offer);
      return data ? [[name, data] as const] : [];
    });
  const blank = fileSchema.parse({ site: 'https://invalid' });
  return {
    ...blank,
    hosts: fileMapping.shape.hosts.safeParse(raw.hosts).data ?? [],
    limits: fileMapping.shape.limits.safeParse(raw.limits).data ?? blank.limits,
    issuers: each(issuerSchema, raw.issuers, MAX_ISSUERS),
    routes:
      Array.isArray(raw.routes) && raw.routes.length > MAX_ROUTES ? [] : each(routeSchema, raw.routes, MAX_ROUTES),
    offers: Object.fromEntries(offers),
  };
}
