"""Kafka to Iceberg and to Kafka, on a real broker."""

import json
import signal
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic

SESSION_SECONDS = 3


@pytest.fixture
def admin(kafka):
    return AdminClient({"bootstrap.servers": kafka})


def create(admin, topic, partitions):
    admin.create_topics([NewTopic(topic, partitions)])[topic].result()


def send(producer, topic, partitions, ids):
    for n in ids:
        producer.produce(topic, json.dumps({"id": n}), partition=n % partitions)
    assert producer.flush(60) == 0


@contextmanager
def producing(kafka, topic, partitions):
    """Sends records for the length of the block. Yields the ids that were sent."""
    producer = Producer({"bootstrap.servers": kafka, "enable.idempotence": True})
    sent, done = [], threading.Event()

    def run():
        while not done.wait(0.05):
            ids = range(len(sent), len(sent) + 60)
            send(producer, topic, partitions, ids)
            sent.extend(ids)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()


def committed_ids(kafka, topic):
    """The ids that a read-committed consumer finds in a topic of one partition."""
    settings = {"bootstrap.servers": kafka, "group.id": "test", "enable.partition.eof": True}
    consumer = Consumer(settings | {"enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, 0)])
    ids = []
    while not (message := consumer.poll(60)).error():
        ids.append(json.loads(message.value())["id"])
    consumer.close()
    assert message.error().code() == KafkaError._PARTITION_EOF
    return ids


def consumed(admin, group):
    """The sum of the group's offsets."""
    listed = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
    return sum(partition.offset for partition in listed[group].result().topic_partitions)


def shares(admin, topic):
    """How many of the topic's partitions each member of its stable group has."""
    names = [group.group_id for group in admin.list_consumer_groups().result().valid]
    for described in admin.describe_consumer_groups(names).values() if names else ():
        group = described.result()
        held = [member.assignment.topic_partitions for member in group.members]
        if group.state.name == "STABLE" and any(p.topic == topic for ps in held for p in ps):
            return sorted(map(len, held))
    return []


def test_instances_share_a_topic_through_a_kill_a_freeze_and_a_join(
    ingest, kafka, admin, namespace, pyiceberg, duck
):
    create(admin, namespace, 12)
    flags = ["--from", f"kafka://{kafka}/{namespace}", "--table", "events", "--checkpoint", "500"]
    flags += ["--kafka-property", f"session.timeout.ms={SESSION_SECONDS * 1000}"]

    with ExitStack() as running:
        with producing(kafka, namespace, 12) as sent:
            killed, frozen, steady = (running.enter_context(ingest.start(*flags)) for _ in range(3))

            def settle(*partitions):
                steady.wait_until(lambda: shares(admin, namespace) == list(partitions), 60)
                due = len(sent)
                steady.wait_until(lambda: ingest.status("events")["rows"] > due, 60)

            settle(4, 4, 4)
            killed.popen.kill()
            settle(6, 6)
            frozen.popen.send_signal(signal.SIGSTOP)
            try:
                settle(12)
            finally:
                frozen.popen.send_signal(signal.SIGCONT)
            fourth = running.enter_context(ingest.start(*flags))
            settle(4, 4, 4)
        steady.wait_until(lambda: ingest.status("events")["rows"] >= len(sent), 60)
        assert [instance.stop() for instance in (frozen, steady, fourth)] == [0, 0, 0]

    for reader in (pyiceberg, duck):
        assert reader.ids("events") == sent
    identity = pyiceberg.table("events").metadata.table_uuid
    assert consumed(admin, f"ingest.{identity}.main.default") == len(sent)


def test_every_codec_and_only_committed_records_are_read(
    ingest, kafka, admin, namespace, pyiceberg
):
    create(admin, namespace, 2)
    for n, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        settings = {"compression.type": codec, "transactional.id": namespace}
        producer = Producer({"bootstrap.servers": kafka} | settings)
        producer.init_transactions()
        for first, end in ((-1000, producer.abort_transaction), (0, producer.commit_transaction)):
            producer.begin_transaction()
            send(producer, namespace, 2, range(first + n * 100, first + n * 100 + 100))
            end()
    producer.begin_transaction()
    send(producer, namespace, 2, [-1, -2])

    flags = ["--from", f"kafka://{kafka}/{namespace}", "--table", "events", "--until-end"]
    ingest.run(*flags)
    assert pyiceberg.ids("events") == list(range(500))
    producer.abort_transaction()

    admin.delete_topics([namespace])[namespace].result()
    create(admin, namespace, 2)
    assert "was recreated" in ingest.run(*flags, code=3).stderr


def test_a_topic_is_filtered_into_another_once_through_kills(ingest, kafka, admin, namespace):
    source, target = namespace, f"{namespace}_out"
    create(admin, source, 3)
    flags = ["--from", f"kafka://{kafka}/{source}", "--to", f"kafka://{kafka}/{target}"]
    flags += ["--checkpoint", "300", "--sql", "SELECT id FROM input WHERE id % 2 = 0"]
    group = f"ingest.to.{target}:default"

    with producing(kafka, source, 3) as sent:
        for pause in (0.1, 0.2, 0.4):
            due = len(sent)
            with ingest.start(*flags) as run:
                run.wait_until(lambda due=due: consumed(admin, group) > due, 30)
                time.sleep(pause)
                run.popen.kill()
    ingest.run(*flags, "--until-end")
    assert sorted(committed_ids(kafka, target)) == sent[::2]
