"""Everything that touches Celery and kombu."""
