"""Word times: finding when each word of a transcript was said."""
