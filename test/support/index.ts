export { freePort } from '../../src/dev/ports.ts';
export { startRedis } from '../../src/dev/redis.ts';
export * from './http.ts';
export * from './origin.ts';
export * from './site.ts';
export * from './tally.ts';
export * from './until.ts';
