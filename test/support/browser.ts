// A real Chromium: the one on PATH, or else one fetched into the tools folder. Nothing is installed system-wide.
import { execFile } from 'node:child_process';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import escapeHtml from 'escape-html';
import { chromium } from 'playwright-core';
import { locate } from '../../src/dev/programs.ts';
import { unpackDebian } from './debian.ts';

const run = (command: string, args: string[], env?: NodeJS.ProcessEnv) =>
  promisify(execFile)(command, args, { env: { ...process.env, ...env }, maxBuffer: 2 ** 24 });

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

/** Unpacks Debian's build and the libraries that this machine lacks. Gives the command that runs it. */
async function unpackFromDebian(root: string) {
  await unpackDebian(root, ['chromium-headless-shell', 'chromium-common', 'fonts-dejavu-core']);

  const fonts = join(root, 'fonts.conf');
  const folders = '<dir>/usr/share/fonts</dir><dir prefix="relative">usr/share/fonts</dir>';
  // A cachedir ignores prefix="relative", and would be made in the working directory.
  const cache = `<cachedir>${escapeHtml(join(root, 'font-cache'))}</cachedir>`;
  await writeFile(fonts, `<fontconfig>${folders}${cache}</fontconfig>`);
  const triplet = `${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}-linux-gnu`;
  const libraries = [`lib/${triplet}`, `usr/lib/${triplet}`, `usr/lib/${triplet}/pulseaudio`, 'usr/lib/chromium'];
  const path = libraries.map((folder) => join(root, folder)).join(':');
  const binary = join(root, 'usr/lib/chromium/chromium-headless-shell');
  return `env FONTCONFIG_FILE=${quoted(fonts)} LD_LIBRARY_PATH=${quoted(path)} ${quoted(binary)}`;
}

async function downloadWithPlaywright() {
  await run('npx', ['playwright-core', 'install', '--no-shell', 'chromium']);
  return quoted(chromium.executablePath());
}

async function install(folder: string) {
  process.stderr.write('Fetching Chromium; this happens once.\n');
  const root = join(folder, 'package');
  await mkdir(root);
  const isDebian = /^ID=debian$/m.test(await readFile('/etc/os-release', 'utf8').catch(() => ''));
  const command = await (isDebian ? unpackFromDebian(root) : downloadWithPlaywright());
  await writeFile(join(root, 'chromium'), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
}

export async function launchBrowser() {
  const executablePath = await locate('chromium', {
    commands: ['chromium', 'chromium-browser', 'google-chrome'],
    minimum: '123.0.0',
    package: 'chromium',
    version: 'stable',
    file: 'chromium',
    install,
    advice: 'Put Chromium or Chrome 123 or later on PATH (apt install chromium).',
  });
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}
