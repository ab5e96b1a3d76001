"""The catalogue of models, their languages, and the engine versions that are tested."""
