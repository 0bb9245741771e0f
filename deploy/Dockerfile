# From the repository's root: docker build -f deploy/Dockerfile -t admitd:0.1.0 .
FROM node:24-slim AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund
RUN mkdir state && ln -s ../../dist/cli/main.js node_modules/.bin/admitd

FROM node:24-slim
WORKDIR /opt/admitd
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
COPY LICENSE package.json policy.schema.json ./
COPY proto proto
# A named volume takes its owner from here, which lets `admitd keys` write to it.
COPY --from=build --chown=1000:1000 /build/state /var/lib/admitd
ENV NODE_ENV=production PATH=/opt/admitd/node_modules/.bin:$PATH
# By number, or Kubernetes could not tell that it is not root.
USER 1000:1000
EXPOSE 9001 9002 9004 9090
ENTRYPOINT ["admitd"]
CMD ["serve"]
