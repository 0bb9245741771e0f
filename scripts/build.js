// Compiles src/ into dist/, with the Lua scripts and other assets beside the modules that read them.
// The console is bundled for the browser.
import { execSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, rmSync } from 'node:fs';
import { buildSync } from 'esbuild';

rmSync('dist', { recursive: true, force: true });
execSync('tsc --noCheck', { stdio: 'inherit' });
cpSync('src', 'dist', {
  recursive: true,
  filter: (path) => !/\.tsx?$|console.(pages|parts|styles|tsconfig)/.test(path),
});
buildSync({
  entryPoints: { main: 'src/console/main.tsx', console: 'src/console/styles/console.css' },
  outdir: 'dist/console',
  bundle: true,
  minify: true,
  format: 'esm',
  banner: { js: `/*! Includes Preact. ${readFileSync('node_modules/preact/LICENSE', 'utf8')}*/` },
});
chmodSync('dist/cli/main.js', 0o755);
