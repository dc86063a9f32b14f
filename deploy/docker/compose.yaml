# The whole platform on one machine. In this folder:
#
#     python3 make_secrets.py
#     docker compose up -d --build
name: crawlplatform

x-service: &service
  restart: unless-stopped
  logging:
    driver: local
    options: { max-size: 10m, max-file: "5" }

x-platform: &platform
  <<: *service
  # The image has no name, so Compose builds it and never pulls it.
  build: { context: ../.., dockerfile: deploy/docker/Dockerfile }
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 5
  start_period: 2m

x-scheduler: &scheduler
  <<: *platform
  command: [crawlctl, serve, --dir, /data, --host, 0.0.0.0, --port, "6800"]
  # For any other setting, such as CRAWL_ALERT_URLS.
  env_file: [{ path: scheduler.env, required: false }]
  environment:
    CRAWL_URL: ${CRAWL_PUBLIC_URL:-http://127.0.0.1:6800}
    CRAWL_DATABASE_URL: postgresql://crawl:${POSTGRES_PASSWORD:?run make_secrets.py}@postgres:5432/crawl
    CRAWL_REDIS_URL: redis://:${REDIS_PASSWORD:?run make_secrets.py}@redis:6379
    CRAWL_ARCHIVE_URL: ${CRAWL_ARCHIVE_URL:-/archive}
    CRAWL_SECRET_KEY: ${CRAWL_SECRET_KEY:?run make_secrets.py}
    CRAWL_TOKEN: ${CRAWL_ADMIN_TOKEN:?run make_secrets.py}
    CRAWL_NODE_TOKEN: ${CRAWL_NODE_TOKEN:?run make_secrets.py}
    CRAWL_READ_TOKEN: ${CRAWL_READ_TOKEN:?run make_secrets.py}
    # Trust X-Forwarded-Proto from a proxy on the host, which connects from the bridge's address.
    FORWARDED_ALLOW_IPS: "*"
  volumes: ["archive:/archive"]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
  healthcheck:
    <<: *checks
    # These describe this scheduler alone. /health would also fail while the cluster has no node.
    test: [CMD, curl, -fsS, --fail-early, "http://127.0.0.1:6800/livez", "http://127.0.0.1:6800/readyz"]

services:
  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: crawl
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make_secrets.py}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      <<: *checks
      # Over TCP, because the image's first start runs a temporary server on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, crawl]

  redis:
    <<: *service
    image: redis:7
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make_secrets.py}
    # Its configuration comes on standard input, so that ps never shows the password.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        port 6379
        requirepass $$REDISCLI_AUTH
        appendonly yes
        maxmemory-policy noeviction
        END
    volumes: ["redis:/data"]
    healthcheck:
      <<: *checks
      test: [CMD, sh, -c, "redis-cli -p 6379 ping | grep -q PONG"]

  scheduler-1:
    <<: *scheduler
    ports: ["127.0.0.1:6800:6800"]

  scheduler-2:
    <<: *scheduler
    ports: ["127.0.0.1:6802:6800"]

  node: &node
    <<: *platform
    command: [crawlctl, node, --dir, /data, --host, 0.0.0.0, --port, "6801", --slots, "${SLOTS:-4}"]
    environment:
      CRAWL_URL: http://scheduler-1:6800,http://scheduler-2:6800
      CRAWL_TOKEN: ${CRAWL_NODE_TOKEN:?run make_secrets.py}
    # /data is an anonymous volume, so each replica gets its own, and with it its own node id.
    volumes: ["/data", "archive:/archive"]
    deploy:
      replicas: ${NODES:-2}
    # Nodes stop before the schedulers, so they can report their jobs.
    depends_on: [scheduler-1, scheduler-2]
    stop_grace_period: 30s
    shm_size: 1gb
    healthcheck:
      <<: *checks
      # Any reply counts as healthy, since without a token the node answers 401.
      test: [CMD, curl, -sS, -o, /dev/null, "http://127.0.0.1:6801/"]

  # `up` leaves this out. `crawlctl autoscale` starts one for each extra node that is needed, with
  # `docker compose run -d --rm --no-deps on-demand-node`, and it exits when it has no more work.
  on-demand-node:
    <<: *node
    profiles: [on-demand]
    restart: "no"
    command:
      - crawlctl
      - node
      - --ephemeral
      - --host
      - 0.0.0.0
      - --port
      - "6801"
      - --slots
      - ${SLOTS:-4}
      - --exit-when-idle
      - ${NODE_IDLE:-5m}
    environment:
      CRAWL_URL: http://scheduler-1:6800,http://scheduler-2:6800
      CRAWL_TOKEN: ${CRAWL_NODE_TOKEN:?run make_secrets.py}
      CRAWL_NODE_NAME: ${CRAWL_NODE_NAME:-}
    volumes: ["archive:/archive"]
    deploy:
      replicas: 1

  # Deploys the built-in spiders, unless they are deployed or a user has replaced them, and exits.
  # A node has to check the egg, so this fails and is restarted until there is a node or an autoscaler.
  built-in:
    <<: *platform
    restart: on-failure
    command: [crawlctl, deploy, --built-in]
    environment:
      CRAWL_URL: http://scheduler-1:6800,http://scheduler-2:6800
      CRAWL_TOKEN: ${CRAWL_ADMIN_TOKEN:?run make_secrets.py}
    depends_on:
      scheduler-1: { condition: service_healthy }

  # Reports what a scheduler cannot: that the database or the schedulers are down.
  watchdog:
    <<: *platform
    command: [sh, -c, "while :; do crawlctl watchdog; sleep 60; done"]
    env_file: [{ path: scheduler.env, required: false }]
    environment:
      CRAWL_DIR: /data
      # Links in its alerts use the first URL.
      CRAWL_URL: ${CRAWL_PUBLIC_URL:-http://127.0.0.1:6800},http://scheduler-1:6800,http://scheduler-2:6800
      CRAWL_TOKEN: ${CRAWL_READ_TOKEN:?run make_secrets.py}
    volumes: ["watchdog:/data"]
    depends_on:
      scheduler-1: { condition: service_healthy }
    healthcheck:
      <<: *checks
      # Each run rewrites this file. Without CRAWL_ALERT_URLS the file is never written.
      test: [CMD, sh, -c, 'find "$$CRAWL_DIR/watchdog.json" -mmin -3 | grep -q .']

  # Prometheus has no login, so its port is not published.
  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    secrets: [read_token]
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make_secrets.py}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/crawlplatform.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

secrets:
  read_token:
    environment: CRAWL_READ_TOKEN

volumes:
  archive:
  grafana:
  postgres:
  prometheus:
  redis:
  watchdog:
