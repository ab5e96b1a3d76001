"""Matches a search's words with a text, whatever the text came from and wherever it is stored.

`analysis` splits both texts and queries into tokens, with the help of `numbers` and `stems`.
`terms` makes a text's index terms. `query` builds the index lookup, and finds the hits in a text.
"""
