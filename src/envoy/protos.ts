import { fileURLToPath } from 'node:url';
import type { ServiceDefinition } from '@grpc/grpc-js';
import { loadSync, type MessageTypeDefinition } from '@grpc/proto-loader';
import type { CheckResponse, HeaderMap, ProcessingResponse, TextHeaderMap } from './messages.ts';

// No defaults, empty arrays or oneof markers are filled in, and enums and bytes stay as they were decoded: each of
// those options costs time in every call.
const definitions = loadSync(['ext_authz.proto', 'ext_proc.proto', 'health.proto'], {
  includeDirs: [fileURLToPath(new URL('../../proto', import.meta.url))],
  longs: Number,
});

function codecOf<Message extends object>(name: string): MessageTypeDefinition<Message, Message> {
  return definitions[name] as unknown as MessageTypeDefinition<Message, Message>;
}

export const decodeHeaderMap = codecOf<HeaderMap>('admitd.envoy.HeaderMap').deserialize;
export const decodeTextHeaderMap = codecOf<TextHeaderMap>('admitd.envoy.TextHeaderMap').deserialize;

export const encodeCheckResponse = codecOf<CheckResponse>('envoy.service.auth.v3.CheckResponse').serialize;
export const encodeProcessingResponse = codecOf<ProcessingResponse>(
  'envoy.service.ext_proc.v3.ProcessingResponse',
).serialize;

/** A service whose handlers may also reply with a message that is already encoded. */
function serviceOf(name: string): ServiceDefinition {
  const methods = Object.entries(definitions[name] as ServiceDefinition).map(([key, method]) => {
    const responseSerialize = (reply: object): Buffer =>
      Buffer.isBuffer(reply) ? reply : method.responseSerialize(reply);
    return [key, { ...method, responseSerialize }];
  });
  return Object.fromEntries(methods);
}

export const authorizationService = serviceOf('envoy.service.auth.v3.Authorization');
export const processorService = serviceOf('envoy.service.ext_proc.v3.ExternalProcessor');
export const healthService = serviceOf('grpc.health.v1.Health');

export const CHECK_PATH = '/envoy.service.auth.v3.Authorization/Check';
export const PROCESS_PATH = '/envoy.service.ext_proc.v3.ExternalProcessor/Process';
