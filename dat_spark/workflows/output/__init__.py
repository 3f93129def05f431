"""Where a job's rows and rejects go."""
