# The Kubernetes base on one host, with the same settings files.
name: admitd

x-restricted: &restricted
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  admitd:
    <<: *restricted
    build: { context: .., dockerfile: deploy/Dockerfile }
    deploy: { replicas: 2 }
    env_file: base/config/admitd.env
    environment:
      ADMITD_REDIS_PASSWORD: ${REDIS_PASSWORD:?see docs/deployment.md for the command that writes deploy/.env}
      ADMITD_OPERATOR_TOKEN: ${OPERATOR_TOKEN:?see docs/deployment.md for the command that writes deploy/.env}
      # A published port cannot reach a container's loopback.
      ADMITD_OPERATOR: 0.0.0.0:9003
    ports: ["127.0.0.1::9003"]
    volumes:
      # The folder, because a mounted file would not follow an editor that replaces it.
      - ./compose:/etc/admitd:ro
      - keys:/var/lib/admitd
    networks: [edge, store]
    mem_limit: 1g
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9090/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
      interval: 10s
    depends_on:
      redis: { condition: service_healthy }

  envoy:
    <<: *restricted
    image: envoyproxy/envoy:v1.40.0
    user: "101:101"
    entrypoint: [envoy]
    command: [--config-path, /etc/envoy/envoy.yaml, --concurrency, "2", --disable-hot-restart, --log-level, warn]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./base/config/envoy.yaml:/etc/envoy/envoy.yaml:ro"]
    networks:
      edge: { aliases: [envoy-return] }
      origin: {}
    mem_limit: 2g
    depends_on:
      admitd: { condition: service_healthy }

  redis:
    <<: *restricted
    image: redis:8.8
    user: "999:999"
    entrypoint: [redis-server]
    command: [/etc/redis/redis.conf, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - ./base/config/redis.conf:/etc/redis/redis.conf:ro
      - data:/data
    networks: [store]
    mem_limit: 2g
    healthcheck:
      test: [CMD, redis-cli, -e, -h, 127.0.0.1, ping]
      interval: 2s
      start_period: 120s

  # Replace this with your own service. It answers with the request that it got.
  origin:
    <<: *restricted
    image: traefik/whoami:v1.11
    networks: [origin]

networks:
  edge: {}
  origin: {}
  store: { internal: true }

volumes:
  data: {}
  keys: {}
