# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
# docker compose up --scale worker=2

x-gravida: &gravida
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    GRAVIDA_DATABASE_URL: postgresql://gravida@database/gravida
    GRAVIDA_GUIDELINE: ${GRAVIDA_GUIDELINE:-ada}
    # Outside the URL, a password may hold any character.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
  depends_on:
    database:
      condition: service_healthy

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gravida
      POSTGRES_PASSWORD: *password
    # By default PostgreSQL logs the rows and statements of failed writes, which hold patient data.
    command: [postgres, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gravida]
      interval: 2s
      retries: 30

  api:
    <<: *gravida
    command: [gravida, serve, --host, 0.0.0.0, --no-worker]
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *gravida
    command: [gravida, worker]
    healthcheck:
      disable: true

volumes:
  database:
