"""An ingestion's way: list its objects, feed them as jobs, collect the results."""
