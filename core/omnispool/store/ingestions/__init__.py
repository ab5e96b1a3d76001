"""Ingestions in Postgres. Whatever changes one first locks its row, so its tally stays exact."""
