"""HTTP to and from addresses that users control."""
