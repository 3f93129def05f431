# For cron or Airflow: dat-spark stream --conf conf/stream.yaml --model ... --input ...
json: true

stream:
  output: out/crawl
  checkpoint: out/checkpoint
  once: true
  language: [en]
  settle_seconds: 5
  max_files_per_batch: 256
  max_rejected_share: 0.05

# Properties of the consumer and options of Spark's source, for --input kafka://HOST:PORT/TOPIC.
kafka:
  security.protocol: PLAINTEXT
