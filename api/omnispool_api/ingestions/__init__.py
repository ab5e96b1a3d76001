"""Starting and controlling ingestions, and uploading folders for them."""
