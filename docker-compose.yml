# Schedwatch on one Docker host. Settings come from .env: see .env.example and docs/production.md.
name: schedwatch

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-lasting: &lasting
  restart: unless-stopped
  logging: {driver: local}  # Unlike the default, it rotates.

x-settings: &settings
  # The password is not in the URL, so it may hold any character.
  SCHEDWATCH_DATABASE_URL: postgres://schedwatch@postgres:5432/schedwatch
  PGPASSWORD: &postgres-password "${POSTGRES_PASSWORD:?set it in .env (see .env.example)}"
  SCHEDWATCH_REDIS_URL: "redis://:${REDIS_PASSWORD:?set it in .env (see .env.example)}@redis:6379/0"
  SCHEDWATCH_SECRET_KEY: "${SCHEDWATCH_SECRET_KEY:?set it in .env (see .env.example)}"
  SCHEDWATCH_PUBLIC_URL: "${SCHEDWATCH_PUBLIC_URL:-http://127.0.0.1:${WEB_PORT:-8000}}"
  SCHEDWATCH_LOG_FORMAT: "${SCHEDWATCH_LOG_FORMAT:-json}"

x-schedwatch: &schedwatch
  <<: *confined
  image: schedwatch:local
  pull_policy: never  # A public registry may have someone else's image of this name.
  init: true  # Reaps what exec plugins leave behind.
  tmpfs: ["/tmp:mode=1777", "/data:mode=1777"]
  environment: *settings
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}

x-checked: &checked
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 60s

services:
  migrate:
    <<: *schedwatch
    build: .  # For web, worker and beat too.
    command: [migrate, --no-input]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  web:
    <<: [*schedwatch, *lasting]
    command: [web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${WEB_PORT:-8000}:8000"]
    environment:
      <<: *settings
      SCHEDWATCH_PROXY_COUNT:
      SCHEDWATCH_TRUSTED_PROXIES:
      SCHEDWATCH_OIDC_ISSUER:
      SCHEDWATCH_OIDC_CLIENT_ID:
      SCHEDWATCH_OIDC_CLIENT_SECRET:
      SCHEDWATCH_OIDC_ADMIN_GROUPS:
      SCHEDWATCH_OIDC_OPERATOR_GROUPS:
      SCHEDWATCH_OIDC_VIEWER_GROUPS:
      SCHEDWATCH_OIDC_GROUPS_CLAIM:
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        # Not urlopen, which would go through a proxy that Docker sets for every container.
        - >-
          import http.client; web = http.client.HTTPConnection("127.0.0.1", 8000);
          web.request("GET", "/readyz"); raise SystemExit(web.getresponse().status != 200)

  worker:
    <<: [*schedwatch, *lasting]
    image: "${WORKER_IMAGE:-schedwatch:local}"
    command: [worker]
    deploy: {replicas: "${WORKERS:-2}"}
    # A bind mount keeps the host's owner and mode, and only its owner can read a file of mode 0600.
    user: "${KUBECONFIG_UID:?set it in .env to the uid that owns the kubeconfigs}:10001"
    volumes:
      # A folder, since a mounted file would stay as it was when a tool replaces it.
      - type: bind
        source: "${KUBECONFIG_DIR:-./kubeconfigs}"
        target: /kubeconfigs
        read_only: true
        bind: {create_host_path: false}
    env_file: [{path: channels.env, required: false}]  # The SCHEDWATCH_CHANNEL_* variables.
    environment:
      <<: *settings
      KUBECONFIG: /kubeconfigs
      SCHEDWATCH_ALERT_URLS:
      SCHEDWATCH_NOTICE_URLS:
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, 'test -n "$$(find "$$SCHEDWATCH_DATA_DIR/worker.alive" -mmin -1)"']

  beat:
    <<: [*schedwatch, *lasting]
    command: [beat]
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, 'test -n "$$(find "$$SCHEDWATCH_DATA_DIR/beat.alive" -mmin -1)"']

  postgres:
    <<: *lasting
    image: postgres:18
    environment:
      POSTGRES_USER: schedwatch
      POSTGRES_PASSWORD: *postgres-password
      PGUSER: schedwatch
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *checked
      # Over TCP, because the server that sets a new database up answers on the socket too.
      test: [CMD, pg_isready, --host, 127.0.0.1]

  # It holds only messages that the next poll makes up for, so it saves nothing.
  redis:
    <<: [*confined, *lasting]
    image: redis:8
    user: redis
    tmpfs: [/data]
    environment:
      REDISCLI_AUTH: "${REDIS_PASSWORD:?set it in .env (see .env.example)}"
    command:
      - sh
      - -c
      - |
        case "$$REDISCLI_AUTH" in *[!A-Za-z0-9._~-]*)
          echo "REDIS_PASSWORD goes into a URL, so it may hold only letters, digits and . _ ~ -" >&2
          exit 1
        esac
        exec redis-server - <<END
        requirepass $$REDISCLI_AUTH
        save ""
        END
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

volumes:
  postgres:
