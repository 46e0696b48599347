# A MariaDB, a RabbitMQ and binferry between them. The passwords are examples, so all ports are on loopback.
services:
  mariadb:
    image: ${MARIADB_IMAGE:-mariadb:10.11}
    command:
      - --log-bin=mariadb-bin
      - --server-id=1
      - --binlog-format=ROW
      - --binlog-row-metadata=FULL
      - --expire-logs-days=7
      # From 11.4, MariaDB would else keep every log until a replica connects.
      - --loose-slave-connections-needed-for-purge=0
    environment:
      MARIADB_ROOT_PASSWORD: ${MARIADB_ROOT_PASSWORD:-example}
    volumes:
      - mariadb:/var/lib/mysql
      - ./deploy/people.sql:/docker-entrypoint-initdb.d/people.sql:ro,z
    ports:
      - 127.0.0.1:${MARIADB_PORT:-3306}:3306
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 3s
      retries: 40
    restart: unless-stopped

  rabbitmq:
    image: ${RABBITMQ_IMAGE:-rabbitmq:4-management}
    # RabbitMQ files its data under the host's name, so the name must outlive the container.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: admin
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-admin}
      # A stream client connects to the address that the broker gives for itself, and yours runs outside the stack.
      RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: >-
        -rabbitmq_stream advertised_host <<"localhost">> advertised_port ${RABBITMQ_STREAM_PORT:-5552}
    volumes:
      - rabbitmq:/var/lib/rabbitmq
      - ./deploy/enabled_plugins:/etc/rabbitmq/enabled_plugins:ro,z
    ports:
      - 127.0.0.1:${RABBITMQ_PORT:-5672}:5672
      - 127.0.0.1:${RABBITMQ_STREAM_PORT:-5552}:5552
      - 127.0.0.1:${RABBITMQ_MANAGEMENT_PORT:-15672}:15672
    healthcheck:
      # rabbitmq-diagnostics, run as root before the server has started, would leave a cookie that the server cannot read.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/5672"]
      interval: 3s
      retries: 40
    restart: unless-stopped

  binferry:
    image: binferry
    build:
      context: .
      args:
        RUST_IMAGE: ${RUST_IMAGE:-rust:1.95-bookworm}
        BASE_IMAGE: ${BASE_IMAGE:-debian:bookworm-slim}
    environment:
      BINLOG_SOURCE: /var/lib/mysql
      BINLOG_BASENAME: mariadb-bin
      # RABBITMQ_SCHEME=rabbitmq-stream publishes to a stream.
      PRODUCER_HOST: ${RABBITMQ_SCHEME:-amqp}://admin:${RABBITMQ_PASSWORD:-admin}@rabbitmq/
      PRODUCER_QUEUE_NAME: ${PRODUCER_QUEUE_NAME:-dumont}
      EXECUTE_INTERVAL: ${EXECUTE_INTERVAL:-1}
      MONITOR_ADDR: 0.0.0.0:9090
    # Binlogs are mode 0660 and belong to the image's mysql user and group, which are 999.
    group_add:
      - "${MARIADB_GID:-999}"
    volumes:
      - mariadb:/var/lib/mysql:ro
      - state:/var/lib/binferry
    ports:
      - 127.0.0.1:${MONITOR_PORT:-9090}:9090
    depends_on:
      mariadb:
        condition: service_healthy
      rabbitmq:
        condition: service_healthy
    restart: unless-stopped

volumes:
  mariadb:
  rabbitmq:
  state:
