// Carries out the Dockerfile with no container: each stage's file system is a folder.
import { cpSync, mkdirSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join, posix } from 'node:path';
import { scratchFolder } from '../../../src/dev/leftovers.ts';
import { findProgram } from '../../../src/dev/programs.ts';
import { runProgram } from '../../support/command.ts';

export interface Image {
  root: string;
  workdir: string;
  env: Record<string, string>;
  user?: string;
  entrypoint?: string[];
  cmd?: string[];
}

const linesOf = (file) =>
  readFileSync(file, 'utf8')
    .split('\n')
    .filter((line) => /^[^#\s]/.test(line));

function inContext(source: string) {
  if (!linesOf('.dockerignore').includes(`!${source}`)) throw new Error(`.dockerignore leaves out ${source}`);
  return source;
}

export async function buildImage(): Promise<Image> {
  const PATH = dirname(await findProgram('node24')) + delimiter + process.env.PATH;
  const stages = new Map<string, Image>();
  let stage!: Image;
  const at = (path: string) => join(stage.root, posix.resolve(stage.workdir, path));

  const steps = {
    FROM([base, , name]) {
      if (!base.startsWith('node:24')) throw new Error(`${base} is not Node 24`);
      stage = { root: scratchFolder(), workdir: '/', env: { PATH } };
      stages.set(name, stage);
    },
    WORKDIR([path]) {
      stage.workdir = path;
      mkdirSync(at('.'), { recursive: true });
    },
    COPY(words: string[]) {
      const from = words.find((word) => word.startsWith('--from='))?.slice('--from='.length);
      const sources = words.filter((word) => !word.startsWith('--'));
      const target = sources.pop()!;
      for (const source of sources) {
        const path = from ? join(stages.get(from)!.root, source) : inContext(source);
        cpSync(path, at(target.endsWith('/') ? target + source : target), { recursive: true, verbatimSymlinks: true });
      }
    },
    async RUN(words: string[]) {
      if (words.some((word) => word.startsWith('/'))) throw new Error('an absolute path would be outside the folder');
      // The variables by which npm and vitest describe this run are no part of a build.
      const own = Object.entries(process.env).filter(([name]) => !/^(npm_(package|config_local)|NODE_ENV)/.test(name));
      const options = { cwd: at('.'), env: { ...Object.fromEntries(own), ...stage.env } };
      const { code, stdout, stderr } = await runProgram('sh', ['-c', words.join(' ')], options);
      if (code !== 0) throw new Error(`RUN ${words.join(' ')}\n${stdout}${stderr}`);
    },
    ENV(words: string[]) {
      for (const [name, value] of words.map((word) => word.split('='))) {
        stage.env[name] = (value.startsWith('/') ? stage.root + value : value).replace('$PATH', PATH);
      }
    },
    USER: ([user]) => Object.assign(stage, { user }),
    EXPOSE() {},
    ENTRYPOINT: (words) => Object.assign(stage, { entrypoint: JSON.parse(words.join(' ')) }),
    CMD: (words) => Object.assign(stage, { cmd: JSON.parse(words.join(' ')) }),
  };
  for (const [step, ...words] of linesOf('deploy/Dockerfile').map((line) => line.split(' '))) await steps[step](words);
  return stage;
}
