# One machine. Use it as: dat-spark learn --conf conf/local.yaml --source ... --target ...
# A key is a flag's name. At the top it serves every command that has it. Flags win.
master: local[*]
model: out/model

learn:
  method: pooled

translate:
  output: out/translated
  output_format: parquet

spark:
  spark.driver.memory: 2g
