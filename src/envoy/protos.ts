import { fileURLToPath } from 'node:url';
import type { ServiceDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';

// No defaults, empty arrays or oneof markers are filled in, and enums and bytes stay as they were decoded: each of
// those options costs time in every call.
const definitions = loadSync(['ext_authz.proto', 'ext_proc.proto', 'health.proto'], {
  includeDirs: [fileURLToPath(new URL('../../proto', import.meta.url))],
  longs: Number,
});

export const authorizationService = definitions['envoy.service.auth.v3.Authorization'] as ServiceDefinition;
export const processorService = definitions['envoy.service.ext_proc.v3.ExternalProcessor'] as ServiceDefinition;
export const healthService = definitions['grpc.health.v1.Health'] as ServiceDefinition;
