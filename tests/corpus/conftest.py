from tests.services.stores import s3_variables, store  # noqa: F401
