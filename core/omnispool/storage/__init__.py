"""S3, and the addresses of objects in it."""
