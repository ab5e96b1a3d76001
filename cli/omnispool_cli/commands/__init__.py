"""The subcommands of `omnispool`.

Each imports the server's modules only when it runs, so that commands that just call the API start
quickly.
"""
