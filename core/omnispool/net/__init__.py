"""Safeguards for HTTP traffic with peers that users control."""
