"""Who spoke when: voices are found window by window, and named over the whole recording."""
