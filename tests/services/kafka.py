"""An Apache Kafka broker in KRaft mode, from its jars, which the Ivy that Spark ships resolves."""

import subprocess

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.services.processes import HOST, INSTALLED, free_ports, running
from tests.services.spark import SPARK_HOME

VERSION = "4.1.2"


def _class_path():
    jars = INSTALLED / f"kafka-{VERSION}"
    if not jars.exists():
        draft = jars.with_name("kafka-draft")
        command = ["java", "-jar", next(SPARK_HOME.glob("jars/ivy-*.jar")), "-warn"]
        command += ["-dependency", "org.apache.kafka", "kafka_2.13", VERSION, "-confs", "default"]
        command += ["-retrieve", f"{draft}/[artifact]-[revision].[ext]"]
        subprocess.run(command, check=True)
        draft.rename(jars)
    return f"{jars}/*"


class Broker:
    """It keeps its ports and its messages from one `started` to the next."""

    def __init__(self, folder):
        self._folder, (self._port, controller) = folder, free_ports(2)
        self.address = f"{HOST}:{self._port}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{HOST}:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{controller}",
            "log.dirs": folder / "messages",
            "num.partitions": 2,
            "log.retention.ms": -1,
            "log.message.timestamp.after.max.ms": 2**63 - 1,
            "offsets.topic.replication.factor": 1,
        }
        self._settings = folder / "server.properties"
        self._settings.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        self._java = ["java", "-Xmx512m", "-cp", _class_path()]
        formatting = ["format", "-t", "dGVzdC1jbHVzdGVyLWlkMQ", "-c", self._settings]
        subprocess.run([*self._java, "kafka.tools.StorageTool", *formatting], check=True)

    def started(self):
        command = [*self._java, "kafka.Kafka", self._settings]
        return running(command, self._folder / "kafka.log", self._port)

    def send(self, topic, messages, **options):
        producer = Producer({"bootstrap.servers": self.address, "enable.idempotence": True})
        for number, message in enumerate(messages):
            producer.produce(topic, message, key=str(number), **options)
        assert producer.flush(120) == 0

    def remake(self, topic):
        admin = AdminClient({"bootstrap.servers": self.address})
        admin.delete_topics([topic])[topic].result()
        admin.create_topics([NewTopic(topic, 2)])[topic].result()

    def drop_messages(self, topic):
        """As retention does."""
        admin = AdminClient({"bootstrap.servers": self.address})
        for done in admin.delete_records([TopicPartition(topic, n, -1) for n in (0, 1)]).values():
            done.result()
