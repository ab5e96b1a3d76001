"""Matches a search's words with a text, whatever the text came from and wherever it is stored.

A text and a query are both split by `analysis`, with the help of `numbers` and `stems`. `terms`
says what the index holds of a text, and `query` what to look up there and where the hits are.
"""
