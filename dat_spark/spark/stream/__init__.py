"""A landing folder or a Kafka topic into Delta, exactly once.

A delivery is one content of a file, or one batch's messages from one Kafka partition. The ledger,
which is the output's table `files`, lists the deliveries that have been taken in, and each batch is
checked against it. So neither a lost checkpoint nor a retried batch can repeat a row.
"""
