"""The speed suite, in the order of docs/performance.md.

Each figure is a ratio of two times from the same run, since seconds differ between machines. Run
it with OMP_NUM_THREADS=1, on a machine that has nothing else to do.
"""

from benchmarks.benchmark import Benchmark
from benchmarks.speed import (
    commands,
    interfaces,
    learning,
    messages,
    nights,
    probe,
    runtimes,
    services,
    spark_peers,
    transformer,
)

BENCHMARKS = [
    Benchmark(interfaces.interfaces, is_slow=True),
    Benchmark(transformer.budget, is_slow=True),
    Benchmark(transformer.budget_spent, is_slow=True),
    Benchmark(transformer.agreement_nights, is_slow=True),
    Benchmark(transformer.int8, is_slow=True),
    Benchmark(runtimes.int8_peers, needs=("openvino", "nncf", "ctranslate2"), is_slow=True),
    Benchmark(probe.probe, is_slow=True),
    Benchmark(probe.probe_memory, is_slow=True),
    Benchmark(spark_peers.udf, is_slow=True),
    Benchmark(spark_peers.sql, is_slow=True),
    Benchmark(services.rate, is_slow=True),
    Benchmark(messages.one_message),
    Benchmark(messages.one_message_transformer, is_slow=True),
    Benchmark(messages.component),
    Benchmark(messages.redaction, needs=("presidio_analyzer",), is_slow=True),
    Benchmark(messages.languages),
    Benchmark(learning.learning),
    Benchmark(learning.learning_memory, is_slow=True),
    Benchmark(commands.pass_through, is_slow=True),
    Benchmark(spark_peers.em, is_slow=True),
    Benchmark(spark_peers.hot_key, is_slow=True),
    Benchmark(spark_peers.divergence, is_slow=True),
    Benchmark(nights.findings_cost, is_slow=True),
    Benchmark(commands.old_stream, is_slow=True),
    Benchmark(commands.scaling, is_slow=True),
    Benchmark(commands.two_cores, is_slow=True),
]
