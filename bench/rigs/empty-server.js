// The floor: grpc-js on admitd's own protos, allowing everything at once. It is plain JavaScript on the built
// package so that it runs as admitd does, with no TypeScript loader in the process.
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { authorizationService, processorService } from '../../dist/envoy/protos.js';

const server = new Server({ 'grpc.enable_channelz': 0 });
server.addService(authorizationService, {
  Check: (_call, reply) => reply(null, { status: { code: 0 } }),
});
server.addService(processorService, {
  Process(stream) {
    stream.on('data', () => stream.write({ requestHeaders: {} }));
    stream.on('end', () => stream.end());
  },
});
server.bindAsync(`127.0.0.1:${process.argv[2]}`, ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
});
