from dat_spark.cli.main import main

main()
