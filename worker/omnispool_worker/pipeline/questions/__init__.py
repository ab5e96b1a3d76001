"""The `ask` task: answers a question about audio, video, images or a transcript."""
