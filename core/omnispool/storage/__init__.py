"""Access to S3, and the layout of the service's keys in it."""
