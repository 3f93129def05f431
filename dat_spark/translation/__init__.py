"""The modules that models logged to MLflow by release 1 import when they are loaded."""
