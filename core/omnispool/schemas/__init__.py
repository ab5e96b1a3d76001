"""The shapes of requests, jobs and results. They are public: add fields, never rename them."""
