import { readFileSync } from 'node:fs';
import { basename } from 'node:path';

/**
 * One atomic step. Its file is the body of a function that sees `now` (Redis's clock, in milliseconds), KEYS and ARGV,
 * and returns a string. Comment lines at the start of a line direct the loader:
 *
 * - `-- @include FILE` puts shared Lua in front of it.
 * - `-- @once` is for a script that would do harm if it ran twice or late. See once.lua.
 * - `-- @when-full` lets it run when Redis is at `maxmemory`.
 */
export interface Script {
  readonly name: string;
  readonly lua: string;
  readonly once: boolean;
}

const CLOCK = `local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

// While a cluster moves a slot, it lets a script start if all its keys exist, and then stops it half way at the first key
// that it has emptied. Naming a key that does not exist, as a receipt also does, makes the script wait for the move.
const REPEATABLE = `if #KEYS > 1 and string.sub(KEYS[#KEYS], -8) == '}:absent' then
  table.remove(KEYS)
end
return { now, main() or '' }`;

const ONCE = readFileSync(new URL('./once.lua', import.meta.url), 'utf8');

function gather(file: URL, included: Map<string, string>): string {
  const text = readFileSync(file, 'utf8');
  for (const [, path = ''] of text.matchAll(/^-- @include (\S+)/gm)) {
    const url = new URL(path, file);
    if (!included.has(url.href)) included.set(url.href, gather(url, included));
  }
  return text;
}

export function loadScript(path: string, base: string): Script {
  const included = new Map<string, string>();
  const body = gather(new URL(path, base), included);
  const once = /^-- @once/m.test(body);
  const lua = [
    /^-- @when-full/m.test(body) ? '#!lua flags=allow-oom' : '#!lua',
    CLOCK,
    ...included.values(),
    `local function main()\n${body}\nend`,
    once ? ONCE : REPEATABLE,
  ].join('\n');
  return { name: basename(path, '.lua'), lua, once };
}
