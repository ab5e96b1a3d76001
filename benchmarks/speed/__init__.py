"""omnispool against the tools that people would use instead, with its queue included."""
