// Which policy file the replicas of `admitd dev` run, and whether the sample issuer can sign for it.
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readDocument } from '../policy/document.ts';
import { loadPolicy, readPolicyText } from '../policy/load.ts';
import type { Issuer, PolicySource } from '../policy/model.ts';
import { watchPolicy } from '../policy/watch.ts';
import type { Wiring } from '../protocol/request.ts';
import { startSampleIssuer } from './sample-issuer.ts';
import { createSigner } from './signer.ts';

export interface DevPolicy {
  /** The file to edit. */
  readonly source: string;
  /** The file that the replicas read. */
  readonly file: string;
  /** Where workload JWTs can be had. */
  readonly issuerUrl?: string;
}

/** The sample's slots and its route for keys. */
const NEEDS_EXT_PROC = /in_flight: \d+, |^.*idempotency:.*\n/gm;

const pointer = (path?: readonly string[]): string | undefined =>
  path?.map((step) => `/${step.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');

function standIn({ name, kind, issuer, taskClaim, tenantClaim }: Issuer, keys: string): object {
  return { name, kind, issuer, keys, task_claim: pointer(taskClaim), tenant_claim: pointer(tenantClaim) };
}

/** Keeps a copy of the policy in which every issuer has the given keys. The user's file is never written. */
function mirror(source: string, policy: PolicySource, keysFile: string): string {
  const copy = join(dirname(keysFile), 'policy.json');
  const write = (): void => {
    const issuers = [...policy.current.issuers.values()].map((issuer) => standIn(issuer, keysFile));
    writeFileSync(
      `${copy}.new`,
      JSON.stringify({ ...(readDocument(readPolicyText(source)).value as object), issuers }),
    );
    renameSync(`${copy}.new`, copy);
  };
  write();
  policy.onChange(write);
  return copy;
}

export async function samplePolicy(wiring: Wiring): Promise<DevPolicy> {
  const signer = await createSigner();
  const file = join(dirname(signer.keysFile), 'policy.yaml');
  const sample = readFileSync(new URL('./sample-policy.yaml', import.meta.url), 'utf8');
  writeFileSync(file, wiring === 'authz' ? sample.replace(NEEDS_EXT_PROC, '') : sample);
  return { source: file, file, issuerUrl: await startSampleIssuer(signer, watchPolicy(file, { wiring })) };
}

export async function policyWithSampleIssuer(
  source: string,
  wiring: Wiring,
  warn: (message: string) => void,
): Promise<DevPolicy> {
  const policy = watchPolicy(source, { wiring, onReload: (error) => error && warn(error.message) });
  const signer = await createSigner();
  return { source, file: mirror(source, policy, signer.keysFile), issuerUrl: await startSampleIssuer(signer, policy) };
}

export function policyAsGiven(file: string, wiring: Wiring): DevPolicy {
  for (const { name, keys } of loadPolicy(file, { wiring }).issuers.values()) {
    if (keys && 'file' in keys && !existsSync(keys.file)) {
      throw new Error(
        `the issuer ${name} has its keys in ${keys.file}, which is missing. To try the policy without them, add --sample-issuer.`,
      );
    }
  }
  return { source: file, file };
}
