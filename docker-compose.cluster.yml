# Two shards on PostgreSQL and an S3 store, where no two containers share a library folder.
# docs/cluster.md shows how to select this file, and to set the two passwords that it needs.

x-cluster: &cluster
  HUMDEX_CATALOGUE_URL: postgresql://humdex:${HUMDEX_POSTGRES_PASSWORD:?see docs/cluster.md}@postgres/humdex
  HUMDEX_STORE_URL: s3://humdex
  HUMDEX_S3_ENDPOINT: http://store:8333
  HUMDEX_S3_ACCESS_KEY: humdex
  HUMDEX_S3_SECRET_KEY: ${HUMDEX_S3_SECRET_KEY:?see docs/cluster.md}
  HUMDEX_SHARDS: "2"
  # In the container itself. The `library` volume stays mounted, for `humdex-server move` alone.
  HUMDEX_LIBRARY: /home/humdex/local

x-stores: &stores
  postgres:
    condition: service_healthy
  store:
    condition: service_healthy

x-member: &member
  environment: *cluster
  depends_on: *stores

x-daemon: &daemon
  init: true
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: local

x-health: &health
  interval: 15s
  timeout: 15s
  retries: 2
  start_period: 60s

x-shard: &shard
  <<: *daemon
  build: .
  user: humdex
  cap_drop: [ALL]
  environment:
    <<: *cluster
    HUMDEX_SECRETS_FOLDER: /data/secrets
    HUMDEX_REDIS_HOST: redis
    HUMDEX_REDIS_PORT: "6379"
  volumes:
    - secrets:/data/secrets
    - kernels:/data/kernels
  depends_on:
    <<: *stores
    redis:
      condition: service_healthy
    compile:
      condition: service_completed_successfully
  healthcheck:
    <<: *health
    interval: 60s
    test: [CMD, humdex-server, health, shard]

services:
  api: *member
  ingestion: *member
  indexing: *member
  query: *member

  shard-1:
    <<: *shard
    command: [humdex-server, shard, "1"]

  shard-2:
    <<: *shard
    command: [humdex-server, shard, "2"]

  postgres:
    <<: *daemon
    image: postgres:15
    environment:
      POSTGRES_USER: humdex
      POSTGRES_PASSWORD: ${HUMDEX_POSTGRES_PASSWORD:?see docs/cluster.md}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, humdex]

  # Only its S3 port asks for keys, so the master, volume and filer listen on the container's loopback.
  # -s3.ip.bind also binds the S3 gRPC port, 18333, which can add access keys and cannot be turned off.
  # The WEED_GRPC variables make that port require mutual TLS and trust no authority, so it admits nobody.
  store:
    <<: *daemon
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -s3
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.telemetry=false
    environment:
      WEED_GRPC_CA: /dev/null
      WEED_GRPC_S3_CERT: /dev/null
      WEED_GRPC_S3_KEY: /dev/null
      AWS_ACCESS_KEY_ID: humdex
      AWS_SECRET_ACCESS_KEY: ${HUMDEX_S3_SECRET_KEY:?see docs/cluster.md}
    volumes:
      - store:/data
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

volumes:
  postgres:
  store:
