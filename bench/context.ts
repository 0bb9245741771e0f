import type { Result } from './report.ts';
import type { Settings } from './settings.ts';

/** Paths to the peers' binaries. A row whose binaries are not given is left out. */
export interface PeerPaths {
  readonly opa?: string;
  readonly ratelimit?: string;
  readonly limitador?: string;
}

export interface Context {
  readonly settings: Settings;
  readonly peers: PeerPaths;
  /** Where CPU profiles of admitd go, if they are wanted. */
  readonly profileFolder?: string;
  /** Has the thing stopped when the scenario ends, before whatever was started earlier. */
  own<T extends { stop(): unknown }>(thing: T): T;
}

export interface Scenario {
  readonly name: string;
  readonly summary: string;
  run(context: Context): Promise<Result>;
}

/** Runs `work`, and then stops all that it came to own. The first failure of either is thrown. */
export async function scoped<T>(base: Omit<Context, 'own'>, work: (context: Context) => Promise<T>): Promise<T> {
  const owned: { stop(): unknown }[] = [];
  const own: Context['own'] = (thing) => {
    owned.unshift(thing);
    return thing;
  };
  const failures: unknown[] = [];
  const result = await work({ ...base, own }).catch((error) => void failures.push(error));
  for (const thing of owned) {
    try {
      await thing.stop();
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length > 0) throw failures[0];
  return result as T;
}
