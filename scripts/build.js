// Compiles src/ into dist/, with the Lua scripts and other assets beside the modules that read them.
import { execSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
execSync('tsc --noCheck', { stdio: 'inherit' });
cpSync('src', 'dist', { recursive: true, filter: (path) => !/\.tsx?$/.test(path) });
chmodSync('dist/cli/main.js', 0o755);
