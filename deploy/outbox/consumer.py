"""Prints each event of one binding once. usage: consumer.py QUEUE ROUTING_KEY"""

import os
import sys

import pika


def main(queue: str, routing_key: str) -> None:
    channel = pika.BlockingConnection(pika.URLParameters(os.environ["RABBITMQ_URL"])).channel()
    channel.exchange_declare("events", "topic", durable=True)
    channel.queue_declare(queue, durable=True)
    channel.queue_bind(queue, "events", routing_key)
    # In real use, this is a table with a unique key that is written in one transaction with your data.
    seen: set[str | None] = set()
    for method, properties, body in channel.consume(queue):
        if properties.message_id not in seen:
            seen.add(properties.message_id)
            print(properties.type, body.decode())
        channel.basic_ack(method.delivery_tag or 0)


main(*sys.argv[1:])
