"""HTTP plumbing shared by the API's routes."""
