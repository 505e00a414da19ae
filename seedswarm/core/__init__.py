"""What every side computes alike. It imports only NumPy, pydantic and protobuf, so it runs anywhere."""
