"""The families' real architectures with tiny random weights. Their answers mean nothing."""
