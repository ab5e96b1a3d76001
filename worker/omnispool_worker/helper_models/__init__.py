"""Small models beside the engine, for word times, speakers, language, names and text on screen."""
