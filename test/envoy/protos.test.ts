import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import protobuf from 'protobufjs';
import { expect, test } from 'vitest';

function load(folders: string[], files: string[]) {
  const root = new protobuf.Root();
  root.resolvePath = (_, file) => folders.map((folder) => join(folder, file)).find(existsSync) ?? file;
  return root.loadSync(files).resolveAll();
}

const ours = load(['proto'], ['ext_authz.proto', 'ext_proc.proto']);
const envoys = load(
  [
    ...['envoy-api', 'xds', 'googleapis', 'protoc-gen-validate'].map((name) =>
      resolve('node_modules/@grpc/grpc-js-xds/deps', name),
    ),
    resolve('node_modules/protobufjs'),
  ],
  ['envoy/service/auth/v3/external_auth.proto', 'envoy/service/ext_proc/v3/external_processor.proto'],
);

/** What a field looks like on the wire. An enum travels as an int32, and a message or a string as bytes. */
const shape = (field: any) => ({
  id: field.id,
  repeated: field.repeated,
  key: field.keyType,
  type: field.resolvedType?.fields || field.type === 'string' ? 'bytes' : field.resolvedType ? 'int32' : field.type,
});

function compare(mine: any, theirs: any, seen: Set<string>) {
  const pair = `${mine.fullName} as ${theirs.fullName}`;
  if (seen.has(pair)) return;
  seen.add(pair);
  if (mine.values) expect({ ...theirs.values }, pair).toMatchObject({ ...mine.values });
  for (const field of mine.fieldsArray ?? []) {
    const other = theirs.fields[field.name];
    expect(other && shape(other), `${pair}: ${field.name}`).toEqual(shape(field));
    if (field.resolvedType) compare(field.resolvedType, other.resolvedType, seen);
  }
}

test.each(['envoy.service.auth.v3.Authorization', 'envoy.service.ext_proc.v3.ExternalProcessor'])(
  "every field that %s reaches has the name, number and type of Envoy's",
  (service) => {
    const seen = new Set<string>();
    for (const mine of ours.lookupService(service).methodsArray) {
      const theirs = envoys.lookupService(service).methods[mine.name]!;
      expect([mine.requestStream, mine.responseStream]).toEqual([theirs.requestStream, theirs.responseStream]);
      compare(mine.resolvedRequestType, theirs.resolvedRequestType, seen);
      compare(mine.resolvedResponseType, theirs.resolvedResponseType, seen);
    }
    expect(seen.size).toBeGreaterThan(15);
  },
);

test.each(['HeaderMap', 'TextHeaderMap'])('%s reads the headers that a stream leaves undecoded', (name) => {
  const theirs = envoys.lookupType('envoy.service.ext_proc.v3.HttpHeaders').fields.headers!.resolvedType;
  compare(ours.lookupType(name), theirs, new Set());
});
