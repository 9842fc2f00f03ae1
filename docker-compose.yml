# Start:      docker compose up --detach --build
# The token:  docker compose exec -T api humdex-server token
# The page:   http://127.0.0.1:8000, which asks for that token
# See docs/operations.md.

x-container: &container
  build: .
  user: humdex
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: local

x-environment: &environment
  HUMDEX_LIBRARY: /data/library
  HUMDEX_SECRETS_FOLDER: /data/secrets
  HUMDEX_REDIS_HOST: redis
  HUMDEX_REDIS_PORT: "6379"

x-library-user: &library-user
  <<: *container
  environment: *environment
  volumes:
    - library:/data/library
    - secrets:/data/secrets
    - kernels:/data/kernels
  depends_on:
    redis:
      condition: service_healthy
    compile:
      condition: service_completed_successfully

x-health: &health
  interval: 60s
  timeout: 15s
  retries: 2
  start_period: 60s

services:
  # Runs once before the others. It finds the kernels cached unless the image or the processor is new.
  compile:
    <<: *container
    command: [humdex-server, compile]
    restart: "no"
    volumes:
      - kernels:/data/kernels

  redis:
    <<: *container
    command: [humdex-server, redis, --data, /data/redis]
    environment:
      <<: *environment
      HUMDEX_REDIS_HOST: 0.0.0.0
    volumes:
      - redis:/data/redis # Redis writes nothing here, and deletes an earlier version's append-only files.
      - secrets:/data/secrets
    healthcheck:
      <<: *health
      interval: 15s # The others wait for its first check.
      test: [CMD, humdex-server, health, redis]

  api:
    <<: *library-user
    command: [humdex-server, api]
    environment:
      <<: *environment
      HUMDEX_HOST: 0.0.0.0
      HUMDEX_PORT: "8000"
      # Generated at first start when empty.
      HUMDEX_TOKEN: ${HUMDEX_TOKEN:-}
      HUMDEX_SEARCH_TOKEN: ${HUMDEX_SEARCH_TOKEN:-}
      HUMDEX_OPEN_SEARCH: ${HUMDEX_OPEN_SEARCH:-}
      HUMDEX_ALLOWED_ORIGINS: ${HUMDEX_ALLOWED_ORIGINS:-}
    ports:
      - "127.0.0.1:${HUMDEX_PORT:-8000}:8000"
    healthcheck:
      <<: *health
      test: [CMD, humdex-server, health, api]

  ingestion:
    <<: *library-user
    command: [humdex-server, ingestion]
    # Against the default of 1024, so that searches come first while the cores are busy.
    cpu_shares: 128
    healthcheck:
      <<: *health
      test: [CMD, humdex-server, health, ingestion]

  indexing:
    <<: *library-user
    command: [humdex-server, indexing]
    healthcheck:
      <<: *health
      test: [CMD, humdex-server, health, indexing]

  query:
    <<: *library-user
    command: [humdex-server, query]
    healthcheck:
      <<: *health
      test: [CMD, humdex-server, health, query]

  flower:
    <<: *container
    command: [humdex-server, flower]
    environment:
      <<: *environment
      HUMDEX_FLOWER_HOST: 0.0.0.0
      HUMDEX_FLOWER_PORT: "5555"
      HUMDEX_FLOWER_PASSWORD: ${HUMDEX_FLOWER_PASSWORD:-}
    volumes:
      - secrets:/data/secrets
    ports:
      - "127.0.0.1:${HUMDEX_FLOWER_PORT:-5555}:5555"
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, humdex-server, health, flower]

volumes:
  library:
  secrets:
  redis:
  kernels:
