"""The processes that decode files, and the messages that they exchange with the worker."""
