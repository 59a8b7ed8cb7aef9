# docs/deploying.md says what goes into ./site.
services:
  nodetriage:
    build: .
    image: nodetriage
    pull_policy: build
    # Reaps the ssh processes that keep connections open.
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      DATABASE_URL: postgres://nodetriage@postgres/nodetriage
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password and put it in .env}
    ports:
      - 127.0.0.1:8470:8470
    volumes:
      - ./site:/etc/nodetriage:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  # For `docker compose run`: the commands that write into ./site.
  setup:
    build: .
    image: nodetriage
    pull_policy: build
    profiles: [setup]
    init: true
    working_dir: /etc/nodetriage
    volumes:
      - ./site:/etc/nodetriage

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: nodetriage
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password and put it in .env}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, nodetriage]
      interval: 5s
      retries: 20
    volumes:
      - database:/var/lib/postgresql/data

volumes:
  database:
