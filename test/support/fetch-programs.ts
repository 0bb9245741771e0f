import { findProgram } from '../../src/dev/programs.ts';

/** Fetches before any test's clock runs. */
export async function setup() {
  await Promise.all([findProgram('envoy'), findProgram('redis'), findProgram('valkey')]);
}
