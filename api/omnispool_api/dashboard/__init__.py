"""The web dashboard: pages rendered on the server, which a small script keeps up to date."""
