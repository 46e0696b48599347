# Adds to the stack a shop that writes orders and an outbox, and two consumers of its events. From the top folder:
#     docker compose -f docker-compose.yml -f deploy/outbox/compose.yml up
services:
  shop:
    image: ${MARIADB_IMAGE:-mariadb:10.11}
    entrypoint: [bash, /outbox/shop.sh]
    environment:
      MYSQL_PWD: ${MARIADB_ROOT_PASSWORD:-example}
    volumes:
      - ./deploy/outbox:/outbox:ro,z
    depends_on:
      mariadb:
        condition: service_healthy

  binferry:
    environment:
      # The mark lets it start before the shop has made the table.
      OUTBOX_TABLE: shop.outbox?
      RABBITMQ_EXCHANGE: events
      RABBITMQ_EXCHANGE_TYPE: topic
      EXECUTE_INTERVAL: "0"

  shipping: &consumer
    image: ${PYTHON_IMAGE:-python:3-slim}
    entrypoint: [sh, -c, 'python3 -c "import pika" 2> /dev/null || pip install --quiet pika; exec python3 -u /outbox/consumer.py "$$@"', consumer]
    command: [shipping, outbox.event.order]
    environment:
      RABBITMQ_URL: amqp://admin:${RABBITMQ_PASSWORD:-admin}@rabbitmq/%2F
    volumes:
      - ./deploy/outbox:/outbox:ro,z
    depends_on:
      rabbitmq:
        condition: service_healthy
    restart: unless-stopped

  billing:
    <<: *consumer
    command: [billing, outbox.event.invoice]
