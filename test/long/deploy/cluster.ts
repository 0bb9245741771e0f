// What the tests of the manifests share: an API server to which the base is applied, as the guide says to.
import { readFileSync } from 'node:fs';
import { findProgram } from '../../../src/dev/programs.ts';
import { MAIN, runProgram } from '../../support/command.ts';
import { startKubernetes } from '../../support/kubernetes.ts';

/** The block of shell in a page of docs/ that holds the words. */
export function documented(page: string, words: string): string {
  const blocks = [...readFileSync(`docs/${page}`, 'utf8').matchAll(/```sh\n(.*?)```/gs)].map((match) => match[1]);
  const block = blocks.find((text) => text.includes(words));
  if (!block) throw new Error(`docs/${page} has no command with "${words}"`);
  return block;
}

export async function startCluster() {
  const cluster = await startKubernetes();
  const env = { ...process.env, KUBECTL: await findProgram('kubectl'), KUBECONFIG: cluster.kubeconfig, MAIN };
  const prelude = `set -e -o pipefail
    kubectl() { "$KUBECTL" --cache-dir "$KUBECONFIG.cache" "$@"; }
    admitd() { node "$MAIN" "$@"; }
    docker() { shift 3; admitd "$@"; }\n`;
  /** Runs a block from the docs against this cluster. `docker run --rm IMAGE` runs the built command. */
  const shell = (script: string, cwd?: string) => runProgram('bash', ['-c', prelude + script], { env, cwd });

  const applied = await shell(documented('deployment.md', 'create secret'));
  if (applied.code !== 0) throw new Error(applied.stderr);
  // A controller would make this one, and none runs.
  await cluster.api('/api/v1/namespaces/admitd/serviceaccounts', { metadata: { name: 'default' } });
  return { ...cluster, shell, applied };
}
