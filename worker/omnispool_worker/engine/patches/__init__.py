"""Changes to vLLM's own code, one in each module. `plugin` applies them, and `table` lists them.

Each patch's docstring cites the line of vLLM 0.32.0 that it works around, as a path inside the
`vllm` package, and says when the patch can be deleted.
"""
